"""The folder of one fit to observed data: a close-up, with its predictions and scores."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.algorithms import Algorithm
from sbcflow.calibration.stored import rows_of
from sbcflow.core.variables import columns_of
from sbcflow.fit.record import Fit
from sbcflow.observed.measuring import Measurements
from sbcflow.observed.predictive import EXTREME, PREDICTIVE_COLUMNS
from sbcflow.observed.reference import Reference
from sbcflow.report.close_up import ROWS_SHOWN, CloseUp, save_figures
from sbcflow.report.figures.bands import Bands
from sbcflow.report.figures.observed import pareto_k, replicated_data, replicated_statistics
from sbcflow.report.templates import pictures
from sbcflow.simulate.observed import ObservedDataset
from sbcflow.stats.loo import Loo

_TITLES = {
    "bands": "Predictive bands",
    "posterior_predictive": "Data replicated from the posterior",
    "posterior_statistics": "Their statistics",
    "prior_predictive": "Data replicated from the prior",
    "prior_statistics": "Their statistics, under the prior",
}


def _shown(
    close_up: CloseUp, measured: Measurements, reference: Reference | None
) -> dict[str, Any]:
    """Measure the fit and draw its figures, and give what its page shows beyond a close-up."""
    predictions, log_lik = measured.measure(reference)
    dataset, summary, name = measured.dataset, measured.summary, close_up.name
    drawings: dict[str, Any] = {}
    for source, statistics in measured.statistics.items():
        both = (dataset.data, measured.replicates[source])
        drawings[f"{source}_predictive"] = partial(replicated_data, source, name, *both)
        drawings[f"{source}_statistics"] = partial(replicated_statistics, source, name, statistics)
    if summary.loo:
        result = Loo(**summary.loo)
        drawings["pareto_k"] = partial(pareto_k, name, result, summary.row["draws"])
    band_notes = []
    with dataset.blamed():
        if predictor := dataset.model.entry.predictor:
            bands = Bands(name, predictor, predictions, dataset.data)
            drawings["bands"], band_notes = bands.figure, bands.notes
        save_figures(close_up.folder, drawings)

    groups = {f"{source}_predictive": outcomes for source, outcomes in measured.replicates.items()}
    outcomes = list(next(iter(groups.values()), []))
    if log_lik is not None and not columns_of(close_up.fit.draws.names, ["log_lik"]):
        groups["log_likelihood"] = {"log_lik": log_lik}
    close_up.write_tree(outcomes, groups)
    predictive = pd.DataFrame(summary.predictive, columns=PREDICTIVE_COLUMNS)
    is_extreme = (predictive["tail_probability"].astype(float) - 0.5).abs() > 0.5 - EXTREME
    return {
        "row": summary.row,
        "predictive": rows_of(predictive.assign(flagged=is_extreme)),
        "predictive_figures": pictures(close_up.folder, _TITLES),
        "loo_figures": pictures(close_up.folder, {"pareto_k": "Pareto k"}),
        "distances": summary.distances[:ROWS_SHOWN],
        "distance_notes": measured.distance_notes,
        "band_notes": band_notes,
        "has_log_lik": log_lik is not None,
    }


def write_observed_fit(
    folder: Path,
    dataset: ObservedDataset,
    algorithm: Algorithm,
    fit: Fit,
    reference: Reference | None,
) -> None:
    """Measure the fit, and write its page, its figures, its draws and its summary."""
    name = f"{dataset.name}, {algorithm.name}, observed data"
    notes = [f"The data are {dataset.model.entry.observed}."]
    with tempfile.TemporaryDirectory() as scratch:
        measured = Measurements(dataset, algorithm, fit, Path(scratch))
        model, simulation = dataset.model, dataset.simulation
        close_up = CloseUp(folder, name, model, simulation, fit, measured.health, notes)
        shown = _shown(close_up, measured, reference) if fit.status == "ok" else {}
    close_up.write_page(measured.checks, "observed_fit.html", **shown)
    measured.summary.write(folder)
