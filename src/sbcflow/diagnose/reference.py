"""A posterior to measure fits against, and to draw the truths of posterior SBC from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sbcflow.diagnose.checks import Health
from sbcflow.errors import listed
from sbcflow.fit.whole import WholeFit
from sbcflow.stats import distance
from sbcflow.variables import Floats, Names, variable_of

DISTANCE_COLUMNS = (
    *("quantity", "mean", "sd", "reference_mean", "reference_sd", *distance.Distances._fields),
    *("mean_bound", "sd_bound"),
)
_LARGEST = ("wasserstein", "max_mean_error", "max_sd_error")


@dataclass(frozen=True)
class Reference:
    label: str
    objection: str
    """Why it cannot serve, if it cannot."""
    names: Names = ()
    rows: Any = None
    effective_draws: float = 0

    @classmethod
    def of(cls, label: str, whole: WholeFit) -> Self:
        if whole.fit.status != "ok":
            return cls(label, f"its fit failed ({whole.fit.message.rstrip('.')})")
        health = Health(whole)
        if failed := [f"{check.name}: {check.finding}" for check in health.objections]:
            return cls(label, f"it failed its checks ({'. '.join(failed).rstrip('.')})")
        return cls(label, "", whole.names, whole.rows, health.effective_draws)


def _bounds(whole: WholeFit) -> tuple[float | None, str]:
    """The bound on the approximation's divergence, or why there is none."""
    if whole.log_ratios is None:
        return None, ""
    k_hat, limit = whole.fit.diagnostics["k_hat"], distance.BOUNDS_K_HAT_LIMIT
    if not np.isfinite(whole.log_ratios).all():
        return None, "The error bounds are withheld: the model's density is zero at some draws."
    if k_hat >= limit:
        return None, (
            f"The error bounds are withheld: k-hat is {k_hat:.2f}, and from {limit} on the "
            "importance weights have no finite variance to estimate."
        )
    return distance.divergence_bound(whole.log_ratios), ""


def _is_usable(rows: Floats) -> Any:
    with np.errstate(all="ignore"):
        return np.isfinite((rows**4).sum(axis=0))


def measure(
    health: Health, reference: Reference | None, variables: list[str], rng: np.random.Generator
) -> tuple[dict[str, Any], pd.DataFrame, list[str]]:
    """Columns of the fit's row, a row for each quantity of `variables`, and notes to show."""
    whole = health.whole
    own = [i for i, name in enumerate(whole.names) if variable_of(name) in variables]
    own = [i for i, usable in zip(own, _is_usable(whole.rows[:, own]), strict=True) if usable]
    names, rows = [whole.names[i] for i in own], whole.rows[:, own]
    table = pd.DataFrame({"mean": rows.mean(axis=0), "sd": rows.std(axis=0, ddof=1)}, index=names)

    divergence, note = _bounds(whole)
    row: dict[str, Any] = {"divergence_bound": divergence}
    notes = [note] if note else []
    if divergence is not None:
        table["mean_bound"], table["sd_bound"] = distance.error_bounds(rows, divergence)
    if reference and reference.objection:
        notes.append(
            f"There is no reference: {reference.label} was tried, but {reference.objection}."
        )
    elif reference:
        theirs = pd.DataFrame(reference.rows, columns=reference.names)
        varies = theirs.std() > 1e-12 * theirs.abs().max()
        wanted = [variable_of(name) in variables for name in reference.names]
        theirs = theirs.loc[:, _is_usable(reference.rows) & varies & np.array(wanted, dtype=bool)]
        lost = theirs.columns.difference(names, sort=False)
        theirs = theirs.drop(columns=lost)
        if len(shared := theirs.columns):
            draws = pd.DataFrame(rows, columns=names)[shared].to_numpy()
            effective = health.effective_draws, reference.effective_draws
            result, noise = distance.distances(draws, theirs.to_numpy(), effective, rng)
            table = table.join(pd.DataFrame(result._asdict(), index=shared))
            table["reference_mean"], table["reference_sd"] = theirs.mean(), theirs.std()
            table = table.sort_values("wasserstein", ascending=False)
            row |= {
                "reference": reference.label,
                "wasserstein": result.wasserstein.max(),
                "wasserstein_noise": noise,
                "max_mean_error": np.abs(result.mean_error).max(),
                "max_sd_error": np.abs(result.sd_error).max(),
            }
        if len(lost):
            notes.append(f"The draws of {listed(lost, 5)} are missing, NaN or vast.")
            row = {"wasserstein_noise": 0.0} | row | dict.fromkeys(_LARGEST, np.inf)
            row["reference"] = reference.label
    return row, table.reset_index(names="quantity").reindex(columns=DISTANCE_COLUMNS), notes
