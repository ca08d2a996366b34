"""The size of error that a study which passed could have missed."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbcflow.stats.uniformity import band, binomial_cdf

POWER = 0.8


class Detectable(NamedTuple):
    """Errors in one normal quantity that are caught at least four times in five, or infinity."""

    bias: float
    """In posterior standard deviations."""
    narrow: float
    """The factor by which the standard deviation is too small."""
    wide: float
    """The factor by which it is too large."""


@lru_cache(maxsize=128)
def detectable(alpha: float, total: int, possible: int) -> Detectable:
    """From the best single point of the band, which understates the whole band's power."""
    lower, upper = band(alpha, total, possible)
    # The rank is below i when the truth is below the i-th smallest draw, a Beta on (0, 1).
    i = np.arange(1, possible)[:: max(possible // 100, 1), None]
    ith_draw = special.ndtri(special.betaincinv(i, possible - i, (np.arange(100) + 0.5) / 100))
    lower, upper = lower[i[:, 0] - 1], upper[i[:, 0] - 1]

    def power(bias: float, scale: float) -> float:
        chance = special.ndtr(bias + scale * ith_draw).mean(axis=1)
        inside = binomial_cdf(upper, total, chance) - binomial_cdf(lower - 1, total, chance)
        return float(1 - inside.min())

    def smallest(power_at: Callable[[float], float]) -> float:
        low, high = 0.0, 5.0
        if power_at(high) < POWER:
            return np.inf
        while high - low > 1e-3:
            middle = (low + high) / 2
            low, high = (middle, high) if power_at(middle) < POWER else (low, middle)
        return high

    return Detectable(
        smallest(lambda size: power(size, 1)),
        float(np.exp(smallest(lambda size: power(0, np.exp(-size))))),
        float(np.exp(smallest(lambda size: power(0, np.exp(size))))),
    )
