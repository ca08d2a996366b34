"""The folder of one fit to observed data: a close-up, with its predictions and scores."""

import tempfile
from dataclasses import replace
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
from sbcflow.observed.seeds import SeededFit, measure_seeds
from sbcflow.observed.summary import Summary
from sbcflow.report.close_up import ROWS_SHOWN, CloseUp, save_figures
from sbcflow.report.figures.bands import Bands
from sbcflow.report.figures.margins import marginals
from sbcflow.report.figures.observed import pareto_k, replicated_data, replicated_statistics
from sbcflow.report.figures.saving import save
from sbcflow.report.figures.sheet import styled
from sbcflow.report.templates import pictures
from sbcflow.simulate.observed import ObservedDataset
from sbcflow.stats.loo import Loo

MARGINALS = "marginals"
_TITLES = {
    "bands": "Predictive bands",
    "posterior_predictive": "Data replicated from the posterior",
    "posterior_statistics": "Their statistics",
    "prior_predictive": "Data replicated from the prior",
    "prior_statistics": "Their statistics, under the prior",
}


def _shown(close_up: CloseUp, measured: Measurements) -> dict[str, Any]:
    """Measure the fit and draw its figures, and give what its page shows beyond a close-up."""
    predictions, log_lik = measured.measure()
    dataset, summary, name = measured.dataset, measured.summary, close_up.name
    drawings: dict[str, Any] = {}
    for source, statistics in measured.statistics.items():
        both = (dataset.data, measured.replicates[source])
        drawings[f"{source}_predictive"] = partial(replicated_data, source, name, *both, statistics)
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
    from_half = (predictive["tail_probability"].astype(float) - 0.5).abs().fillna(0)
    places = from_half.groupby(predictive["check"]).rank(method="first", ascending=False)
    listed = predictive.assign(flagged=from_half > 0.5 - EXTREME)[places <= ROWS_SHOWN]
    return {
        "row": summary.row,
        "predictive": rows_of(listed),
        "statistic_count": len(predictive),
        "predictive_figures": pictures(close_up.folder, _TITLES),
        "loo_figures": pictures(close_up.folder, {"pareto_k": "Pareto k"}),
        "seeds": summary.seeds,
        "marginals": pictures(close_up.folder, {MARGINALS: "Marginal posteriors"}),
        "distances": summary.distances[:ROWS_SHOWN],
        "distance_notes": measured.distance_notes,
        "band_notes": band_notes,
        "has_log_lik": log_lik is not None,
    }


def _write_page(
    folder: Path,
    dataset: ObservedDataset,
    algorithm: Algorithm,
    fit: Fit,
    seeded: list[SeededFit],
    name: str,
    notes: list[str],
) -> Summary:
    """Measure a fit, and write its page, figures and draws. `name` and `notes` head the page."""
    notes = [f"The data are {dataset.model.entry.observed}.", *notes]
    with tempfile.TemporaryDirectory() as scratch:
        measured = Measurements(dataset, algorithm, fit, seeded, Path(scratch))
        model, simulation = dataset.model, dataset.simulation
        close_up = CloseUp(folder, name, model, simulation, fit, measured.health, notes)
        shown = _shown(close_up, measured) if fit.status == "ok" else {}
    close_up.write_page(measured.checks, "observed_fit.html", **shown)
    return measured.summary


def write_observed_fit(
    folder: Path,
    dataset: ObservedDataset,
    algorithm: Algorithm,
    fits: list[Fit],
    reference: Reference | None,
    colour: str,
) -> None:
    """Write an algorithm's folder. `fits` has one for each seed, and the first is shown in full."""
    name = f"{dataset.name}, {algorithm.name}, observed data"
    model, data = dataset.model, dataset.data
    reference = reference and replace(reference, names=model.labels(reference.names, data))
    with_labels = [replace(fit, draws=model.with_labels(fit.draws, data)) for fit in fits]
    seeded = measure_seeds(dataset, algorithm, with_labels, reference)
    with styled():
        if reference and (figure := marginals(name, seeded, reference, colour)):
            save(figure, folder / MARGINALS)
    notes = [f"This is the fit from the first of {len(fits)} seeds."] if len(fits) > 1 else []
    _write_page(folder, dataset, algorithm, fits[0], seeded, name, notes).write(folder)


def write_reference(
    folder: Path, dataset: ObservedDataset, reference: Reference, algorithm: Algorithm, fit: Fit
) -> None:
    """Write the folder of a model's reference, which has no distance from itself to show."""
    name, use = f"{dataset.name}, the reference", "stands for the true posterior"
    if reference.trouble:
        use = f"is not used, since {reference.trouble}"
    notes = [f"The reference, {reference.label}, {use}."]
    summary = _write_page(folder, dataset, algorithm, fit, [], name, notes)
    summary.row |= {"reference": reference.label, "trouble": reference.trouble}
    summary.row |= {"reference_model": dataset.name, "usable": not reference.trouble}
    summary.write(folder)
