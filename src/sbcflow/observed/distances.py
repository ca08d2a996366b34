"""Measure a fit's distance from the posterior, by a reference and by bounds that need none."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbcflow.core.errors import listed
from sbcflow.core.variables import Floats, Names, variable_of
from sbcflow.fit.findings import Check
from sbcflow.fit.health import Health
from sbcflow.models.draws import Draws
from sbcflow.observed.reference import Reference
from sbcflow.stats import distance

DISTANCE_COLUMNS = (
    *("quantity", "mean", "sd", "reference_mean", "reference_sd", *distance.Distances._fields),
    *("mean_bound", "sd_bound"),
)
_LARGEST = ("wasserstein", "max_mean_error", "max_sd_error")

# Half an sd of error can measure as little as half an sd less the noise. That is over the limit of
# twice the noise only if the noise is under a third of the error.
_SERIOUS_ERROR = 0.5
_MOST_NOISE = _SERIOUS_ERROR / 3
_BETTER_REFERENCE = "Name a better algorithm as `reference`, or another form as `reference_model`."


class Distance(NamedTuple):
    """How far a fit lies from the posterior, by a reference and by the error bounds."""

    columns: dict[str, Any]
    """The fit's entries in `observed.csv`."""
    table: pd.DataFrame
    """A row for each quantity."""
    notes: list[str]
    check: Check | None
    """The check Distance, unless no reference was asked for."""


def distance_check(largest: float, noise: float) -> Check:
    """Judge the largest distance from the reference beside the noise that chance alone gives.

    A perfect sampler exceeds its noise one time in twenty, and twice that hardly ever.
    """
    found = f"{largest:.2g} sds from the reference"
    if largest > 2 * noise or noise <= _MOST_NOISE:
        finding = f"{found}; the limit is twice the noise, {2 * noise:.2g}"
        return Check.judged("Distance", finding, passes=largest <= 2 * noise)
    return Check.inconclusive(
        "Distance",
        f"{found}, but the noise is {noise:.2g}; to be sure of seeing an error of {_SERIOUS_ERROR} "
        f"sds, it must be under {_MOST_NOISE:.2g}",
        "The fit or the reference has too few effective draws. Ask for more.",
    )


def _bounds(draws: Draws) -> tuple[float | None, str]:
    """The bound on the approximation's divergence, or why there is none."""
    if draws.log_ratios is None:
        return None, ""
    k_hat, limit = draws.diagnostics["k_hat"], distance.BOUNDS_K_HAT_LIMIT
    if not np.isfinite(draws.log_ratios).all():
        return None, "The error bounds are withheld: the model's density is zero at some draws."
    if not k_hat < limit:
        return None, (
            f"The error bounds are withheld: k-hat is {k_hat:.2f}, and from {limit} on the "
            "importance weights have no finite variance to estimate."
        )
    return distance.divergence_bound(draws.log_ratios), ""


def _usable_columns(names: Names, rows: Floats, variables: list[str]) -> list[int]:
    """The columns of `variables` that hold no NaN, and whose fourth moments do not overflow."""
    with np.errstate(all="ignore"):
        is_finite = np.isfinite((rows**4).sum(axis=0))
    return [i for i, name in enumerate(names) if is_finite[i] and variable_of(name) in variables]


def _beside_reference(
    draws: pd.DataFrame,
    effective: float,
    reference: Reference,
    variables: list[str],
    rng: np.random.Generator,
) -> Distance:
    """Measure draws, which have a column for each usable quantity, against a usable reference."""
    theirs = pd.DataFrame(reference.rows, columns=reference.names)
    theirs = theirs.iloc[:, _usable_columns(reference.names, reference.rows, variables)]
    varies = theirs.std() > 1e-12 * theirs.abs().max()
    lost = theirs.columns[varies].difference(draws.columns, sort=False)
    shared = theirs.columns[varies].difference(lost, sort=False)
    # A constant has no sd to measure in, and needs none where the fit agrees with it.
    constants = theirs.columns[~varies].intersection(draws.columns)
    agreed = constants[np.isclose(draws[constants].median(), theirs[constants].median(), atol=0)]
    unmeasured = draws.columns.difference([*shared, *agreed], sort=False)

    row: dict[str, Any] = {}
    table, notes, check = pd.DataFrame(), [], None
    if len(shared):
        theirs, sizes = theirs[shared], (effective, reference.effective_draws)
        result, noise = distance.distances(draws[shared].to_numpy(), theirs.to_numpy(), sizes, rng)
        table = pd.DataFrame(result._asdict(), index=shared)
        table["reference_mean"], table["reference_sd"] = theirs.mean(), theirs.std()
        row = {
            "reference": reference.label,
            "wasserstein": result.wasserstein.max(),
            "wasserstein_noise": noise,
            "max_mean_error": np.abs(result.mean_error).max(),
            "max_sd_error": np.abs(result.sd_error).max(),
        }
        check = distance_check(row["wasserstein"], noise)
    if len(lost):
        notes.append(f"The draws of {listed(lost, 5)} are missing, NaN or vast.")
        row = {"wasserstein_noise": 0.0} | row | dict.fromkeys(_LARGEST, np.inf)
        row["reference"] = reference.label
        check = Check.failed("Distance", notes[0])
    elif not check or (check.passed and len(unmeasured)):
        names = listed(unmeasured, 5) or "every quantity"
        finding = f"the reference's draws of {names} are missing, NaN or constant"
        check = Check.inconclusive("Distance", finding, _BETTER_REFERENCE)
    return Distance(row, table, notes, check)


def measure_distance(
    health: Health, reference: Reference | None, variables: list[str], rng: np.random.Generator
) -> Distance:
    """Measure the quantities of `variables` by their error bounds, and against the reference."""
    columns = _usable_columns(health.draws.names, health.draws.rows, variables)
    names, rows = [health.draws.names[i] for i in columns], health.draws.rows[:, columns]
    table = pd.DataFrame({"mean": rows.mean(axis=0), "sd": rows.std(axis=0, ddof=1)}, index=names)

    divergence, note = _bounds(health.draws)
    row: dict[str, Any] = {"divergence_bound": divergence}
    notes = [note] if note else []
    if divergence is not None:
        table["mean_bound"], table["sd_bound"] = distance.error_bounds(rows, divergence)
    check = None
    if reference and reference.trouble:
        tried = f"{reference.label} was tried, but {reference.trouble}"
        notes.append(f"There is no reference: {tried}.")
        check = Check.inconclusive("Distance", f"there is no reference: {tried}", _BETTER_REFERENCE)
    elif reference:
        draws = pd.DataFrame(rows, columns=names)
        found = _beside_reference(draws, health.effective_draws, reference, variables, rng)
        row, notes, check = row | found.columns, notes + found.notes, found.check
        if len(found.table):
            table = table.join(found.table).sort_values("wasserstein", ascending=False)
    table = table.reset_index(names="quantity").reindex(columns=DISTANCE_COLUMNS)
    return Distance(row, table, notes, check)
