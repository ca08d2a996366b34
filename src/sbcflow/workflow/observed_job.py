"""One algorithm on a model's observed data: the fit, all that is measured of it, and its folder."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbcflow.diagnose import scores
from sbcflow.diagnose.derived import Derived
from sbcflow.diagnose.findings import Check, names_with, overall
from sbcflow.diagnose.normalisation import normalised_over
from sbcflow.diagnose.predictions import Outcomes, Predictions, complete
from sbcflow.diagnose.predictive import EXTREME, PREDICTIVE_COLUMNS, statistics
from sbcflow.diagnose.reference import measure
from sbcflow.figures import observed as figures
from sbcflow.figures.bands import Bands
from sbcflow.records import digest
from sbcflow.report.close_up import ROWS_SHOWN, CloseUp, save_figures
from sbcflow.report.observed import Measured
from sbcflow.report.templates import pictures, records
from sbcflow.stan.dataset import Dataset
from sbcflow.stan.program import Program
from sbcflow.stats.loo import loo
from sbcflow.variables import Floats, Names, columns_by_variable, columns_of, flatten
from sbcflow.workflow.real_data import RealData

_REPLICATES = 1000
_PRIOR_REPLICATES = 500
_TITLES = {
    "bands": "Predictive bands",
    "posterior_predictive": "Data replicated from the posterior",
    "posterior_statistics": "Their statistics",
    "prior_predictive": "Data replicated from the prior",
    "prior_statistics": "Their statistics, under the prior",
}


class _Observation:
    def __init__(self, real: RealData, algorithm: str, scratch: Path) -> None:
        self._real, self._scratch = real, scratch
        self._program = Program(real.executable) if real.executable else None
        self._folder = real.layout.observed_fit(real.name, algorithm)
        self._name = f"{real.name}, {algorithm}, observed data"
        self._algorithm = real.plan.algorithms[algorithm]
        self._whole = whole = real.fit(self._algorithm, self._folder)
        self._close_up = CloseUp(
            self._folder, self._name, real.model, real.simulation, whole,
            self._algorithm.method_name, real.variables, real.executable,
            notes=[f"The data are {real.model.observed}."],
        )  # fmt: skip
        row = {"model": real.name, "algorithm": algorithm, **vars(whole.fit)}
        self._measured = Measured(Measured.row_from(row | whole.fit.diagnostics))
        self._figures: dict[str, Any] = {}
        self._checks: list[Check] = []

    def _predictions(
        self, purpose: str, data: dict[str, Any], names: Names, rows: Floats
    ) -> Predictions:
        real = self._real
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        dataset = Dataset(self._program, data, folder) if self._program else None
        derived = Derived(dataset, names, rows, real.seeds.seed(purpose), purpose == "posterior")
        return Predictions(
            real.simulator, data, derived, real.variables, real.empty, real.seeds, purpose
        )

    def _from_prior(self, outcomes: list[str]) -> Outcomes:
        """At the observed covariates where that can be done; or else the simulator's own data."""
        real, fitted = self._real, self._whole.names
        simulations = real.prior(_PRIOR_REPLICATES)
        truths = [flatten(simulation.truth) for simulation in simulations]
        names = truths[0][0]
        shared = columns_by_variable(names).keys() & columns_by_variable(fitted)
        ours, theirs = ({own[i] for i in columns_of(own, shared)} for own in (names, fitted))
        if outcomes and ours == theirs and all(own == names for own, _ in truths):
            rows = np.array([values for _, values in truths])
            with real.blamed():
                replicates = self._predictions("prior", real.data, names, rows).replicates
            if any(map(len, complete(replicates).values())):
                return replicates
        drawn = {
            name: np.array([simulation.data[name] for simulation in simulations])
            for name, value in real.data.items()
            if isinstance(value, np.ndarray | int | float)
            and all(np.shape(s.data.get(name, [[]])) == np.shape(value) for s in simulations)
        }
        varying = {k: v for k, v in drawn.items() if v.dtype.kind != "c" and (v != v[0]).any()}
        return {k: varying[k] for k in outcomes or ["y"] if k in varying} or varying

    def _check_predictions(self, replicates: dict[str, Outcomes]) -> None:
        real, tables = self._real, []
        for check, own in replicates.items():
            with real.blamed():
                result = statistics(real.simulator, real.data, own)
            # A prior is often so wide that some draws overflow, and the page says how many did.
            if result.is_truncated and (check == "posterior" or not len(result.replicated)):
                tables.append(result.withheld().table(check))
                continue
            tables.append(result.table(check))
            self._figures |= {
                f"{check}_predictive": partial(
                    figures.replicated_data, check, self._name, real.data, own
                ),
                f"{check}_statistics": partial(
                    figures.replicated_statistics, check, self._name, result
                ),
            }
        self._measured.predictive = [row for table in tables for row in records(table)]

    def _add_to_message(self, check: Check) -> None:
        row = self._measured.row
        label = "" if check.finding.startswith(check.name) else f"{check.name}: "
        row["message"] = f"{row['message']} {label}{check.finding.rstrip('.')}.".strip()

    def _add_gap(self, check: Check | None) -> None:
        """Record that some draws gave no prediction, in the checks and in the row's message."""
        if check:
            self._checks.append(check)
            self._add_to_message(check)

    def _measure_distance(self) -> list[str]:
        """Run the checks of the draws, with that of their distance. Returns notes for the page."""
        real, health = self._real, self._close_up.health
        columns, table, notes, check = measure(
            health, real.reference(), real.ranked, real.seeds.rng("noise")
        )
        is_own_reference = (
            real.model.reference == self._algorithm.name and not real.model.reference_model
        )
        # `exact` is the posterior by definition.
        is_vouched_for = health.can_check_itself or health.method == "exact"
        if check and check.passed and is_own_reference and not is_vouched_for:
            finding = "the reference is this same algorithm, which agrees with itself in any case"
            check = Check.inconclusive("Distance", finding, "Name another as `reference`.")
        self._checks += self._close_up.checks_of_draws(check)
        self._measured.row |= columns
        self._measured.distances = records(
            table.dropna(subset=["wasserstein", "mean_bound"], how="all")
        )
        return notes

    def _score_by_loo(self, every: Predictions, outcomes: list[str]) -> None:
        """This must follow the checks of the draws, since the score is no better than they are."""
        real, whole, measured = self._real, self._whole, self._measured
        self._add_gap(gap := every.gap_in_log_lik("log_lik"))
        if gap or (log_lik := every.log_lik) is None:
            return
        result = loo(log_lik, whole.log_ratios)
        if whole.log_ratios is None and (k_hat := whole.fit.diagnostics.get("k_hat")) is not None:
            # Resampling has done the correcting, and is no more reliable than its weights.
            result = result._replace(pareto_k=np.maximum(result.pareto_k, k_hat))
        is_corrected = whole.log_ratios is not None
        self._checks.append(
            scores.loo_check(result, len(log_lik), self._checks, is_corrected=is_corrected)
        )
        measured.loo = result._asdict()
        measured.row |= scores.loo_columns(result, len(log_lik))
        measured.data = {k: digest(flatten({k: v})[1]) for k, v in real.data.items()}
        measured.outcomes = outcomes
        measured.normalised_over = normalised_over(
            real.model, every.derived, log_lik.shape[1], outcomes
        )
        if measured.normalised_over is not None:
            measured.row["normalised"] = "yes" if measured.normalised_over else "no"
        self._figures["pareto_k"] = partial(figures.pareto_k, self._name, result, len(log_lik))

    def _score_held_out(self, rows: Floats) -> Predictions:
        """Score these draws on the held-out data, and return their predictions of them."""
        real, data = self._real, self._real.values("held_out")
        predictions = self._predictions("posterior, held out", data, self._whole.names, rows)
        with real.blamed("held_out"):
            columns, gap = scores.held_out_columns(predictions)
        self._measured.row |= columns
        self._add_gap(gap)
        return predictions

    def _add_bands(self, predictions: Predictions) -> list[str]:
        """Returns notes for the page on what could not be drawn."""
        if not (predictor := self._real.model.predictor):
            return []
        with self._real.blamed():
            bands = Bands(self._name, predictor, predictions, self._real.data)
        self._figures["bands"] = bands.figure
        return bands.notes

    def _measure(self) -> dict[str, Any]:
        """Returns what the page shows."""
        real, whole, measured = self._real, self._whole, self._measured
        health = self._close_up.health
        measured.row["draws"] = len(whole.rows)
        measured.row["effective_draws"] = health.effective_draws if health.is_a_sample else None
        chosen = np.sort(real.seeds.rng("replicated").permutation(len(whole.rows))[:_REPLICATES])
        every, some = (
            self._predictions("posterior", real.data, whole.names, rows)
            for rows in (whole.rows, whole.rows[chosen])
        )
        with real.blamed():
            posterior, log_lik = some.replicates, every.log_lik
        replicates = {"posterior": posterior, "prior": self._from_prior(list(posterior))}
        replicates = {check: outcomes for check, outcomes in replicates.items() if outcomes}
        self._check_predictions(replicates)
        distance_notes = self._measure_distance()
        if numbers := next((check for check in self._checks if check.name == "Numbers"), None):
            self._add_to_message(numbers)
        self._score_by_loo(every, list(posterior))
        if not numbers:  # which has said why, if the draws themselves are NaN
            self._add_gap(some.gap_in(posterior, "Replicates"))
        if real.model.held_out:
            some = self._score_held_out(some.derived.rows)
        band_notes = self._add_bands(some)
        measured.row["failed_checks"] = names_with("fail", self._checks)
        measured.row["inconclusive_checks"] = names_with("inconclusive", self._checks)

        groups: dict[str, Any] = {f"{check}_predictive": own for check, own in replicates.items()}
        if log_lik is not None and not columns_of(whole.names, ["log_lik"]):
            groups["log_likelihood"] = {"log_lik": log_lik}
        self._close_up.write_tree(list(next(iter(replicates.values()), [])), groups)
        with real.blamed():
            save_figures(self._folder, self._figures)
        checks = pd.DataFrame(measured.predictive, columns=PREDICTIVE_COLUMNS)
        tails = checks["tail_probability"].astype(float)
        return {
            "row": measured.row,
            "predictive": records(checks.assign(flagged=(tails - 0.5).abs() > 0.5 - EXTREME)),
            "predictive_figures": pictures(self._folder, _TITLES),
            "loo_figures": pictures(self._folder, {"pareto_k": "Pareto k"}),
            "distances": measured.distances[:ROWS_SHOWN],
            "distance_notes": distance_notes,
            "band_notes": band_notes,
            "has_log_lik": log_lik is not None,
        }

    def write(self) -> None:
        self._close_up.write_inputs()
        is_usable = self._whole.fit.status == "ok"
        shown = self._measure() if is_usable else {}
        self._measured.row["checks"] = overall(self._checks) if is_usable else "fail"
        self._close_up.write_page(self._checks, "observed_fit.html", **shown)
        self._measured.write(self._folder)


def observe(real: RealData, algorithm: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _Observation(real, algorithm, Path(scratch)).write()
