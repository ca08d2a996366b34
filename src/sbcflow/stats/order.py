"""What the order and the spacing of draws say about how they were made."""

import numpy as np

from sbcflow.core.variables import Floats

_COLUMNS_LOOKED_AT = 200
_LAG = 10


def _spread_columns(draws: Floats) -> Floats:
    return draws[:, :: draws.shape[1] // _COLUMNS_LOOKED_AT + 1]


def _places(draws: Floats) -> Floats:
    """Each value's place among its column's, from 0 to 1. Equal values share a place."""
    ordered = np.sort(draws, axis=0)
    places = [np.searchsorted(*pair) for pair in zip(ordered.T, draws.T, strict=True)]
    return np.transpose(places) / len(draws)


def _is_sorted(draws: Floats) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(draws, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    # Of a sticky chain's many indicators, one may well change only once, and so only one way.
    return bool(((np.minimum(rises, falls) == 0) & (rises + falls > _LAG)).any())


def _step_of_wandering(places: Floats, stride: int) -> float:
    """The least mean squared step of a quantity that wanders at this stride, or else infinity."""
    steps, leaps = (places[lag:] - places[:-lag] for lag in (stride, stride * _LAG))
    near, far = (steps**2).mean(axis=0), (leaps**2).mean(axis=0)
    if stride > 1:  # the next draw is then another chain's, and must lie far off too
        far = np.minimum(far, (np.diff(places, axis=0) ** 2).mean(axis=0))
    # For independent draws the ratio is 1, with a standard error of about 1.4 / √draws.
    wanders = near < far * min(1 - 7 / np.sqrt(len(places)), 0.6)
    # An indicator of the mode, or a value that is all but constant, steps too seldom to judge by.
    return near[wanders & (np.count_nonzero(steps, axis=0) > 2 * _LAG * stride)].min(initial=np.inf)


def as_chains(draws: Floats) -> Floats | None:
    """Draws × quantities as chains × draws × quantities, if they wander as Markov chains do.

    A chain's draws lie closer to their neighbours than to those ten steps on. Independent draws do
    not, even if they come grouped by mode; and draws that are sorted by any quantity are no chain.
    Several chains may take turns, as those of emcee's `get_chain(flat=True)` do.
    """
    strides = [k for k in range(1, (len(draws) - 1) // (2 * _LAG) + 1) if not len(draws) % k]
    if not draws.size or not strides:
        return None
    places = _places(_spread_columns(draws))
    step, chains = min((_step_of_wandering(places, stride), stride) for stride in strides)
    if np.isinf(step) or _is_sorted(draws):
        return None
    if any(_is_evenly_spaced(draws[:, column]) for column in _continuous(draws)):
        return None  # quasi-random points come in patterns too
    return draws.reshape(-1, chains, draws.shape[1]).swapaxes(0, 1)


def _continuous(draws: Floats) -> list[int]:
    usable = np.isfinite(draws).all(axis=0) & (draws != draws.round()).any(axis=0)
    return [int(column) for column in np.flatnonzero(usable)[:_COLUMNS_LOOKED_AT]]


def _is_evenly_spaced(values: Floats) -> bool:
    """Between random draws, each gap's share of two neighbouring gaps is uniform."""
    gaps = np.diff(np.unique(values))
    # Random draws from a grid of values are evenly spaced too, but they repeat and are in no order.
    if len(gaps) < 2 * _LAG or (len(gaps) + 1 < len(values) and not _is_sorted(values[:, None])):
        return False
    unevenness = np.abs(gaps[1:] / (gaps[1:] + gaps[:-1]) - 0.5)
    # Its mean is then 1/4, with a standard error of about 0.16 / √gaps.
    return bool(unevenness.mean() < 0.25 - 5 * 0.16 / np.sqrt(len(gaps)))


def share_their_noise(one: Floats, other: Floats) -> bool:
    """Whether two fits' draws × quantities were made from the same random numbers.

    They then rise and fall together. So do two grids of quantiles, but those are evenly spaced.
    """
    columns = [c for c in _continuous(one) if len(np.unique(one[:, c])) > 2 * _LAG]
    if not columns or any(_is_evenly_spaced(one[:, column]) for column in columns):
        return False
    ours, theirs = (_places(draws[:, columns]) for draws in (one, other))
    covariance = ((ours - ours.mean(axis=0)) * (theirs - theirs.mean(axis=0))).mean(axis=0)
    return bool((np.abs(covariance) > 5 / np.sqrt(len(one)) * ours.var(axis=0)).any())
