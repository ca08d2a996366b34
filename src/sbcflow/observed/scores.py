"""How well a fit predicts: by leaving one observation out, and on held-out data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from sbcflow.core.errors import UserError
from sbcflow.fit.derived import Derived, agree
from sbcflow.fit.findings import Check, troubles
from sbcflow.observed.predictions import Predictions
from sbcflow.stats.loo import Loo, log_mean_density, pareto_k_limit, total

_MOST_ROWS_SWAPPED = 6


def _count_high(result: Loo, draws: int) -> int:
    """The number of observations whose Pareto k is high. One that is NaN counts as high."""
    return int((~(result.pareto_k <= pareto_k_limit(draws))).sum())


def loo_columns(result: Loo, draws: int) -> dict[str, Any]:
    """The entries of `observed.csv` that PSIS-LOO gives (Vehtari, Gelman and Gabry 2017)."""
    elpd, error = total(result.elpd)
    return {
        "elpd_loo": elpd,
        "elpd_loo_se": error,
        "p_loo": result.penalty.sum(),
        "max_pareto_k": result.pareto_k.max(),
        "high_pareto_k": _count_high(result, draws),
    }


def loo_check(result: Loo, draws: int, of_draws: list[Check], *, is_corrected: bool) -> Check:
    """Check whether PSIS-LOO can be trusted. `of_draws` are the checks of the draws that it uses.

    Pareto k assumes that the draws are the posterior's, unless density ratios have corrected them.
    """
    limit, count = pareto_k_limit(draws), len(result.elpd)
    if not is_corrected and (found := troubles(of_draws)):
        names = ", ".join(check.name for check in found)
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


def _rows_unlike_the_last(columns: list[Any]) -> list[int]:
    """For each column of these arrays that varies, the first row that differs from the last."""
    rows: set[int] = set()
    for values in columns:
        differs = (values != values[-1]).reshape(len(values), -1)
        rows.update(differs.argmax(axis=0)[differs.any(axis=0)].tolist())
    return sorted(rows)


def _looks_ahead(derived: Derived, compute: Callable[[Derived], Any]) -> bool:
    """Whether the earlier rows of what is computed change with the data's last row.

    They do if the program centres or scales by the dataset that it is given.
    """
    one = replace(derived, rows=derived.rows[:1])
    if not one.has_parameters or np.ndim(before := compute(one)) < 2:
        return False
    data, count = derived.bound.data, before.shape[1]
    columns = {k: v for k, v in data.items() if isinstance(v, np.ndarray) and len(v) == count}
    for row in _rows_unlike_the_last(list(columns.values()))[:_MOST_ROWS_SWAPPED]:
        changed = {name: np.concatenate([v[:-1], v[[row]]]) for name, v in columns.items()}
        with suppress(UserError), one.with_data(changed) as other:  # rows may have to be in order
            after = compute(other)
            if np.shape(after) != before.shape:
                continue
            known = ~np.isnan(before[:, :-1] + after[:, :-1])  # NaN is nothing to compare
            if not agree(before[:, :-1][known], after[:, :-1][known]):
                return True
    return False


def held_out_columns(predictions: Predictions) -> tuple[dict[str, Any], Check | None]:
    """The mean log-likelihood and squared error of the held-out data, by the uncorrected draws.

    A score is left out if some draws cannot give it, and a failed check then says so.
    """
    row, name, derived = {}, "Held-out scores", predictions.derived
    scored = ["log_lik", *(f"{outcome}_rep" for outcome in predictions.data)]
    first = next((v for v in scored if derived.variable(v) is not None), None)
    compute: Callable[[Derived], Any] = methodcaller("variable", first)
    if not first and derived.can_compute_log_lik:
        first, compute = "log-likelihood", Derived.log_lik
    if first and _looks_ahead(derived, compute):
        raise UserError(
            f"the {derived.bound.model.library} program's {first} of one observation depends on "
            "the later ones, as when `transformed data` centres a covariate, so the draws would "
            "mean something else here. Transform both files beforehand, by the observed data's "
            "mean and sd."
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
        errors = [np.ravel(v.mean(axis=0) - predictions.data[k]) for k, v in outcomes.items()]
        row["test_squared_error"] = float(np.mean(np.concatenate(errors) ** 2))
    return row, in_log_lik or in_outcomes


def for_arviz(result: Loo, draws: int) -> ELPDDataLOO:
    """The result in the form that ArviZ's comparison and plots take."""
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
