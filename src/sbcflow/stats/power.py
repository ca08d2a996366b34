"""The size of error that a study which passed could have missed."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbcflow.stats.uniformity import band, chance_of_leaving

POWER = 0.8
_LARGEST = 10_000


class Detectable(NamedTuple):
    """Errors in one normal quantity that are caught four times in five; infinite if none is."""

    bias: float
    """The error of the mean, in posterior standard deviations."""
    narrow: float
    """The factor by which the standard deviation is too small."""
    wide: float
    """The factor by which it is too large."""


@lru_cache(maxsize=128)
def detectable(alpha: float, total: int, possible: int) -> Detectable:
    """Find the smallest errors that `total` ranks would show, of `possible` values each.

    This uses the test's exact power at level `alpha`, from up to 200 points of its band.
    """
    # Beyond some size, the error that can be caught falls as one over the root of the size.
    shrink, total = np.sqrt(min(_LARGEST / total, 1)), min(total, _LARGEST)
    i = np.arange(1, possible)[:: possible // 200 + 1]
    lower, upper = (limit[i - 1] for limit in band(alpha, total, possible))
    # The rank is below i when the truth is below the i-th smallest draw, a Beta on (0, 1).
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    ith_share = special.betaincinv(i[:, None], possible - i[:, None], special.ndtr(nodes))
    ith_draw = special.ndtri(ith_share)

    def power(bias: float, scale: float) -> float:
        below = special.ndtr(bias + scale * ith_draw) @ weights / weights.sum()
        return chance_of_leaving((lower, upper), total, np.diff([0, *below, 1]))

    def smallest(power_at: Callable[[float], float]) -> float:
        low, high = 0.005, 5.0
        while high / low > 1.02:
            middle = np.sqrt(low * high)
            low, high = (middle, high) if power_at(middle) < POWER else (low, middle)
        return float(high * shrink) if high < 5 else np.inf

    return Detectable(
        smallest(lambda size: power(size, 1)),
        float(np.exp(smallest(lambda size: power(0, np.exp(-size))))),
        float(np.exp(smallest(lambda size: power(0, np.exp(size))))),
    )
