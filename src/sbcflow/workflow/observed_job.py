"""One algorithm on a model's observed data: the fit, all that is measured of it, and its folder."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbcflow.diagnose import scores
from sbcflow.diagnose.checks import distance_check
from sbcflow.diagnose.derived import Derived
from sbcflow.diagnose.predictions import Outcomes, Predictions, complete
from sbcflow.diagnose.predictive import EXTREME, PREDICTIVE_COLUMNS, statistics
from sbcflow.diagnose.reference import measure
from sbcflow.figures import observed as figures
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
        self._whole = whole = real.fit(real.plan.algorithms[algorithm], self._folder)
        self._close_up = CloseUp(
            self._folder, self._name, real.model, real.simulation, whole, real.variables,
            real.executable, notes=[f"The data are {real.model.observed}."],
        )  # fmt: skip
        row = {"model": real.name, "algorithm": algorithm, **vars(whole.fit)}
        self._measured = Measured(Measured.row_from(row | whole.fit.diagnostics))
        self._figures: dict[str, Any] = {}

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
            if replicates:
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

    def _score(self, log_lik: Floats | None, some: Predictions) -> None:
        real, whole, measured = self._real, self._whole, self._measured
        if log_lik is not None:
            result = loo(log_lik, whole.log_ratios)
            if whole.log_ratios is None and (k_hat := whole.fit.diagnostics.get("k_hat")):
                # Resampling has done the correcting, and is no more reliable than its weights.
                result = result._replace(pareto_k=np.maximum(result.pareto_k, k_hat))
            measured.loo = result._asdict()
            measured.row |= scores.loo_columns(result, len(log_lik))
            measured.data = {k: digest(flatten({k: v})[1]) for k, v in real.data.items()}
            measured.outcomes = list(some.replicates)
            self._figures["pareto_k"] = partial(figures.pareto_k, self._name, result, len(log_lik))
        if real.model.held_out:
            data = real.values("held_out")
            some = self._predictions("posterior, held out", data, whole.names, some.derived.rows)
            with real.blamed("held_out"):
                measured.row |= scores.held_out_columns(some)
        if predictor := real.model.predictor:
            self._figures["bands"] = partial(figures.bands, self._name, predictor, some, real.data)

    def _measure(self) -> dict[str, Any]:
        """Returns what the page shows."""
        real, whole, measured = self._real, self._whole, self._measured
        health = self._close_up.health
        measured.row["draws"] = len(whole.rows)
        chosen = np.sort(real.seeds.rng("replicated").permutation(len(whole.rows))[:_REPLICATES])
        every, some = (
            self._predictions("posterior", real.data, whole.names, rows)
            for rows in (whole.rows, whole.rows[chosen])
        )
        with real.blamed():
            posterior, log_lik = some.replicates, every.log_lik
        replicates = {"posterior": posterior, "prior": self._from_prior(list(posterior))}
        replicates = {
            check: own for check, own in replicates.items() if any(map(len, complete(own).values()))
        }
        self._check_predictions(replicates)
        self._score(log_lik, some)

        columns, table, notes = measure(
            health, real.reference(), real.ranked, real.seeds.rng("noise")
        )
        measured.row |= columns
        if "wasserstein" in columns:
            health.checks.append(
                distance_check(columns["wasserstein"], columns["wasserstein_noise"])
            )
        measured.row["failed_checks"] = ", ".join(c.name for c in health.checks if not c.passed)
        table = table.dropna(subset=["wasserstein", "mean_bound"], how="all")
        measured.distances = records(table)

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
            "distance_notes": notes,
        }

    def write(self) -> None:
        self._close_up.write_inputs()
        shown = self._measure() if self._whole.fit.status == "ok" else {}
        self._close_up.write_page("observed_fit.html", **shown)
        self._measured.write(self._folder)


def observe(real: RealData, algorithm: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _Observation(real, algorithm, Path(scratch)).write()
