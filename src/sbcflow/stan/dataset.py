"""A Stan program with one dataset: the arguments of its fits, and its values at given points."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
from cmdstanpy.utils.stancsv import munge_varname

from sbcflow.errors import FitFailed
from sbcflow.stan.program import SIG_FIGS, Program
from sbcflow.variables import Floats, Names, columns_of


@lru_cache(maxsize=32)
def _quantity_names(columns: Names) -> Names:
    """CmdStanPy's column names, with `z[1,real]` as `z[1].real`."""
    scalars = (re.sub(r"\[(real|imag)\]", r".\1", column) for column in columns)
    return tuple(re.sub(r",(real|imag)\]", r"].\1", column) for column in scalars)


def _place_in_variable(name: str) -> list[int]:
    """Stan lists elements with the first index fastest, and tuple slots and parts in order."""
    place = []
    for slot, index, part in re.findall(r"\.(\d+)|\[(.*?)\]|\.(real|imag)", name):
        place += [part == "imag"] if part else map(int, reversed((slot or index).split(",")))
    return place


@lru_cache(maxsize=32)
def _csv_header(names: Names, parameters: Names) -> tuple[str, list[int]]:
    """The header that CmdStan wants for the parameters, and their columns among `names`."""
    columns = [
        column
        for parameter in parameters
        for column in sorted(
            columns_of(names, [parameter]), key=lambda i: _place_in_variable(names[i])
        )
    ]
    spelling = str.maketrans("[,", "..", "]")
    header = (re.sub(r"\.(?=\d)", ":", names[i]).translate(spelling) for i in columns)
    return ",".join(header), columns


def _stan_seed(seed: int) -> int:
    return seed % 2**31


@dataclass
class Dataset:
    program: Program
    data: dict[str, Any]
    folder: Path

    @cached_property
    def file(self) -> Path:
        return self._write_json("data", self.data)

    def _write_json(self, name: str, values: dict[str, Any]) -> Path:
        path = self.folder / f"{name}.json"
        cmdstanpy.write_stan_json(str(path), values)
        return path

    def arguments(self, seed: int) -> dict[str, Any]:
        """What every call of CmdStanPy needs."""
        return {
            "data": str(self.file),
            "seed": _stan_seed(seed),
            "sig_figs": SIG_FIGS,
            "output_dir": self.folder,
        }

    @staticmethod
    def variables(columns: Names, draws: Floats) -> tuple[Names, Floats]:
        """The names and values of the program's own variables among CmdStanPy's columns."""
        first = next((i for i, name in enumerate(columns) if not name.endswith("__")), len(columns))
        return _quantity_names(columns[first:]), draws[..., first:]

    def _run(self, method: list[str], seed: int) -> list[str]:
        """The lines of the table that a CmdStan command writes, for uses that CmdStanPy lacks."""
        output = self.folder / "evaluated.csv"
        common = ["data", f"file={self.file}", "random", f"seed={_stan_seed(seed)}"]
        common += ["output", f"file={output}", f"sig_figs={SIG_FIGS}"]
        with self.program.running():
            self.program.execute([*method, *common], output.with_suffix(".txt"))
        return [line for line in output.read_text().splitlines() if not line.startswith("#")]

    def variables_at(self, parameters: dict[str, Any], seed: int) -> tuple[Names, Floats]:
        """Every variable of the program, given a value for each of its parameters."""
        method = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0"]
        method += ["algorithm=fixed_param", f"init={self._write_json('point', parameters)}"]
        header, row = self._run(method, seed)
        columns = tuple(map(munge_varname, header.split(",")))
        return self.variables(columns, np.array(row.split(","), dtype=float))

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        """The log density with its Jacobian at each row; all NaN if Stan refuses any row."""
        header, columns = _csv_header(names, tuple(self.program.blocks["parameters"]))
        points, path = rows[:, columns], self.folder / "points.csv"
        if not np.isfinite(points).all():  # CmdStan would misread them without a word
            return np.full(len(rows), np.nan)
        path.write_text("\n".join([header, *(",".join(map(repr, p)) for p in points.tolist()), ""]))
        try:
            lines = self._run(["log_prob", f"constrained_params={path}", "jacobian=1"], seed)
        except FitFailed:
            return np.full(len(rows), np.nan)
        return np.array([line.partition(",")[0] for line in lines[1:]], dtype=float)
