"""The CSV tables that CmdStan writes and reads.

Arrow turns numbers into text and back exactly, in a fraction of the time that Python takes.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sbcflow.core.errors import FitFailed, MachineError
from sbcflow.core.variables import Floats, Names, columns_of
from sbcflow.models.stan.cmdstan.console import failure_of

_BYTES_AT_ONCE = 1 << 20  # which stay in the processor's cache


class Table(NamedTuple):
    columns: Names
    """The method's columns, such as `lp__`, come first, and the program's variables follow."""
    rows: Floats
    """Rows × columns, or chains × rows × columns."""

    def column(self, name: str) -> Floats:
        return self.rows[..., self.columns.index(name)]

    def variables(self) -> tuple[Names, Floats]:
        """Give the names and values of the program's variables, without columns such as `lp__`."""
        places = (i for i, name in enumerate(self.columns) if not name.endswith("__"))
        first = next(places, len(self.columns))
        return self.columns[first:], self.rows[..., first:]


@lru_cache(maxsize=32)
def element_names(header: str) -> Names:
    """CmdStan writes `m.2.3`, `z.1.real` and `pair:1` for `m[2,3]`, `z[1].real` and `pair.1`."""
    return tuple(
        re.sub(r"(\.\d+)+", lambda i: f"[{i[0][1:].replace('.', ',')}]", name).replace(":", ".")
        for name in header.split(",")
        if name
    )


def _place_in_variable(name: str) -> list[int]:
    """Stan lists elements with the first index fastest, and tuple slots and parts in order."""
    place: list[int] = []
    for slot, index, part in re.findall(r"\.(\d+)|\[(.*?)\]|\.(real|imag)", name):
        if part:
            place.append(("real", "imag").index(part))
        else:
            place += map(int, reversed((slot or index).split(",")))
    return place


@lru_cache(maxsize=32)
def header_for(names: Names, parameters: Names) -> tuple[str, list[int]]:
    """Give the header that CmdStan wants for the parameters, and their columns among `names`."""
    columns: list[int] = []
    for parameter in parameters:
        found = columns_of(names, [parameter])
        columns += sorted(found, key=lambda column: _place_in_variable(names[column]))
    spelling = str.maketrans("[,", "..", "]")
    header = (re.sub(r"\.(?=\d)", ":", names[i]).translate(spelling) for i in columns)
    return ",".join(header), columns


def _separators(rows: int, width: int) -> bytes:
    return (b"," * (width - 1) + b"\n") * rows


def _numbers(lines: bytes, width: int) -> Floats:
    lines = lines.replace(b" ", b"")  # which Pathfinder writes
    text = np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero((text == ord(",")) | (text == ord("\n")))
    if text[ends].tobytes() != _separators(len(ends) // width, width):
        raise ValueError("its rows differ in length")
    offsets = np.concatenate([[0], ends - np.arange(len(ends))])
    bare = lines.replace(b",", b"").replace(b"\n", b"")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(bare)]
    values = pa.Array.from_buffers(pa.large_string(), len(ends), buffers).cast(pa.float64())
    return np.frombuffer(values.buffers()[1], count=len(ends)).reshape(-1, width)


class Output:
    """An output file of CmdStan's is read piece by piece, since a wide one can take gigabytes."""

    def __init__(self, path: Path, console: Path) -> None:
        self.path, self._console = path, console
        self.header = ""
        self.comments = b""
        """The comment lines that `pieces` has read since the header."""

    def of_chain(self, chain: int) -> "Output":
        """Give the file of one chain, counted from 1, of a process that ran several."""
        return Output(self.path.with_stem(f"{self.path.stem}_{chain}"), self._console)

    def console(self) -> str:
        return self._console.read_text(errors="replace")

    def pieces(self) -> Iterator[bytes]:
        """Yield the rows as runs of whole lines, with no comment among them."""
        self.comments = b""
        with self.path.open("rb") as file:
            self.header = next((x for x in file if x[:1] != b"#"), b"").decode().strip()
            while text := file.read(_BYTES_AT_ONCE) + file.readline():
                if not text.endswith(b"\n"):
                    raise MachineError("Stan's output was cut short. Is the disk full?")
                start = 0
                while (comment := text.find(b"#", start)) >= 0:
                    if comment > start:
                        yield text[start:comment]
                    start = text.find(b"\n", comment) + 1
                    self.comments += text[comment:start]
                if start < len(text):
                    yield text[start:]

    def table(self, pieces: Iterator[bytes] | None = None) -> Table:
        """Read all the rows as numbers, or only those in the given `pieces`."""
        try:
            parts = [_numbers(x, self.header.count(",") + 1) for x in pieces or self.pieces()]
        except ValueError as error:
            raise FitFailed(f"Stan's output is unreadable: {error!s:.200}.") from None
        if not parts:  # a chain that finds no step size ends so, and its process reports success
            raise failure_of(0, self.console())
        return Table(element_names(self.header), np.concatenate(parts))


def write_table(path: Path, header: str, rows: Floats) -> None:
    """Write rows for CmdStan to read, with enough digits to give back each double exactly."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(rows, dtype=float))]
    numbers = pa.Array.from_buffers(pa.float64(), rows.size, buffers).cast(pa.large_string())
    _, offsets, text = numbers.buffers()
    ends = np.frombuffer(offsets, np.int64, rows.size + 1)[1:]
    separators = np.frombuffer(_separators(*rows.shape), np.uint8)
    lines = np.insert(np.frombuffer(text, np.uint8, ends[-1]), ends, separators)
    path.write_bytes(f"{header}\n".encode() + lines.tobytes())
