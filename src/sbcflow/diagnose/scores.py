"""How well a fit predicts: by leaving one out, on held-out data, and beside other models."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare
from arviz_stats.utils import ELPDDataLOO

from sbcflow.diagnose.predictions import Predictions
from sbcflow.errors import UserError
from sbcflow.stats.loo import Loo, log_mean_density, pareto_k_limit, total

COMPARISON_COLUMNS = (
    *("model", "algorithm", "data", "elpd_loo", "elpd_diff", "elpd_diff_se", "weight"),
    *("high_pareto_k", "failed_checks"),
)


def loo_columns(result: Loo, draws: int) -> dict[str, Any]:
    elpd, error = total(result.elpd)
    return {
        "elpd_loo": elpd,
        "elpd_loo_se": error,
        "p_loo": result.penalty.sum(),
        "max_pareto_k": result.pareto_k.max(),
        "high_pareto_k": int((result.pareto_k > pareto_k_limit(draws)).sum()),
    }


def held_out_columns(predictions: Predictions) -> dict[str, Any]:
    """Means over the held-out observations, for the draws as the algorithm gave them."""
    row = {}
    scored = ["log_lik", *(f"{name}_rep" for name in predictions.data)]
    first = next((name for name in scored if predictions.derived.variable(name) is not None), None)
    if first and predictions.derived.looks_ahead(first):
        raise UserError(
            f"the Stan program's {first} of one observation depends on the later ones, as when "
            "`transformed data` centres a covariate, so the draws would mean something else here. "
            "Transform both files beforehand, by the observed data's mean and sd."
        )
    if predictions.log_lik is not None:
        pointwise = log_mean_density(predictions.log_lik)
        scores = (value / len(pointwise) for value in total(pointwise))
        row = dict(zip(("test_log_likelihood", "test_log_likelihood_se"), scores, strict=True))
    if outcomes := predictions.expected or predictions.replicates:
        errors = [np.ravel(own.mean(axis=0) - predictions.data[k]) for k, own in outcomes.items()]
        row["test_squared_error"] = float(np.mean(np.concatenate(errors) ** 2))
    if not row:
        raise UserError("nothing can score it: generate log_lik in Stan, or define replicate().")
    return row


def for_arviz(result: Loo, draws: int) -> ELPDDataLOO:
    count, limit = len(result.elpd), pareto_k_limit(draws)
    place = {"observation": np.arange(1, count + 1)}
    return ELPDDataLOO(
        elpd=total(result.elpd)[0],
        se=total(result.elpd)[1],
        p=result.penalty.sum(),
        n_samples=draws,
        n_data_points=count,
        scale="log",
        warning=bool(result.pareto_k.max() > limit),
        good_k=limit,
        elpd_i=xr.DataArray(result.elpd, place),
        pareto_k=xr.DataArray(result.pareto_k, place),
    )


def _doubt(row: dict[str, Any]) -> tuple[bool, int, bool, bool]:
    """Draws that nothing can check fail no check, which is no ground to prefer them."""
    is_unchecked = all(row[name] is None for name in ("wasserstein", "max_rhat", "k_hat"))
    failed = row["failed_checks"]
    return "Distance" in failed, row["high_pareto_k"], is_unchecked, bool(failed)


def comparison(fits: list[tuple[dict[str, Any], Loo]], data: str) -> pd.DataFrame:
    """Of fits to one dataset, with their rows: each model by its soundest fit, the best first."""
    chosen: dict[str, tuple[dict[str, Any], Loo]] = {}
    usable = [fit for fit in fits if np.isfinite(fit[1].elpd).all()]
    for row, result in sorted(usable, key=lambda fit: _doubt(fit[0])):
        chosen.setdefault(row["model"], (row, result))
    if len(chosen) < 2:
        return pd.DataFrame(columns=COMPARISON_COLUMNS)
    with warnings.catch_warnings(action="ignore"):  # the table itself counts the high Pareto k
        scores = {name: for_arviz(result, row["draws"]) for name, (row, result) in chosen.items()}
        table = compare(scores, round_to="none").rename(columns={"dse": "elpd_diff_se"})
    rows = pd.DataFrame([chosen[name][0] for name in table.index], index=table.index)
    return rows.join(table).assign(data=data)[list(COMPARISON_COLUMNS)]
