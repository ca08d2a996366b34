"""How well a fit predicts: by leaving one out, on held-out data, and beside other models."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare
from arviz_stats.utils import ELPDDataLOO

from sbcflow.diagnose.findings import Check, objections
from sbcflow.diagnose.predictions import Predictions
from sbcflow.errors import UserError
from sbcflow.stats.loo import Loo, log_mean_density, pareto_k_limit, total

COMPARISON_COLUMNS = (
    *("model", "algorithm", "data", "elpd_loo", "elpd_diff", "elpd_diff_se", "weight"),
    *("high_pareto_k", "failed_checks", "inconclusive_checks", "normalised"),
)


def _count_high(result: Loo, draws: int) -> int:
    """A Pareto k that is NaN vouches for nothing, and counts as high."""
    return int((~(result.pareto_k <= pareto_k_limit(draws))).sum())


def loo_columns(result: Loo, draws: int) -> dict[str, Any]:
    elpd, error = total(result.elpd)
    return {
        "elpd_loo": elpd,
        "elpd_loo_se": error,
        "p_loo": result.penalty.sum(),
        "max_pareto_k": result.pareto_k.max(),
        "high_pareto_k": _count_high(result, draws),
    }


def loo_check(result: Loo, draws: int, of_draws: list[Check], *, is_corrected: bool) -> Check:
    """Whether PSIS-LOO can be trusted, given the checks `of_draws`.

    Pareto k takes the draws for the posterior's, unless density ratios have corrected them.
    """
    limit, count = pareto_k_limit(draws), len(result.elpd)
    if not is_corrected and (doubts := objections(of_draws)):
        names = ", ".join(check.name for check in doubts)
        finding = f"the elpd rests on draws that did not pass their checks ({names})"
        return Check.inconclusive("LOO", finding, "Score the model by a fit that passes them.")
    if high := _count_high(result, draws):
        finding = f"Pareto k is over {limit:.2g} for {high:,} of {count:,} observations"
        remedy = "Score the model on held-out data, or use a more exact algorithm."
        return Check.inconclusive("LOO", finding, remedy)
    if count == 1:
        remedy = "Give log_lik an element for each observation."
        return Check.inconclusive("LOO", "log_lik has one element, so all is left out", remedy)
    return Check("LOO", "pass", f"Pareto k is at most {limit:.2g} for all {count:,} observations")


def held_out_columns(predictions: Predictions) -> tuple[dict[str, Any], Check | None]:
    """Means over the held-out observations, for the draws as the algorithm gave them.

    A score is left out if some draws cannot give it, and a failed check then says so.
    """
    row, name = {}, "Held-out scores"
    scored = ["log_lik", *(f"{name}_rep" for name in predictions.data)]
    first = next((v for v in scored if predictions.derived.variable(v) is not None), None)
    if first and predictions.derived.looks_ahead(first):
        raise UserError(
            f"the Stan program's {first} of one observation depends on the later ones, as when "
            "`transformed data` centres a covariate, so the draws would mean something else here. "
            "Transform both files beforehand, by the observed data's mean and sd."
        )
    outcomes = predictions.expected or predictions.replicates
    if predictions.log_lik is None and not outcomes:
        raise UserError("nothing can score it: generate log_lik in Stan, or define replicate().")
    in_log_lik, in_outcomes = predictions.gap_in_log_lik(name), predictions.gap_in(outcomes, name)
    if predictions.log_lik is not None and not in_log_lik:
        pointwise = log_mean_density(predictions.log_lik)
        scores = (value / len(pointwise) for value in total(pointwise))
        row = dict(zip(("test_log_likelihood", "test_log_likelihood_se"), scores, strict=True))
    if outcomes and not in_outcomes:
        errors = [np.ravel(own.mean(axis=0) - predictions.data[k]) for k, own in outcomes.items()]
        row["test_squared_error"] = float(np.mean(np.concatenate(errors) ** 2))
    return row, in_log_lik or in_outcomes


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
        warning=_count_high(result, draws) > 0,
        good_k=limit,
        elpd_i=xr.DataArray(result.elpd, place),
        pareto_k=xr.DataArray(result.pareto_k, place),
    )


def _doubt(row: dict[str, Any]) -> tuple[bool, bool, int, bool, bool]:
    """What speaks against a fit's elpd, the weightiest first.

    Draws that nothing can check fail no check, and copies of a few draws have no high Pareto k.
    Neither is a ground to prefer them.
    """
    failed, inconclusive = row["failed_checks"], row["inconclusive_checks"] or ""
    is_unchecked = all(row[name] is None for name in ("wasserstein", "max_rhat", "k_hat")) or (
        "Distance" in inconclusive and row["wasserstein"] is not None
    )
    return (
        "Distance" in failed,
        is_unchecked,
        row["high_pareto_k"],
        bool(failed),
        bool(inconclusive),
    )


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
