"""Compare the models of one dataset by their elpd, and gather the tables of all observed fits."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats import compare

from sbcflow.calibration.stored import rows_of
from sbcflow.config.study import Study
from sbcflow.observed.distances import DISTANCE_COLUMNS
from sbcflow.observed.predictive import PREDICTIVE_COLUMNS
from sbcflow.observed.scores import for_arviz
from sbcflow.observed.seeds import SEED_COLUMNS
from sbcflow.observed.summary import OBSERVED_COLUMNS, REFERENCE_COLUMNS, Summary
from sbcflow.stats.loo import Loo

COMPARISON_COLUMNS = (
    *("model", "algorithm", "data", "elpd_loo", "elpd_diff", "elpd_diff_se", "weight"),
    *("high_pareto_k", "failed_checks", "inconclusive_checks", "normalised"),
)


def _weakness(fit: Summary) -> tuple[bool, bool, int, bool, bool]:
    """The reasons to distrust a fit's elpd, with the gravest first. The lowest is the soundest.

    Draws that nothing can check fail no check, and copies of a few draws have no high Pareto k.
    Neither is a reason to prefer them.
    """
    row, distance, verdicts = fit.row, fit.verdicts.get("Distance"), fit.verdicts.values()
    has_no_measure = all(row[name] is None for name in ("wasserstein", "max_rhat", "k_hat"))
    is_unchecked = has_no_measure or (distance == "inconclusive" and row["wasserstein"] is not None)
    high_k = row["high_pareto_k"]
    return distance == "fail", is_unchecked, high_k, "fail" in verdicts, "inconclusive" in verdicts


def compare_models(fits: list[Summary], data: str) -> pd.DataFrame:
    """A row for each model of one dataset, by its soundest fit, with the best model first."""
    rows, scores = {}, {}
    for fit in sorted(fits, key=_weakness):
        model = fit.row["model"]
        if model not in rows and fit.loo and np.isfinite(fit.loo["elpd"]).all():
            rows[model], scores[model] = fit.row, for_arviz(Loo(**fit.loo), fit.row["draws"])
    if len(rows) < 2:
        return pd.DataFrame(columns=COMPARISON_COLUMNS)
    with warnings.catch_warnings(action="ignore"):  # the table itself counts the high Pareto k
        table = compare(scores, round_to="none").rename(columns={"dse": "elpd_diff_se"})
    chosen = pd.DataFrame([rows[name] for name in table.index], index=table.index)
    return chosen.join(table).assign(data=data)[list(COMPARISON_COLUMNS)]


def comparisons(study: Study, fits: list[Summary]) -> list[pd.DataFrame]:
    """A comparison for each set of two or more models that score the same values."""
    groups: list[list[Summary]] = []
    for fit in (fit for fit in fits if fit.loo):
        if group := next((g for g in groups if all(map(fit.scores_the_same_as, g))), None):
            group.append(fit)
        else:
            groups.append([fit])
    files = (Path(str(study.models[group[0].row["model"]].observed)).name for group in groups)
    return [table for table in map(compare_models, groups, files) if len(table)]


def why_not_compared(fits: list[Summary]) -> str:
    """The reason that a model, given its fits, is in no comparison."""
    if not any(fit.loo and np.isfinite(fit.row["elpd_loo"]) for fit in fits):
        return "it has no finite elpd"
    if any(fit.row["normalised"] == "no" for fit in fits):
        return "its log_lik does not integrate to 1, as when it lacks a constant or a Jacobian"
    return "no other model has an elpd of the same outcomes, on the same scale"


def observed_tables(
    fits: list[Summary], references: dict[str, Summary], compared: list[pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """The tables of a study's fits to observed data, by name. `references` go by their model."""
    names = ("model", "algorithm")
    tables = {
        "observed": ([fit.row for fit in fits], OBSERVED_COLUMNS),
        "predictive": ([f.row | r for f in fits for r in f.predictive], names + PREDICTIVE_COLUMNS),
        "distances": ([f.row | r for f in fits for r in f.distances], names + DISTANCE_COLUMNS),
        "seeds": ([f.row | r for f in fits for r in f.seeds], names + SEED_COLUMNS),
        "references": ([r.row | {"model": m} for m, r in references.items()], REFERENCE_COLUMNS),
        "comparison": ([row for table in compared for row in rows_of(table)], COMPARISON_COLUMNS),
    }
    return {name: pd.DataFrame(rows, columns=columns) for name, (rows, columns) in tables.items()}
