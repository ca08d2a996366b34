"""Measure one fit to observed data: its checks, predictions, scores and distance."""

import math
from pathlib import Path

import numpy as np

from sbcflow.algorithms import Algorithm
from sbcflow.calibration.stored import rows_of
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import Floats, Names, columns_by_variable, columns_of, flatten
from sbcflow.fit.checks import checks_of
from sbcflow.fit.derived import Derived
from sbcflow.fit.findings import Check, names_with, overall
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.models.model import Values
from sbcflow.observed import scores
from sbcflow.observed.margins import margins_of
from sbcflow.observed.normalisation import normalised_over
from sbcflow.observed.predictions import Outcomes, Predictions, complete
from sbcflow.observed.predictive import Statistics, statistics
from sbcflow.observed.reference import checks_of_a_reference
from sbcflow.observed.seeds import SeededFit, check_of_other_seeds
from sbcflow.observed.summary import OBSERVED_COLUMNS, Summary
from sbcflow.simulate.observed import ObservedDataset
from sbcflow.stats.loo import loo

_REPLICATES = 1000
_PRIOR_REPLICATES = 500
_SCORED_OF_A_REFERENCE = 4000  # `log_lik` at all its draws could take gigabytes


class Measurements:
    """All that is found out about one fit to observed data.

    A fit that failed has only its `summary`. For any other, `measure` fills in the rest.
    """

    def __init__(
        self,
        dataset: ObservedDataset,
        algorithm: Algorithm,
        fit: Fit,
        seeded: list[SeededFit],
        scratch: Path,
    ) -> None:
        """`seeded` has this fit and then those from other seeds. For a reference it is empty."""
        self.dataset, self._seeded = dataset, seeded
        self._draws, self._scratch = fit.draws, scratch
        row = vars(fit) | fit.diagnostics | {"model": dataset.name, "algorithm": algorithm.name}
        row |= {"checks": "fail", "draws": None}  # until they are measured
        self.summary = Summary({name: row.get(name) for name in OBSERVED_COLUMNS})
        shown = dataset.model.with_labels(fit.draws, dataset.data)
        self.health = Health(shown.only(dataset.variables), algorithm.method)
        self.summary.seeds = [each.row() for each in seeded]
        margins = [each.margins() for each in seeded if each.distance]
        if not seeded and fit.status == "ok":
            margins = [margins_of(shown.names, shown.rows, shown.names)]
        self.summary.margins = [row for table in margins for row in rows_of(table)]
        self.checks: list[Check] = []
        self.replicates: dict[str, Outcomes] = {}
        """The replicated outcomes, from the `posterior` and from the `prior`."""
        self.statistics: dict[str, Statistics] = {}
        """The statistics of those replicates, unless too many draws gave none."""
        self.distance_notes: list[str] = []

    def _predictions(self, purpose: str, data: Values, names: Names, rows: Floats) -> Predictions:
        bound, seed = self.dataset.model.bind(data, self._scratch), self.dataset.seeds.seed(purpose)
        derived = Derived(bound, names, rows, seed, is_fitted=purpose == "posterior")
        return Predictions(self.dataset, derived, purpose)

    def _from_prior(self, outcomes: list[str]) -> Outcomes:
        """Replicate from the prior at the observed covariates, or else take simulated data."""
        dataset, fitted = self.dataset, self._draws.names
        simulations = dataset.from_prior(_PRIOR_REPLICATES)
        if not simulations:
            return {}
        truths = [flatten(simulation.truth) for simulation in simulations]
        names = truths[0][0]
        shared = columns_by_variable(names).keys() & columns_by_variable(fitted)
        ours, theirs = ({side[i] for i in columns_of(side, shared)} for side in (names, fitted))
        if outcomes and ours == theirs and all(other == names for other, _ in truths):
            rows = np.array([values for _, values in truths])
            with dataset.blamed():
                replicates = self._predictions("prior", dataset.data, names, rows).replicates
            if any(map(len, complete(replicates).values())):
                return replicates
        drawn = {
            name: np.array([simulation.data[name] for simulation in simulations])
            for name, value in dataset.data.items()
            if isinstance(value, np.ndarray | int | float)
            and all(np.shape(s.data.get(name, [[]])) == np.shape(value) for s in simulations)
        }
        varying = {k: v for k, v in drawn.items() if v.dtype.kind != "c" and (v != v[0]).any()}
        return {k: varying[k] for k in outcomes or ["y"] if k in varying} or varying

    def _check_predictions(self, source: str, replicates: Outcomes) -> None:
        self.replicates[source] = replicates
        with self.dataset.blamed():
            result = statistics(self.dataset.functions, self.dataset.data, replicates)
        # A prior is often so wide that some draws overflow, and the page says how many did.
        if result.is_truncated and (source == "posterior" or not len(result.replicated)):
            result = result.withheld()
        else:
            self.statistics[source] = result
        self.summary.predictive += rows_of(result.table(source))

    def _add_to_message(self, check: Check) -> None:
        row = self.summary.row
        label = "" if check.finding.startswith(check.name) else f"{check.name}: "
        row["message"] = f"{row['message']} {label}{check.finding.rstrip('.')}.".strip()

    def _add_gap(self, check: Check | None) -> None:
        """Record that some draws gave no prediction, in the checks and in the row's message."""
        if check:
            self.checks.append(check)
            self._add_to_message(check)

    def _check_draws(self, derived: Derived) -> None:
        if not (distance := self._seeded and self._seeded[0].distance):
            self.checks += checks_of_a_reference(self.health)
            return
        columns, table, self.distance_notes, check = distance
        self.checks += checks_of(self.health, check, derived.reason_for_nan)
        self.summary.row |= columns
        measured = table.dropna(subset=["wasserstein", "mean_bound"], how="all")
        self.summary.distances = rows_of(measured)

    def _score_by_loo(self, every: Predictions, outcomes: list[str]) -> None:
        """Add PSIS-LOO. Its check depends on those of the draws, which must come first."""
        draws, summary = self._draws, self.summary
        self._add_gap(gap := every.gap_in_log_lik("log_lik"))
        if gap or (log_lik := every.log_lik) is None:
            return
        result, is_corrected = loo(log_lik, draws.log_ratios), draws.log_ratios is not None
        if not is_corrected and (k_hat := draws.diagnostics.get("k_hat")) is not None:
            # Resampling has done the correcting, and is no more reliable than its weights.
            result = result._replace(pareto_k=np.maximum(result.pareto_k, k_hat))
        check = scores.loo_check(result, len(log_lik), self.checks, is_corrected=is_corrected)
        self.checks.append(check)
        summary.loo, summary.outcomes = result._asdict(), outcomes
        summary.row |= scores.loo_columns(result, len(log_lik))
        summary.data = {k: fingerprint(flatten({k: v})[1]) for k, v in self.dataset.data.items()}
        summary.normalised_over = normalised_over(every.derived, log_lik.shape[1], outcomes)
        if summary.normalised_over is not None:
            summary.row["normalised"] = "yes" if summary.normalised_over else "no"

    def _score_held_out(self, rows: Floats) -> Predictions:
        data = self.dataset.read("held_out")
        predictions = self._predictions("posterior, held out", data, self._draws.names, rows)
        with self.dataset.blamed("held_out"):
            columns, gap = scores.held_out_columns(predictions)
        self.summary.row |= columns
        self._add_gap(gap)
        return predictions

    def measure(self) -> tuple[Predictions, Floats | None]:
        """Measure everything, and give the predictions to draw as bands and the `log_lik`."""
        dataset, draws, row = self.dataset, self._draws, self.summary.row
        row["draws"] = draws.count
        if self.health.method.gives_a_sample:
            row["effective_draws"] = self.health.effective_draws
        chosen = np.sort(dataset.seeds.rng("replicated").permutation(draws.count)[:_REPLICATES])
        scored = draws.rows
        if not self._seeded and draws.log_ratios is None:
            scored = scored[:: math.ceil(draws.count / _SCORED_OF_A_REFERENCE)]
        every = self._predictions("posterior", dataset.data, draws.names, scored)
        some = self._predictions("posterior", dataset.data, draws.names, draws.rows[chosen])
        with dataset.blamed():
            posterior, log_lik = some.replicates, every.log_lik
        prior = self._from_prior(list(posterior))
        for source, outcomes in {"posterior": posterior, "prior": prior}.items():
            if outcomes:
                self._check_predictions(source, outcomes)
        self._check_draws(every.derived)
        if numbers := next((check for check in self.checks if check.name == "Numbers"), None):
            self._add_to_message(numbers)
        self._score_by_loo(every, list(posterior))
        if not numbers:  # which has said why, if the draws themselves are NaN
            self._add_gap(some.gap_in(posterior, "Replicates"))
        if dataset.model.entry.held_out:
            some = self._score_held_out(some.derived.rows)
        if self._seeded and (unlucky := check_of_other_seeds(self._seeded)):
            self.checks.append(unlucky)
        self.summary.verdicts = {check.name: check.verdict for check in self.checks}
        row["checks"] = overall(self.checks)
        row["failed_checks"] = names_with("fail", self.checks)
        row["inconclusive_checks"] = names_with("inconclusive", self.checks)
        return some, log_lik
