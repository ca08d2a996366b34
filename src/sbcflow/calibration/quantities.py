"""Test and describe each quantity of a cell."""

from typing import Any

import numpy as np
import pandas as pd

from sbcflow.calibration.ranked import Ranked
from sbcflow.calibration.stopping import EARLY_SHARE
from sbcflow.config.study import Study
from sbcflow.core.records import fingerprint
from sbcflow.stats import uniformity
from sbcflow.stats.coverage import WIDTHS, coverage
from sbcflow.stats.distance import runaway_fits
from sbcflow.stats.ranks import count_ranks
from sbcflow.stats.shape import shape
from sbcflow.stats.symmetry import symmetry_p_value
from sbcflow.stats.uniformity import Counts

# The quantities that depend on all parameters and the data at once.
JOINT = ("log_likelihood", "log_density")

COLUMNS = (
    *("quantity", "p_value", "p_adjusted", "shape", "calibration_error", "truth_below_median"),
    *("z_mean", "z_sd", "contraction", "vsbc_p", "ranked", "unranked", "nan_draws"),
    "outlying_fits",
)


def final_share(study: Study) -> float:
    """The part of `alpha` that is left for the test at the end."""
    return 1 - EARLY_SHARE if study.stop_early else 1.0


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


def _describe(ranked: Ranked, column: int, counts: Counts, seed: int) -> dict[str, Any]:
    """One quantity's row of `calibration.csv`, before its p-value is adjusted for the others."""
    name, total = ranked.quantities[column], int(counts.sum())
    ties, nan_draws = ranked.ties[:, column], ranked.nan_draws[:, column]
    present, has_rank = ~np.isnan(ties), ~np.isnan(ranked.rank[:, column])
    # NaN in the truth and in every draw is agreement, as in the padding of a ragged array.
    all_nan = np.isnan(ranked.truth[:, column]) & (nan_draws == ranked.max_rank)
    all_nan &= name not in JOINT
    row = {
        "quantity": name,
        "ranked": total,
        "unranked": int((present & ~has_rank & ~all_nan).sum()),
        "nan_draws": int(np.nansum(nan_draws, dtype=float)),
    }
    if present.any() and ((ties == ranked.max_rank) | all_nan)[present].all():
        return row | {"shape": "constant"}
    if not total:
        return row
    possible = len(counts)
    ecdf = np.cumsum(counts) / total
    rng = np.random.default_rng(int(fingerprint(seed, *ranked.cell, name, "symmetry"), 16))
    row |= _moments(ranked, column)
    return row | {
        "shape": "ok",
        "p_value": uniformity.p_value(counts),
        "calibration_error": np.abs(ecdf - np.arange(1, possible + 1) / possible).max(),
        "truth_below_median": (ecdf[possible // 2 - 1] + ecdf[(possible - 1) // 2]) / 2,
        "vsbc_p": symmetry_p_value(counts, rng),
    }


def assess_quantities(ranked: Ranked, study: Study) -> tuple[pd.DataFrame, Counts]:
    """Test each quantity. This gives a row for each, worst first, and how often each rank occurs.

    The frame's index gives each quantity's place in `ranked` and in the counts.
    """
    counts = np.zeros((len(ranked.quantities), ranked.max_rank + 1), dtype=np.int64)
    for column, ranks in enumerate(ranked.rank.T):
        counts[column] = count_ranks(ranks, ranked.max_rank)
    rows = [_describe(ranked, column, counts[column], study.seed) for column in range(len(counts))]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"shape": "str", "p_value": float})

    tested = table["p_value"].notna()
    adjusted: Any
    if ranked.stopped_by:
        # The usual p-value assumes a fixed number of simulations, but here the ranks chose it.
        adjusted = table["quantity"][tested].map(ranked.stopped_by.adjusted_p_values()).fillna(1)
    else:
        adjusted = uniformity.holm(table["p_value"][tested].to_numpy()) / final_share(study)
    table.loc[tested, "p_adjusted"] = np.clip(adjusted, uniformity.SMALLEST_P, 1)
    order = ["p_adjusted", "p_value", "calibration_error"]
    table = table.sort_values(order, ascending=[True, True, False], kind="stable")

    rejected = list(table.index[table["p_adjusted"] < study.alpha])
    if ranked.stopped_by and not rejected:  # the evidence is spread over several quantities
        rejected = list(table.index[table["p_value"].notna()][:1])
    for column in rejected:
        table.loc[column, "shape"] = shape(counts[column])
    return table, counts


def coverage_table(tested: pd.DataFrame, counts: Counts) -> pd.DataFrame:
    """A cell's rows of `coverage.csv`, one for each tested quantity and each width."""
    result = coverage(counts[tested.index], np.array(WIDTHS))
    rows = pd.MultiIndex.from_product([tested["quantity"], WIDTHS], names=["quantity", "width"])
    columns = {name: values.ravel() for name, values in result._asdict().items()}
    return pd.DataFrame(columns, rows).reset_index()
