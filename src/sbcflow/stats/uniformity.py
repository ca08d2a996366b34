"""An exact test of uniform ranks, and its simultaneous band (Säilynoja, Bürkner and Vehtari 2022).

Of S uniform ranks, the number below i is Binomial(S, i/K). The statistic gamma is twice the
smallest one-sided tail probability of these counts. It is not a p-value.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats

type Counts = NDArray[np.int64]

# Doubles lose their precision below this, so smaller p-values are reported as this one.
SMALLEST_P = 1e-280


def binomial_cdf(count: Counts, trials: int, chance: Floats) -> Floats:
    inside = np.clip(count, 0, trials - 1)
    cdf = special.betainc(trials - inside, inside + 1, 1 - chance)
    return np.where(count >= trials, 1.0, np.where(count < 0, 0.0, cdf))


def gamma(counts: Counts) -> float:
    """Compute the test's statistic from how often each rank occurs."""
    total, chance = int(counts.sum()), np.arange(1, len(counts)) / len(counts)
    # Too many ranks below i are too few above it: one formula serves both tails.
    tails = [binomial_cdf(np.cumsum(c)[:-1], total, chance) for c in (counts, counts[::-1])]
    return 2 * float(np.min(tails))


def _limits(level: float, total: int, possible: int) -> tuple[Counts, Counts]:
    """For i from 1 to K − 1, the least and greatest counts below i with gamma above `level`."""
    chance = np.arange(1, possible) / possible
    outside, inside = np.full(possible - 1, -1), np.full(possible - 1, total)
    while (inside - outside > 1).any():
        middle = (outside + inside) // 2
        is_inside = 2 * binomial_cdf(middle, total, chance) > level
        outside, inside = np.where(is_inside, outside, middle), np.where(is_inside, middle, inside)
    return inside, total - inside[::-1]


def chance_of_leaving(
    limits: tuple[Counts, Counts], total: int, chances: Floats, scale: float = 1.0
) -> float:
    """The chance that ranks with these `chances` break the limits on the counts below each i.

    The counts of each rank are independent Poissons given their total, so the paths that are
    still within the limits advance by one convolution for each rank. Adding up the mass that
    leaves, where one could take the rest from 1, keeps a chance as tiny as `scale` exact.
    """
    every = np.arange(total + 1)
    log_factorial = special.gammaln(every + 1)
    rates = total * np.maximum(chances, 1e-300)

    def log_poisson(count: Counts, mean: float) -> Floats:
        return count * np.log(mean) - mean - log_factorial[count]

    @cache
    def step(rate: float) -> tuple[int, Floats]:
        log_step = log_poisson(every, rate)
        kept = np.flatnonzero(log_step > np.log(scale) - 45)
        return int(kept[0]), np.exp(log_step[kept])

    log_norm, rests = log_poisson(every[-1:], total), np.cumsum(rates[::-1])[-2::-1]
    left, start, within = 0.0, 0, np.ones(1)
    for lower, upper, rate, rest in zip(*limits, rates, rests, strict=False):
        least, kernel = step(rate)
        start += least
        if start > total:
            return 1.0
        within = np.convolve(within, kernel)[: total + 1 - start]
        counts = start + np.arange(len(within))
        leaves = (counts < lower) | (counts > upper)
        left += float(within[leaves] @ np.exp(log_poisson(total - counts[leaves], rest) - log_norm))
        start, within = max(start, lower), within[~leaves]
        if not len(within):
            return 1.0
    return min(left, 1.0)


@lru_cache(maxsize=100_000)
def size(level: float, total: int, possible: int) -> float:
    """The chance that uniform ranks give a gamma of `level` or less."""
    if level >= 1:
        return 1.0
    limits = _limits(level, total, possible)
    return chance_of_leaving(limits, total, np.full(possible, 1 / possible), level)


def p_value(counts: Counts) -> float:
    """The chance that uniform ranks would give a gamma as small as that of these counts."""
    statistic = gamma(counts)
    if statistic < SMALLEST_P / len(counts):
        return SMALLEST_P
    return max(size(statistic, int(counts.sum()), len(counts)), SMALLEST_P)


@lru_cache(maxsize=1024)
def pointwise_level(alpha: float, total: int, possible: int) -> float:
    """The largest gamma whose p-value is below `alpha`."""
    low, high = alpha / possible, 1.0  # the first by Bonferroni's inequality
    while high / low > 1 + 1e-7:
        middle = float(np.sqrt(low * high))
        if size(middle, total, possible) < alpha:
            low = middle
        else:
            high = middle
    return low


def band(alpha: float, total: int, possible: int) -> tuple[Counts, Counts]:
    """Limits on the counts below each i, which ranks break exactly when `p_value` < `alpha`."""
    return _limits(pointwise_level(alpha, total, possible), total, possible)


def holm(p_values: Floats) -> Floats:
    """Adjust p-values for their number, by Holm's (1979) step-down method."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
