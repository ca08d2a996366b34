"""Fit one cell's simulations, with one clock, bounded retries and bounded lengthening."""

import importlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow import reads
from sbcflow.algorithms import Algorithm
from sbcflow.algorithms.method import Posterior, Problem, StanSettings
from sbcflow.config.study import Model
from sbcflow.errors import FitFailed, UserError
from sbcflow.fit.evaluate import Evaluation, matched
from sbcflow.fit.record import Fit
from sbcflow.fit.thinning import Thinned, thin_chains, thin_independent
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.usercode import UserFile
from sbcflow.variables import columns_of

if TYPE_CHECKING:
    from sbcflow.stan.dataset import Dataset
    from sbcflow.stan.interpreted import Interpreted
    from sbcflow.stan.program import Program

# Raise this when a seed would give other kept draws or diagnostics: it outdates all stored fits.
VERSION = 1

# Chains with too few effective draws are run again at these multiples of their length.
LENGTHS = (1, 3, 9)


@dataclass
class _Tally:
    seconds: float = 0.0
    seconds_added: float = 0.0
    retries: int = 0
    lengthened: bool = False

    @contextmanager
    def clock(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self.seconds += elapsed
            self.seconds_added += elapsed * self.lengthened

    def columns(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name != "seconds"}


@dataclass
class Fitter:
    model: Model
    algorithm: Algorithm
    simulator: Simulator
    rank_draws: int
    executable: Path | None
    program: "Program | None" = None
    _file: UserFile | None = None
    _is_prepared: bool = False
    _interpreted: "Interpreted | None" = None
    _is_checked: bool = False

    @property
    def runs_user_code(self) -> bool:
        return self.algorithm.method.source is not None

    def signed(self, fit: Fit) -> Fit:
        """The fit with the name of this job's log of inputs, if it ran the user's code."""
        recorder = reads.current()
        if not recorder or not (self.runs_user_code or fit.evaluated):
            return fit
        recorder.note_outcome(fit.status)
        return replace(fit, diagnostics=fit.diagnostics | {"inputs": recorder.name})

    def prepare(self, *, has_timeout: bool) -> None:
        """Do the imports and loading that no fit should be charged for, if not yet done."""
        if self._is_prepared:
            return
        self._is_prepared = True
        method, settings = self.algorithm.method, self.algorithm.settings
        os.environ["STAN_NUM_THREADS"] = str(settings.cores())
        self._file = method.load(settings) if method.load else None
        if has_timeout:  # the diagnostics are off the clock, but within the timeout
            importlib.import_module("sbcflow.stats.chains")
        if self.executable:
            from sbcflow.stan.program import Program

            self.program = Program(self.executable)
        if self.algorithm.needs_density:
            from sbcflow.stan.interpreted import Interpreted

            if not self.executable:
                raise UserError(f"{self.algorithm.name} needs the model's Stan program.")
            self._interpreted = Interpreted(self.model)
        for module in method.imports:
            importlib.import_module(module)

    def fit(self, simulation: Simulation) -> tuple[Fit, Posterior | None]:
        with tempfile.TemporaryDirectory() as folder:
            return self.fit_in(Path(folder), simulation)

    def dataset(self, data: dict[str, Any], folder: Path) -> "Dataset | None":
        if not self.program:
            return None
        from sbcflow.stan.dataset import Dataset

        return Dataset(self.program, data, folder)

    def fit_in(
        self, folder: Path, simulation: Simulation, *, has_truth: bool = True
    ) -> tuple[Fit, Posterior | None]:
        """What is kept of a fit, and its draws unless it failed. Stan's files go to `folder`."""
        tally, dataset = _Tally(), self.dataset(simulation.data, folder)
        if dataset and self._interpreted and not self._is_checked:
            from sbcflow.stan.agreement import check_density

            self._is_checked = check_density(self.model, dataset, simulation.seeds.seed("check"))
        start, posterior = time.monotonic(), None
        try:
            fit, posterior = self._fit(simulation, dataset, tally, has_truth)
        except FitFailed as failure:
            fit = Fit("failed", str(failure), tally.seconds, tally.columns())
        fit.diagnostics["elapsed"] = time.monotonic() - start
        return fit, posterior

    def _fit(
        self, simulation: Simulation, dataset: "Dataset | None", tally: _Tally, has_truth: bool
    ) -> tuple[Fit, Posterior]:
        settings = self.algorithm.settings
        fixed = settings.fixed_draws()
        draws = fixed or max(settings.default_draws(), self.rank_draws)
        for length in LENGTHS[: 1 if fixed else None]:
            tally.lengthened = length > 1
            problem = Problem(
                simulation.data,
                draws * length,
                self.simulator,
                dataset,
                self._file,
                self._interpreted,
            )
            posterior, seed = self._run(problem, simulation, tally)
            from_stan = self.algorithm.method.needs_stan
            evaluation = Evaluation(
                self.model, self.simulator, simulation, dataset, from_stan, posterior, seed
            )
            evaluation.announce_truth()
            thinned = self._thin(posterior, simulation, tally)
            if not thinned.diagnostics.get("too_short"):
                break

        message = " ".join(filter(None, [posterior.trouble, *thinned.troubles]))
        diagnostics = tally.columns() | thinned.diagnostics | {"converged": not message}
        if self.runs_user_code:
            diagnostics["ignores_rng"] = posterior.ignores_rng
        fit = Fit("ok", message, tally.seconds, diagnostics)
        if not has_truth:
            return fit, posterior
        functions = self.simulator.needing_more_than_stored(simulation)
        names, values = zip(*evaluation.columns(thinned.draws, functions), strict=True)
        all_names = [name for group in names for name in group]
        fit = replace(fit, names=all_names, values=np.hstack(values), evaluated=functions)
        if np.isnan(fit.values).any() and (reason := evaluation.nan_reason(thinned.draws)):
            fit.diagnostics["nan_reason"] = reason
        return fit, posterior

    def _run(
        self, problem: Problem, simulation: Simulation, tally: _Tally
    ) -> tuple[Posterior, int]:
        """The posterior from the first try that works, and that try's seed."""
        settings = self.algorithm.settings
        if simulation.inits and isinstance(settings, StanSettings) and settings.inits is None:
            settings = settings.model_copy(update={"inits": simulation.inits})
        while True:
            seed = simulation.seeds.seed("fit", tally.retries)
            try:
                with tally.clock():
                    return self.algorithm.method.fit(problem, settings, seed), seed
            except FitFailed as failure:
                if not failure.worth_retrying or tally.retries + 1 == settings.tries:
                    raise
                tally.retries += 1

    def _thin(self, posterior: Posterior, simulation: Simulation, tally: _Tally) -> Thinned:
        count = int(np.prod(posterior.draws.shape[:-1]))
        if count < self.rank_draws:
            raise UserError(
                f"algorithm {self.algorithm.name} gave {count} draws, but rank_draws is "
                f"{self.rank_draws}."
            )
        if posterior.draws.ndim == 3:
            ranked = matched(self.simulator.stored(simulation.truth), posterior.names)[2]
            ranked += columns_of(posterior.names, self.model.variables or [])
            return thin_chains(posterior, sorted(set(ranked)), self.rank_draws)
        rng = simulation.seeds.rng("thin")
        if getattr(self.algorithm.settings, "psis", False):
            with tally.clock():  # here the weights are part of the algorithm
                return thin_independent(posterior, self.rank_draws, rng, resample=True)
        return thin_independent(posterior, self.rank_draws, rng, resample=False)
