"""A Stan program with one dataset: the runs of its methods, and its values at given points."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from sbcflow.errors import FitFailed
from sbcflow.simulate.data_files import read_values
from sbcflow.stan.arguments import options, stan_seed
from sbcflow.stan.console import complaint_in
from sbcflow.stan.program import Program
from sbcflow.stan.tables import Output, Table, header_for, write_table
from sbcflow.variables import Floats, Names, row_bytes

# A double survives the trip through text at 17 digits. Fewer would make false ties.
SIG_FIGS = 17
ONE_DRAW = ["method=sample", "num_warmup=0", "num_samples=1", "algorithm=fixed_param"]
_LEAST_ROWS = 50  # fewer would take no less time than a process takes to start

type Inits = float | dict[str, Any] | str | None


@dataclass
class Dataset:
    program: Program
    data: dict[str, Any]
    folder: Path
    complaint: str = field(default="", init=False)
    """Stan's latest reason for refusing a point, or for writing NaN, in `evaluate`."""
    _densities: dict[bytes, float] = field(default_factory=dict, init=False)
    _refusals: dict[bytes, str] = field(default_factory=dict, init=False)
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
        elif isinstance(inits, str):
            init = self.write_json("inits", read_values(Path(inits)))
        arguments = [*method, "data", f"file={self.file}", *options(init=init)]
        arguments += ["random", f"seed={stan_seed(seed)}"]
        # By default a `profile` block would write profile.csv into the working folder.
        files = {"file": output, "profile_file": output.with_suffix(".profile.csv")}
        arguments += ["output", *options(**files, sig_figs=SIG_FIGS, **more_output)]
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

    def log_density(
        self, names: Names, rows: Floats, seed: int, *, past_refusals: bool = False
    ) -> Floats:
        """The log density with its Jacobian at each row, or NaN where Stan refuses the row.

        Each refusal costs a process, so the rows after the first are NaN too, unless asked for.
        """
        header, columns = self._header(names)
        points = rows[:, columns]
        keys, waiting, self._waiting = row_bytes(points), self._waiting, []
        self._find_densities(header, np.vstack([*waiting, points]), seed, past_refusals)
        if refused := next((key for key in keys if key in self._refusals), None):
            self.complaint = self._refusals[refused]
        return np.array([self._densities.get(key, np.nan) for key in keys])

    def _find_densities(self, header: str, points: Floats, seed: int, past_refusals: bool) -> None:
        keys = row_bytes(points)
        for row in np.flatnonzero(~np.isfinite(points).all(axis=1)):  # CmdStan would misread them
            self._refusals[keys[row]] = "A parameter is not finite."
        if not past_refusals and (
            refused := [i for i, k in enumerate(keys) if k in self._refusals]
        ):
            keys = keys[: refused[0]]
        left = [
            i for i, k in enumerate(keys) if k not in self._densities and k not in self._refusals
        ]
        step = len(left)
        while left:
            asked = left[:step]
            densities, reason = self._densities_until_refused(header, points[asked], seed)
            self._densities.update(zip((keys[i] for i in asked), densities or [], strict=False))
            if densities is None and len(asked) > 1:  # some row lies outside the constraints
                step = len(asked) // 2
                continue
            done = len(densities or [])
            if done < len(asked):
                self._refusals[keys[asked[done]]] = reason
                if not past_refusals:
                    return
                done += 1
            left, step = left[done:], max(4 * done, _LEAST_ROWS)

    def _densities_until_refused(
        self, header: str, points: Floats, seed: int
    ) -> tuple[list[float] | None, str]:
        """CmdStan stops at the first row that it refuses, or before all (None), and says why."""
        write_table(path := self.new_path("points.csv"), header, points)
        method = ["method=log_prob", f"constrained_params={path}", "jacobian=1"]
        output, reason = self.new_path("densities.csv"), ""
        try:
            self.run(method, output, seed)
        except FitFailed as failure:
            reason = str(failure)
        written = Output(output, output.with_suffix(".txt"))
        if output.exists() and (pieces := list(written.pieces())):
            return written.table(iter(pieces)).column("lp__").tolist(), reason
        return [] if written.header else None, reason
