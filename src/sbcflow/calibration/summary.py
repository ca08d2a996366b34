"""A cell's row in `summary.csv`."""

from typing import Any

import numpy as np
import pandas as pd

from sbcflow.calibration.ranked import JOINT
from sbcflow.calibration.reading import reading
from sbcflow.calibration.verdict import MIN_SIMULATIONS, Calibration
from sbcflow.config.study import MAX_FITS
from sbcflow.core.limits import LEAST_EBFMI, MOST_K_HAT

# A failure is slight if it is within the tolerance, or its error is shown to be under both twice
# the tolerance and the first of these. One that is beyond the tolerance is useless if the error of
# a quantity other than the joint ones is over the second.
_SLIGHT, _USELESS = 0.1, 0.25
_MEDIANS = (
    *("longest_chain_seconds", "max_rhat", "min_ess_bulk", "min_ess_tail", "ess_per_iteration"),
    *("ess_per_gradient", "ess_per_second", "max_relative_mcse", "squared_jump", "gradients"),
    *("densities", "min_ebfmi", "k_hat", "importance_ess"),
)
_FLAGS = {
    "fits_divergent": ("divergences", lambda count: count > 0),
    "fits_at_max_treedepth": ("at_max_treedepth", lambda count: count > 0),
    "fits_low_ebfmi": ("min_ebfmi", lambda fraction: fraction < LEAST_EBFMI),
    "fits_high_k_hat": ("k_hat", lambda k_hat: k_hat > MOST_K_HAT),
}


def _median(values: np.ndarray) -> float:
    """The lower median. Averaging the middle two could give NaN where values are infinite."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, 0.5, method="lower")) if len(known) else np.nan


def _engine_note(notes: pd.Series) -> str | None:
    """Give the commonest reason for leaving the fast engine, and say if only some fits did."""
    if not (count := notes.count()):
        return None
    some = f" It did so in {count:,} of {len(notes):,} fits." if count < len(notes) else ""
    return f"{notes.mode()[0]}{some}"


def _severity(calibration: Calibration) -> str | None:
    """Say in one word how much a cell's failure matters."""
    accuracy = calibration.accuracy
    if calibration.verdict != "fail":
        return None
    if accuracy.is_beyond:
        variables = calibration.tested[~calibration.tested["quantity"].isin(JOINT)]
        return "useless" if variables["calibration_error"].max() > _USELESS else "serious"
    limit = min(2 * calibration.study.tolerance, _SLIGHT)
    is_small = accuracy.is_within or max(accuracy.interval[1], accuracy.widest_gap) < limit
    return "slight" if is_small and not calibration.doubts else "unclear"


def decision(calibration: Calibration) -> dict[str, Any]:
    """The columns that a recommendation is made from."""
    accuracy, needed = calibration.accuracy, np.nan
    is_good = calibration.within_tolerance == "yes" and accuracy.is_within_among_choices
    if not (is_good or accuracy.is_beyond or calibration.lasting_doubts):
        needed = accuracy.simulations_to_settle(has_failed=calibration.verdict == "fail")
        needed = np.clip(np.ceil(needed), MIN_SIMULATIONS, MAX_FITS)
    return {"good_enough": is_good, "simulations_to_settle": needed}


def summarise(calibration: Calibration) -> dict[str, Any]:
    ranked, tested = calibration.ranked, calibration.tested
    fits, coverage = ranked.fits, calibration.coverage
    usable = fits if ranked.ok.all() else fits[ranked.ok]
    # A fit that was cut off took at least its limit: leaving it out would flatter the method.
    timed = fits[["seconds", "cmdstan_seconds"]][fits["status"] != "failed"]
    row = {
        **ranked.cell._asdict(),
        "verdict": calibration.verdict,
        "p_value": calibration.p_value,
        "worst_quantity": calibration.worst["quantity"].item() if len(tested) else None,
        "reading": reading(calibration),
        "within_tolerance": calibration.within_tolerance,
        "fits_ok": len(usable),
        "fits_failed": len(fits) - len(usable),
        "median_seconds": timed["seconds"].median(),
        "total_seconds": fits["seconds"].sum(),
        "calibration_error": tested["calibration_error"].max(),
        **dict(zip(("error_low", "error_high"), calibration.accuracy.interval, strict=True)),
        "error_quantity": next(iter(tested.nlargest(1, "calibration_error")["quantity"]), None),
        "severity": _severity(calibration),
        **decision(calibration),
        "coverage_error": (coverage["estimate"] - coverage["nominal"]).abs().max(),
        "quantities_tested": len(tested),
        "doubts": "; ".join(calibration.doubts),
        "fits_planned": ranked.planned,
        "auto": ranked.terms.is_auto,
        "stopped_early": ranked.stopped_by is not None or ranked.is_settled,
        "partial": ranked.is_partial,
        "fits_timed_out": int((fits["status"] == "timeout").sum()),
        "fits_retried": int((fits["retries"] > 0).sum()),
        "redraws": int(fits["redraws"].sum()),
        "fits_not_converged": int((~usable["converged"].astype(bool)).sum()),
        "fits_too_short": int(calibration.too_short.sum()),
        "fits_lengthened": int(fits["lengthened"].eq(True).sum()),
        "seconds_added": fits["seconds_added"].sum(),
        "engine": next(iter(fits["engine"].mode()), None),
        "cmdstan_seconds": timed["cmdstan_seconds"].median(),
        "engine_note": _engine_note(fits["engine_note"]),
    }
    for name, (column, is_flagged) in _FLAGS.items():
        row[name] = int(is_flagged(usable[column]).sum()) if usable[column].notna().any() else None
    return row | {f"median_{name}": _median(usable[name].to_numpy(float)) for name in _MEDIANS}
