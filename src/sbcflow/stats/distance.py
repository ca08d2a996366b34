"""Measure how far draws lie from a reference, in its sds, and find the fits that have run away."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats

_LEVELS = (np.arange(1000) + 0.5) / 1000
_REPEATS = 200
_CONFIDENCE = 0.95

# The bounds rest on the weights' second moment, which is finite only below this.
BOUNDS_K_HAT_LIMIT = 0.5


class Distances(NamedTuple):
    """Each noise is what a perfect sampler stays under 95% of the time, with as many draws."""

    mean_error: Floats
    mean_noise: Floats
    sd_error: Floats
    """This error is relative: −0.5 means half the reference's sd."""
    sd_noise: Floats
    wasserstein: Floats
    wasserstein_noise: Floats


def _quantiles[T: np.generic](ordered: NDArray[T]) -> NDArray[T]:
    return ordered[(_LEVELS * len(ordered)).astype(int)]


def _chance_distances(ordered: Floats, sizes: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Measure the distance between two samples of the reference itself, as repeats × quantities."""
    distances = np.empty((_REPEATS, ordered.shape[1]))
    for row in distances:
        one, other = (_quantiles(np.sort(rng.integers(len(ordered), size=n))) for n in sizes)
        row[:] = np.abs(ordered[one] - ordered[other]).mean(axis=0)
    return distances


def distances(
    draws: Floats, reference: Floats, effective: tuple[float, float], rng: np.random.Generator
) -> tuple[Distances, float]:
    """Compare a fit's draws × quantities with the reference's, given each one's effective draws.

    The second result is the noise of the largest Wasserstein distance over all quantities, which
    are taken as independent for that.
    """
    centre, scale = reference.mean(axis=0), reference.std(axis=0, ddof=1)
    fitted, ordered = (np.sort((rows - centre) / scale, axis=0) for rows in (draws, reference))
    sizes = max(round(effective[0]), 1), max(round(effective[1]), 1)
    error = special.ndtri((1 + _CONFIDENCE) / 2) * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    chance = _chance_distances(ordered, sizes, rng)
    result = Distances(
        fitted.mean(axis=0),
        np.full(len(centre), error),
        fitted.std(axis=0, ddof=1) - 1,
        error * np.sqrt(np.maximum((ordered**4).mean(axis=0) - 1, 0)) / 2,
        np.abs(_quantiles(fitted) - _quantiles(ordered)).mean(axis=0),
        np.quantile(chance, _CONFIDENCE, axis=0),
    )
    return result, float(np.quantile(rng.permuted(chance, axis=0).max(axis=1), _CONFIDENCE))


def runaway_fits(truth: Floats, mean: Floats, sd: Floats) -> NDArray[np.bool_]:
    """Which of one quantity's fits, given a value for each, are on another scale than the rest.

    Such a fit's sd, or its mean's distance from every true value, exceeds the whole range of the
    true values. Under a heavy-tailed prior a right fit may do that too, so it must also be ten
    times the largest error or sd of the fits that do not, and ten times the lower quartile of
    those of all fits, so that a method which is always far off has no runaways.
    """
    known = np.isfinite(truth) & ~np.isnan(mean)
    if not known.any():
        return known
    low, high = truth[known].min(), truth[known].max()
    with np.errstate(all="ignore"):
        reach = np.fmax(sd, np.maximum(mean - high, low - mean))
        size, is_beyond = np.fmax(sd, np.abs(mean - truth)), known & (reach > high - low)
        quartile = np.quantile(size[known], 0.25, method="lower")
        usual = size[known & ~is_beyond].max(initial=quartile)
        return np.asarray(is_beyond & (reach > 10 * usual))


def divergence_bound(log_ratios: Floats) -> float:
    """Bound an approximation's Rényi 2-divergence by twice the gap between its CUBO and its ELBO.

    This follows Huggins, Kasprzak, Campbell and Broderick (2020). Constants in the ratios cancel.
    """
    centred = log_ratios - log_ratios.mean()
    return max(float(special.logsumexp(2 * centred) - np.log(len(centred))), 0)


def error_bounds(draws: Floats, divergence: float) -> tuple[Floats, Floats]:
    """Bound the error of each mean and each sd, in the quantities' own units.

    They are the same paper's bounds on the 1- and 2-Wasserstein distances, which need no reference.
    A margin's divergence is at most the whole's, so they hold for each quantity alone.
    """
    centred = draws - draws.mean(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        first, second = (
            2 * ((centred**power).mean(axis=0) * np.expm1(divergence)) ** (1 / power)
            for power in (2, 4)
        )
    return np.minimum(first, second), second
