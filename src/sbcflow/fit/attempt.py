"""Run an algorithm on one dataset, with one clock, bounded retries and bounded lengthening."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbcflow.algorithms.method import Problem
from sbcflow.config.settings import SettingsWithInits
from sbcflow.core.errors import DataRefused, FitFailed, UserError
from sbcflow.core.variables import Floats, columns_by_variable, columns_of, flatten
from sbcflow.fit.derived import Derived
from sbcflow.fit.evidence import integrated, with_evidence
from sbcflow.fit.health import Health
from sbcflow.fit.quantities import Quantities
from sbcflow.fit.record import Fit
from sbcflow.fit.thinning import resample, thin
from sbcflow.models.draws import Draws
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.importance import smooth
from sbcflow.study.plan import Fitting

# Chains with too few effective draws are run again at these multiples of their length.
LENGTHS = (1, 3, 9)
_CHECK_THE_PRIOR = "Check the prior: it may be so wide that it gives data outside their bounds."


@dataclass
class Attempt:
    """One fit as it is made. Its `result` is the same for simulated and for observed data."""

    fitting: Fitting
    problem: Problem
    simulation: Simulation
    keeps_draws: bool
    """Whether the fit is to be looked at closely, and so needs all its draws in final form."""

    def __post_init__(self) -> None:
        self._algorithm, self._bound = self.fitting.algorithm, self.problem.model
        self._is_weighted = getattr(self._algorithm.settings, "psis", False)
        self._seconds = 0.0
        self._tally: dict[str, Any] = {"seconds_added": 0.0, "retries": 0, "lengthened": False}

    @contextmanager
    def _clock(self, *, is_running: bool = True) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start if is_running else 0.0
            self._seconds += seconds
            if self._tally["lengthened"]:
                self._tally["seconds_added"] += seconds

    def _run(self, count: int) -> tuple[Draws, int]:
        """The draws of the first try that works, and that try's seed."""
        settings, inits = self._algorithm.settings, self.simulation.inits
        if inits and isinstance(settings, SettingsWithInits) and settings.inits is None:
            settings = settings.model_copy(update={"inits": inits})
        problem = replace(self.problem, draws=count)
        if self._algorithm.needs_program:
            method = self._algorithm.method.library_method or self._algorithm.method_name
            self._bound.compile(method, settings, count)
        while True:
            seed = self.simulation.seeds.seed("fit", self._tally["retries"])
            try:
                with self._clock():
                    return self._algorithm.method.fit(problem, settings, seed), seed
            except FitFailed as failure:
                if not failure.worth_retrying or self._tally["retries"] + 1 == settings.tries:
                    raise
                self._tally["retries"] += 1

    def _weighed(self, draws: Draws) -> tuple[Draws, Floats | None]:
        """The draws, with a k-hat if they have density ratios, and any weights to resample by."""
        if not draws.find_log_ratios:
            return draws, None
        with self._clock(is_running=self._is_weighted):  # weights are then part of the algorithm
            log_ratios = draws.find_log_ratios()
            weights, k_hat, ess = smooth(log_ratios)
        if self._is_weighted and not ess:
            raise FitFailed("The model's density could not be evaluated at the draws.")
        # Ratios that have been used to resample belong to the draws before that.
        is_resampled = draws.is_resampled or self._is_weighted
        draws = replace(
            draws,
            diagnostics=draws.diagnostics | {"k_hat": k_hat, "importance_ess": ess},
            log_ratios=None if is_resampled else log_ratios,
        )
        return draws, weights if self._is_weighted else None

    def _diagnosed(self, draws: Draws) -> Draws:
        """The draws with all their diagnostics and troubles."""
        keep, stored = self.fitting.rank_draws, self.problem.functions.stored(self.simulation.truth)
        if self.fitting.is_of_a_choice and not draws.names:  # the user's method gave only evidence
            return replace(draws, diagnostics=self._tally | draws.diagnostics | {"converged": True})
        if draws.count < keep:
            name = self._algorithm.name
            raise UserError(f"algorithm {name} gave {draws.count} draws, but rank_draws is {keep}.")
        wanted = {*stored, *(self.fitting.variables or [])}
        if self.fitting.is_of_a_choice:  # there is no truth, and an evidence needs every parameter
            wanted |= {*(self.fitting.model.parameters or columns_by_variable(draws.names))}
        counted = [variable for variable in columns_by_variable(draws.names) if variable in wanted]
        health = Health(draws.only(counted) if draws.has_chains else draws, self._algorithm.method)
        columns, troubles = health.for_ranking(keep, is_weighted=self._is_weighted)
        trouble = " ".join(filter(None, [draws.trouble, *troubles]))
        diagnostics = self._tally | draws.diagnostics | columns | {"converged": not trouble}
        if self._algorithm.runs_user_code:
            diagnostics["ignores_rng"] = draws.ignores_rng
        return replace(draws, trouble=trouble, diagnostics=diagnostics)

    def _with_evidence(self, draws: Draws, seed: int) -> Draws:
        is_required = self.fitting.is_of_a_choice
        if is_required:
            with self._clock():
                draws = integrated(self._algorithm, self._bound, draws, seed)
        draws = with_evidence(self._bound, draws, seed, is_required=is_required)
        if is_required and "log_evidence" not in draws.diagnostics:
            if self._algorithm.runs_user_code:
                raise UserError(
                    f"algorithm {self._algorithm.name} gave no log_evidence, which a `between` "
                    "block needs. Return it as a single number, beside any draws."
                )
            raise FitFailed(f"The fit gave no evidence. {draws.trouble}")
        return draws

    def _final(self, draws: Draws, weights: Floats | None) -> Draws:
        """The draws after any resampling, with any `log_lik` that was returned apart from them."""
        if weights is not None:
            rng = self.simulation.seeds.rng("resample")
            return replace(draws, values=draws.values[resample(weights, len(weights), rng)])
        if draws.log_lik is None or columns_of(draws.names, ["log_lik"]):
            return draws
        names = draws.names + flatten({"log_lik": draws.log_lik[0, 0]})[0]
        return replace(draws, names=names, values=np.dstack([draws.values, draws.log_lik]))

    def _with_ranked(self, fit: Fit, quantities: Quantities, weights: Floats | None) -> Fit:
        """The fit with the values that are ranked: at the truth, and at `rank_draws` draws."""
        draws, keep = quantities.draws, self.fitting.rank_draws
        places = thin(draws, keep, rng := self.simulation.seeds.rng("thin"))
        if weights is not None:
            places = resample(weights, keep, rng)
        functions = self.problem.functions.needing_more_than_stored(self.simulation)
        names, values = quantities.table(places, functions)
        if np.isnan(values).any():
            ranked = Derived(self._bound, draws.names, draws.rows[places], quantities.seed)
            fit.diagnostics["nan_reason"] = ranked.complaint() or None
        return replace(fit, names=names, values=values, evaluated=functions)

    def _fit(self) -> Fit:
        """Run the method, and run it again for longer while its chains are too short."""
        settings, functions = self._algorithm.settings, self.problem.functions
        fixed = settings.fixed_draws()
        count = fixed or max(settings.default_draws(), self.fitting.rank_draws)
        is_from_program = self._algorithm.method.needs_program
        ranks_density = self.fitting.model.entry.log_density
        for length in LENGTHS[:1] if fixed else LENGTHS:
            self._tally["lengthened"] = length > 1
            draws, seed = self._run(count * length)
            quantities = Quantities(
                self._bound, functions, self.simulation, draws, is_from_program, seed, ranks_density
            )
            quantities.announce_truth()
            draws, weights = self._weighed(draws)
            draws = self._diagnosed(draws)
            if not draws.diagnostics.get("too_short"):
                break
        draws = self._with_evidence(draws, seed)
        kept = self._final(draws, weights) if self.keeps_draws else draws
        fit = Fit("ok", draws.trouble, self._seconds, draws.diagnostics, draws=kept)
        has_truth = self.fitting.purpose == "simulated" and not self.fitting.is_of_a_choice
        return self._with_ranked(fit, quantities, weights) if has_truth else fit

    def result(self) -> Fit:
        """Make the fit. If the algorithm fails, the record says why."""
        start = time.monotonic()
        try:
            fit = self._fit()
        except DataRefused as refusal:
            if self.fitting.purpose != "simulated":  # no prior drew these data
                raise UserError(str(refusal)) from None
            fit = Fit("failed", f"{refusal} {_CHECK_THE_PRIOR}", self._seconds, self._tally)
        except FitFailed as failure:
            fit = Fit("failed", str(failure), self._seconds, self._tally)
        fit.diagnostics["elapsed"] = time.monotonic() - start
        return replace(fit, script_files=self._bound.script_files)
