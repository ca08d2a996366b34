"""A cell's rows of `recalibration.csv`: how to widen and shift each quantity, and whether it helps.

The adjustment is learned from the even simulations and judged on the odd ones.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sbcflow.calibration.ranked import JOINT, MAX_TROUBLED
from sbcflow.calibration.verdict import Calibration
from sbcflow.core.variables import Floats
from sbcflow.fit.rank_files import standard_draws_of
from sbcflow.stats.halves import LEAST_IN_A_HALF
from sbcflow.stats.recalibration import Adjustment, is_improved, learn
from sbcflow.stats.tolerance import calibration_error, is_within

COLUMNS = ("quantity", "widen", "shift", "error_before", "error_after", "outcome", "judged_on")
# Draws that need more than this have a spread which says nothing of the posterior's.
_MOST_WIDENING = 10
# The share of fits that may be left out for a tie with the truth or an infinite value.
_MOST_LEFT_OUT = 0.01
_FAR = 1e6  # in sds


def judge_adjustment(
    truth: Floats, draws: Floats, is_odd: np.ndarray, tolerance: float, level: float
) -> dict[str, Any]:
    """Learn and judge one quantity's adjustment, from its truths and draws in standard units."""
    learning, judging = (truth[~is_odd], draws[~is_odd]), (truth[is_odd], draws[is_odd])
    adjustment = learn(*learning)
    if not 0 < adjustment.widen <= _MOST_WIDENING:
        return {"outcome": "collapsed"}
    before, after = Adjustment().counts(*judging), adjustment.counts(*judging)
    outcome = "not shown to help"
    if is_improved(Adjustment().counts(*learning), before, after, level):
        outcome = "repaired" if is_within(after, tolerance, level / 2) else "improved"
    errors = {"error_before": calibration_error(before), "error_after": calibration_error(after)}
    return adjustment._asdict() | errors | {"outcome": outcome, "judged_on": is_odd.sum()}


def _row(calibration: Calibration, column: int, fits: np.ndarray, draws: Floats) -> dict[str, Any]:
    """`draws` are the quantity's standard draws in the `fits` with these places in the cell."""
    ranked = calibration.ranked
    has_rank = ~np.isnan(ranked.rank[fits, column])
    fits, draws = fits[has_rank], draws[has_rank].astype("f4")
    with np.errstate(all="ignore"):
        truth = (ranked.truth[fits, column] - ranked.mean[fits, column]) / ranked.sd[fits, column]
    is_usable = ~np.isnan(truth) & (ranked.ties[fits, column] == 0)
    is_odd = ranked.fits["sim"].to_numpy()[fits][is_usable] % 2 == 1
    if (~is_usable).sum() > _MOST_LEFT_OUT * len(fits):
        return {"outcome": "not continuous"}
    if ranked.fits["collapsed"].eq(True).sum() > MAX_TROUBLED * calibration.fits_ok:
        return {"outcome": "collapsed"}
    if min(is_odd.sum(), (~is_odd).sum()) < LEAST_IN_A_HALF:
        return {"outcome": "too few simulations"}
    truth, draws = np.clip(truth[is_usable], -_FAR, _FAR), np.nan_to_num(draws[is_usable])
    row = judge_adjustment(
        truth, draws, is_odd, calibration.study.tolerance, calibration.accuracy.level
    )
    # One widening and one shift cannot repair an error that differs from dataset to dataset.
    if row["outcome"] == "repaired" and (
        column in calibration.accuracy.uneven or calibration.doubts
    ):
        row["outcome"] = "improved"
    return row


def recalibration_table(calibration: Calibration, rows: pa.Table) -> pd.DataFrame:
    """Give a row for each tested quantity but the joint ones, from the cell's rank files.

    A model that failed its check gets none, since its ranks say nothing of the algorithm.
    """
    tested = calibration.tested["quantity"]
    names: dict[Any, str] = (
        {} if calibration.of_model.fault else tested[~tested.isin(JOINT)].to_dict()
    )
    standard = standard_draws_of(rows)
    none = (np.empty(0, dtype=int), np.empty((0, 0)))
    table = [
        {"quantity": name} | _row(calibration, column, *standard.get(name, none))
        for column, name in names.items()
    ]
    kinds = dict.fromkeys(COLUMNS[1:5], float) | {"judged_on": "Int64"}
    return pd.DataFrame(table, columns=COLUMNS).astype(kinds)
