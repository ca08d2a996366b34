"""A Stan program with one dataset: the runs of its methods, and its values at given points."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from sbcflow.errors import FitFailed
from sbcflow.stan.arguments import options, stan_seed
from sbcflow.stan.console import complaint_in
from sbcflow.stan.program import Program
from sbcflow.stan.tables import Output, Table, header_for, write_table
from sbcflow.variables import Floats, Names, row_bytes

# A double survives the trip through text at 17 digits. Fewer would make false ties.
SIG_FIGS = 17
ONE_DRAW = ["method=sample", "num_warmup=0", "num_samples=1", "algorithm=fixed_param"]

type Inits = float | dict[str, Any] | str | None


@dataclass
class Dataset:
    program: Program
    data: dict[str, Any]
    folder: Path
    complaint: str = field(default="", init=False)
    """Stan's latest reason for refusing a point, or for writing NaN, in `evaluate`."""
    _densities: dict[bytes, float] = field(default_factory=dict, init=False)
    _waiting: list[Floats] = field(default_factory=list, init=False)
    _files: Iterator[int] = field(default_factory=lambda: itertools.count(1), init=False)

    @cached_property
    def file(self) -> Path:
        path = self.folder / "data.json"
        path.write_text(stanio.dump_stan_json(self.data))
        return path

    def new_path(self, name: str) -> Path:
        """No file is written twice, so that each command can be run again."""
        # The number goes last, since CmdStan would read `init=2-inits.json` as a range of 2.
        return self.folder.absolute() / name.replace(".", f"-{next(self._files)}.")

    def write_json(self, name: str, values: dict[str, Any]) -> Path:
        path = self.new_path(f"{name}.json")
        path.write_text(stanio.dump_stan_json(values))
        return path

    def run(
        self,
        method: list[str],
        output: Path,
        seed: int,
        inits: Inits = None,
        *,
        threads: int | None = None,
        **more_output: object,
    ) -> Output:
        """Run one process. Its console goes beside its output, as `.txt`."""
        init: object = inits
        if isinstance(inits, dict):
            init = self.write_json("inits", inits)
        elif isinstance(inits, str):  # CmdStan takes a name that starts with a digit for a range
            init = Path(inits).absolute()
        arguments = [*method, "data", f"file={self.file}", *options(init=init)]
        arguments += ["random", f"seed={stan_seed(seed)}"]
        arguments += ["output", *options(file=output, sig_figs=SIG_FIGS, **more_output)]
        self.program.execute(arguments, console := output.with_suffix(".txt"), threads)
        return Output(output, console)

    def evaluate(self, method: list[str], seed: int, inits: Inits = None) -> Table:
        path = self.new_path("evaluated.csv")
        try:
            output = self.run(method, path, seed, inits)
            table = output.table()
        except FitFailed as failure:
            self.complaint = str(failure)
            raise
        if np.isnan(table.rows).any():
            self.complaint = complaint_in(output.console()) or self.complaint
        return table

    def variables_at(self, parameters: dict[str, Any], seed: int) -> tuple[Names, Floats]:
        """Every variable of the program, given a value for each of its parameters."""
        names, (row,) = self.evaluate(ONE_DRAW, seed, parameters).variables()
        return names, row

    def generated(self, names: Names, rows: Floats, seed: int) -> tuple[Names, Floats]:
        """The generated quantities at each row, which has a value for each parameter."""
        header, columns = self._header(names)
        write_table(path := self.new_path("points.csv"), header, rows[:, columns])
        method = ["method=generate_quantities", f"fitted_params={path}"]
        return self.evaluate(method, seed).variables()

    def _header(self, names: Names) -> tuple[str, list[int]]:
        return header_for(names, tuple(self.program.blocks["parameters"]))

    def will_need_density(self, names: Names, row: Floats) -> None:
        """Evaluate this point along with the next ones asked for, which saves a process."""
        self._waiting.append(row[self._header(names)[1]])

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        """The log density with its Jacobian at each row; all NaN if Stan refuses any row."""
        header, columns = self._header(names)
        points = rows[:, columns]
        keys, waiting, self._waiting = row_bytes(points), self._waiting, []
        for batch in ([np.vstack([*waiting, points])] if waiting else []) + [points]:
            if not self._densities.keys() >= set(keys):
                self._find_densities(header, batch, seed)
        with suppress(KeyError):
            return np.array([self._densities[key] for key in keys])
        return np.full(len(rows), np.nan)

    def _find_densities(self, header: str, points: Floats, seed: int) -> None:
        if not np.isfinite(points).all():  # CmdStan would misread them without a word
            return
        write_table(path := self.new_path("points.csv"), header, points)
        with suppress(FitFailed):
            method = ["method=log_prob", f"constrained_params={path}", "jacobian=1"]
            densities = self.evaluate(method, seed).column("lp__").tolist()
            self._densities.update(zip(row_bytes(points), densities, strict=True))
