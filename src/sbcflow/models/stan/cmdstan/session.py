"""CmdStan on one dataset: the processes that run its methods, and its values at given points."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.core.errors import FitFailed
from sbcflow.core.values.files import read_values, values_as_json
from sbcflow.core.variables import Floats, Names, row_bytes
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.console import OutsideBounds, complaint_in
from sbcflow.models.stan.cmdstan.csv_files import Output, Table, header_for, write_table
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.cmdstan.script import Script
from sbcflow.models.stan.methods import stan_seed

# A double survives the trip through text at 17 digits. Fewer would make false ties.
SIG_FIGS = 17
ONE_DRAW = ["method=sample", "num_warmup=0", "num_samples=1", "algorithm=fixed_param"]
_LEAST_ROWS = 50  # fewer would take no less time than a process takes to start

type Inits = float | dict[str, Any] | str | None


class Session:
    def __init__(
        self,
        program: Program,
        data: dict[str, Any],
        folder: Path,
        threads: int = 1,
        complain: Callable[[str, bool], None] = lambda *_: None,
    ) -> None:
        """`complain` is told why Stan refused a point or wrote NaN, and if a bound caused it."""
        self.program, self.data, self.folder = program, data, folder
        if (folder / "data.json").exists():  # the folder is another dataset's
            self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.file = self.folder / "data.json"
        self.file.write_text(values_as_json(data))
        self.script: Script | None = None
        self._is_rehearsing = False
        self._threads, self._complain = threads, complain
        self._densities: dict[bytes, float] = {}
        self._refusals: dict[bytes, FitFailed] = {}
        self._waiting: list[Floats] = []
        self._files = itertools.count(1)

    def new_path(self, name: str) -> Path:
        """Name a new file. No file is written twice, so that each command can be run again."""
        # The number goes last, since CmdStan would read `init=2-inits.json` as a range of 2.
        return self.folder.absolute() / name.replace(".", f"-{next(self._files)}.")

    def write_json(self, name: str, values: dict[str, Any]) -> Path:
        path = self.new_path(f"{name}.json")
        path.write_text(values_as_json(values))
        return path

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Within this context, commands are only added to the script, and are not run."""
        self._is_rehearsing = True
        yield
        self._is_rehearsing = False

    def run(
        self,
        method: list[str],
        output: Path,
        seed: int,
        inits: Inits = None,
        *,
        threads: int | None = None,
        is_algorithm: bool = True,
        **more_output: object,
    ) -> Output:
        """Run one process, with its console beside its output. An algorithm's joins the script."""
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
        if self.script and is_algorithm:
            self.script.add(arguments)
        console = output.with_suffix(".txt")
        if not self._is_rehearsing:
            self.program.execute(arguments, console, threads or self._threads)
        return Output(output, console)

    def _refused(self, failure: FitFailed) -> None:
        self._complain(str(failure), isinstance(failure, OutsideBounds))

    def evaluate(self, method: list[str], seed: int, inits: Inits = None) -> Table:
        """Run a process that only computes values at given points, and read them."""
        try:
            output = self.run(method, self.new_path("values.csv"), seed, inits, is_algorithm=False)
            table = output.table()
        except FitFailed as failure:
            self._refused(failure)
            raise
        if np.isnan(table.rows).any() and (complaint := complaint_in(output.console())):
            self._complain(complaint, False)
        return table

    def variables_at(self, parameters: dict[str, Any], seed: int) -> tuple[Names, Floats]:
        """Compute every variable of the program from a value for each of its parameters."""
        names, (row,) = self.evaluate(ONE_DRAW, seed, parameters).variables()
        return names, row

    def generated(self, names: Names, rows: Floats, seed: int) -> tuple[Names, Floats]:
        """Compute the generated quantities at each row, which has a value for each parameter."""
        header, columns = self._header(names)
        write_table(path := self.new_path("points.csv"), header, rows[:, columns])
        method = ["method=generate_quantities", f"fitted_params={path}"]
        return self.evaluate(method, seed).variables()

    def densities_and_gradients(
        self, names: Names, rows: Floats, seed: int, *, jacobian: bool
    ) -> Floats:
        """Give the log density and then its gradient at each row. One refusal raises for all."""
        header, columns = self._header(names)
        write_table(path := self.new_path("points.csv"), header, rows[:, columns])
        method = options(method="log_prob", constrained_params=path, jacobian=jacobian)
        return self.evaluate(method, seed).rows

    def _header(self, names: Names) -> tuple[str, list[int]]:
        return header_for(names, tuple(self.program.declarations["parameters"]))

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
            self._refused(self._refusals[refused])
        return np.array([self._densities.get(key, np.nan) for key in keys])

    def _find_densities(self, header: str, points: Floats, seed: int, past_refusals: bool) -> None:
        """Note the density or the refusal at each new point, in few processes."""
        keys = row_bytes(points)
        for row in np.flatnonzero(~np.isfinite(points).all(axis=1)):  # CmdStan would misread them
            self._refusals[keys[row]] = FitFailed("A parameter is not finite.")
        if not past_refusals:
            keys = list(itertools.takewhile(lambda key: key not in self._refusals, keys))
        left = [i for i, k in enumerate(keys) if not (k in self._densities or k in self._refusals)]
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
    ) -> tuple[list[float] | None, FitFailed]:
        """Give the densities before the first row that CmdStan refuses, and its reason.

        They are None if CmdStan stopped before it evaluated any row, as it does when one of them
        lies outside the declared constraints.
        """
        write_table(path := self.new_path("points.csv"), header, points)
        method = ["method=log_prob", f"constrained_params={path}", "jacobian=1"]
        output, reason = self.new_path("densities.csv"), FitFailed("Stan gave no density.")
        try:
            self.run(method, output, seed, is_algorithm=False)
        except FitFailed as failure:
            reason = failure
        written = Output(output, output.with_suffix(".txt"))
        if output.exists() and (pieces := list(written.pieces())):
            return written.table(iter(pieces)).column("lp__").tolist(), reason
        return [] if written.header else None, reason
