"""A Stan program with one dataset: the arguments of its fits, and its values at given points."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
from cmdstanpy.utils import stancsv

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
    place: list[int] = []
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
    _densities: dict[bytes, float] = field(default_factory=dict, init=False)
    _waiting: list[Floats] = field(default_factory=list, init=False)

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

    @staticmethod
    def read_csv(path: str) -> Floats:
        return stancsv.csv_bytes_list_to_numpy(stancsv.parse_comments_header_and_draws(path)[2])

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
        columns = tuple(map(stancsv.munge_varname, header.split(",")))
        return self.variables(columns, np.array(row.split(","), dtype=float))

    def generated(self, names: Names, rows: Floats, seed: int) -> tuple[Names, Floats]:
        """The generated quantities at each row, which has a value for each parameter."""
        header, columns = self._header(names)
        path = self._write_points(header, rows[:, columns])
        header, *lines = self._run(["generate_quantities", f"fitted_params={path}"], seed)
        generated = tuple(map(stancsv.munge_varname, header.split(",")))
        return self.variables(generated, np.loadtxt(lines, delimiter=",", ndmin=2))

    def _write_points(self, header: str, points: Floats) -> Path:
        path = self.folder / "points.csv"
        path.write_text("\n".join([header, *(",".join(map(repr, p)) for p in points.tolist()), ""]))
        return path

    def _header(self, names: Names) -> tuple[str, list[int]]:
        return _csv_header(names, tuple(self.program.blocks["parameters"]))

    def will_need_density(self, names: Names, row: Floats) -> None:
        """Evaluate this point along with the next ones asked for, which saves a process."""
        self._waiting.append(row[self._header(names)[1]])

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        """The log density with its Jacobian at each row; all NaN if Stan refuses any row."""
        header, columns = self._header(names)
        points = rows[:, columns]
        keys, waiting, self._waiting = [point.tobytes() for point in points], self._waiting, []
        for batch in ([np.vstack([*waiting, points])] if waiting else []) + [points]:
            if not all(key in self._densities for key in keys):
                self._evaluate(header, batch, seed)
        if all(key in self._densities for key in keys):
            return np.array([self._densities[key] for key in keys])
        return np.full(len(rows), np.nan)

    def _evaluate(self, header: str, points: Floats, seed: int) -> None:
        if not np.isfinite(points).all():  # CmdStan would misread them without a word
            return
        path = self._write_points(header, points)
        with suppress(FitFailed):
            lines = self._run(["log_prob", f"constrained_params={path}", "jacobian=1"], seed)
            for point, line in zip(points, lines[1:], strict=True):
                self._densities[point.tobytes()] = float(line.partition(",")[0])
