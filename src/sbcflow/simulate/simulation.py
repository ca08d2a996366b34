"""One draw of true values with its dataset, and files of them."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sbcflow.core.errors import MachineError
from sbcflow.core.records import decode, encode, replacing
from sbcflow.core.seeds import Seeds
from sbcflow.core.variables import flatten


@dataclass(frozen=True)
class Simulation:
    seeds: Seeds
    truth: dict[str, Any]
    data: dict[str, Any]
    inits: dict[str, Any]
    """Initial values for the library's own algorithms, from the data alone; or nothing."""
    redraws: int
    """How many datasets `accept` refused before this one."""
    drawn_from: list[int] = field(default_factory=list)
    """In a `between` block, the model of each refused dataset, and last that of this one."""

    def __str__(self) -> str:
        names, values = flatten(self.truth)
        shown = [f"{name} = {value:.4g}" for name, value in zip(names[:10], values, strict=False)]
        more = ", ..." if len(names) > len(shown) else ""
        truth = f" (truth: {', '.join(shown)}{more})" if self.truth else ""
        return f"simulation {self.seeds.sim}{truth}"


def write_simulations(path: Path, simulations: Iterable[Simulation]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        for simulation in simulations:
            file.write(encode(list(vars(simulation).values())) + b"\n")


def read_simulations(path: Path, held: range, wanted: range) -> Iterator[Simulation]:
    """Those of the `wanted` simulations that are in a file of the simulations `held`."""
    start, stop = max(wanted.start, held.start), min(wanted.stop, held.stop)
    with path.open("rb") as file:
        lines = itertools.islice(file, start - held.start, None)
        for _ in range(start, stop):
            try:
                seeds, *rest = decode(next(lines, b""))
            except ValueError:
                path.unlink(missing_ok=True)
                raise MachineError(f"{path} was damaged, and is removed.") from None
            yield Simulation(Seeds(*seeds), *rest)


def last_simulation(path: Path) -> int:
    """The number of the simulation on a file's last line. A broken line raises `ValueError`."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        tail = b""
        while len(tail) < size and b"\n" not in tail[:-1]:
            file.seek(max(size - 4 * len(tail) - 4096, 0))
            tail = file.read()
    seeds, *_ = decode(tail[:-1].rpartition(b"\n")[2] if tail.endswith(b"\n") else b"")
    return Seeds(*seeds).sim
