"""Test and describe each quantity of a cell."""

from typing import Any

import numpy as np
import pandas as pd

from sbcflow.calibration.accuracy import Accuracy
from sbcflow.calibration.ranked import Ranked
from sbcflow.core.records import fingerprint
from sbcflow.stats import uniformity
from sbcflow.stats.coverage import WIDTHS, coverage
from sbcflow.stats.distance import runaway_fits
from sbcflow.stats.ranks import truth_below_median
from sbcflow.stats.shape import shape
from sbcflow.stats.symmetry import symmetry_p_value
from sbcflow.stats.tolerance import calibration_error
from sbcflow.stats.uniformity import Counts

COLUMNS = (
    *("quantity", "p_value", "p_adjusted", "shape", "calibration_error", "truth_below_median"),
    *("z_mean", "z_sd", "contraction", "vsbc_p", "ranked", "unranked", "nan_draws"),
    *("outlying_fits", "where", "p_halves", "p_probabilities"),
)
_KINDS = {"shape": "str", "p_value": "float", "calibration_error": "float"}
_AS_SHAPES = {"too sure": "too narrow", "too unsure": "too wide"}
UNEVEN = "uneven"
"""The shape of a quantity whose ranks are rejected only since they differ between two halves."""


def _moments(ranked: Ranked, column: int) -> dict[str, float]:
    """Summarise one quantity's finite z-scores and contraction (Schad, Betancourt, Vasishth 2021).

    One fit that ran away or collapsed would decide these means alone, so such fits are left out
    and counted. Their ranks still count in the verdict.
    """
    truth, mean, sd = ranked.truth[:, column], ranked.mean[:, column], ranked.sd[:, column]
    finite, outlying = np.isfinite(truth) & np.isfinite(sd), runaway_fits(truth, mean, sd)
    result: dict[str, float] = {}
    with np.errstate(all="ignore"):
        z = (mean - truth) / sd
        if (scored := np.isfinite(z) & ~outlying).any():
            usual = np.quantile(np.abs(z[scored]), 0.5, method="lower")
            outlying |= scored & (np.abs(z) > 100 * max(usual, 1))
        if len(z := z[scored & ~outlying]) > 1:
            result = {"z_mean": z.mean(), "z_sd": z.std(ddof=1)}
        kept = finite & ~outlying
        if kept.sum() > 1 and (prior := truth[finite | outlying].var(ddof=1)) > 0:
            result["contraction"] = 1 - np.mean(sd[kept] ** 2) / prior
    return result | {"outlying_fits": int(outlying.sum())}


def _describe(ranked: Ranked, column: int, seed: int) -> dict[str, Any]:
    """One quantity's row of `calibration.csv`, before its p-value is adjusted for the others."""
    name, counts = ranked.quantities[column], ranked.counts[column]
    total, nan_draws = int(counts.sum()), ranked.nan_draws[:, column]
    present, has_rank = ~np.isnan(ranked.ties[:, column]), ~np.isnan(ranked.rank[:, column])
    row = {
        "quantity": name,
        "ranked": total,
        "unranked": int((present & ~has_rank & ~ranked.is_all_nan(column)).sum()),
        "nan_draws": int(np.nansum(nan_draws, dtype=float)),
    }
    if ranked.is_constant(column):
        return row | {"shape": "constant"}
    if not total:
        return row
    rng = np.random.default_rng(int(fingerprint(seed, *ranked.cell, name, "symmetry"), 16))
    row |= _moments(ranked, column)
    return row | {
        "shape": "ok",
        "p_value": uniformity.p_value(counts),
        "calibration_error": calibration_error(counts),
        "truth_below_median": truth_below_median(counts),
        "vsbc_p": symmetry_p_value(counts, rng),
    }


def assess_quantities(accuracy: Accuracy) -> pd.DataFrame:
    """Test each quantity. This gives a row for each, worst first.

    The frame's index gives each quantity's place among the cell's ranks and counts.
    """
    ranked, study = accuracy.ranked, accuracy.study
    rows = [_describe(ranked, column, study.seed) for column in range(len(ranked.quantities))]
    table = pd.DataFrame(rows, columns=COLUMNS).astype(_KINDS)

    tested = table["p_value"].notna()
    adjusted: Any
    if ranked.stopped_by:
        # The usual p-value assumes a fixed number of simulations, but here the ranks chose it.
        adjusted = table["quantity"][tested].map(ranked.stopped_by.adjusted_p_values()).fillna(1)
    else:
        adjusted = uniformity.holm(table["p_value"][tested].to_numpy())
        adjusted /= accuracy.share_of_all_ranks
    of_all_ranks = pd.Series(adjusted, table.index[tested], dtype=float)
    table["p_halves"] = np.array([accuracy.p_of_halves(column) for column in table.index])
    table["where"] = pd.Series({c: str(each) for c, each in accuracy.uneven.items()}, dtype="str")
    table["p_probabilities"] = np.array([*map(accuracy.p_of_probabilities, table.index)])
    smaller = np.fmin(of_all_ranks, np.fmin(table["p_halves"], table["p_probabilities"])[tested])
    table["p_adjusted"] = smaller.clip(uniformity.SMALLEST_P, 1)
    order = ["p_adjusted", "p_value", "calibration_error"]
    table = table.sort_values(order, ascending=[True, True, False], kind="stable")

    rejected = list(of_all_ranks.index[of_all_ranks < study.alpha])
    if ranked.stopped_by and not rejected:  # the evidence is spread over several quantities
        rejected = list(table.index[table["p_value"].notna()][:1])
    for column in {*rejected, *accuracy.uneven}:
        table.loc[column, "shape"] = shape(ranked.counts[column]) if column in rejected else UNEVEN
    for column, test in accuracy.improbable.items():
        table.loc[column, "shape"] = _AS_SHAPES.get(test.fault, test.fault)
    return table


def coverage_table(tested: pd.DataFrame, counts: Counts) -> pd.DataFrame:
    """A cell's rows of `coverage.csv`, one for each tested quantity and each width."""
    result = coverage(counts[tested.index], np.array(WIDTHS))
    rows = pd.MultiIndex.from_product([tested["quantity"], WIDTHS], names=["quantity", "width"])
    columns = {name: values.ravel() for name, values in result._asdict().items()}
    return pd.DataFrame(columns, rows).reset_index()
