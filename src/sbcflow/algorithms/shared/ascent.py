"""Gradient ascent by Adam (Kingma and Ba 2015), for parameters that are of unit scale."""

from collections.abc import Callable

import numpy as np

from sbcflow.core.variables import Floats

_MOMENTUM, _MEMORY = 0.9, 0.99
_OUTLIER = 10.0  # times the typical length of a gradient


def ascend(
    gradient: Callable[[Floats], Floats], start: Floats, iterations: int, rate: float
) -> Floats:
    """Follow a noisy gradient from `start`, and give the last iterate.

    The rate falls to zero along a cosine, which averages the noise out of that iterate.
    """
    point, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    typical = np.inf
    for step in range(1, iterations + 1):
        slope = gradient(point)
        length = float(np.linalg.norm(slope))
        if not np.isfinite(length):
            continue
        # One draw from far out in a tail would otherwise stall the search for many iterations.
        if length > _OUTLIER * typical > 0:
            slope = slope * (_OUTLIER * typical / length)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope * slope - square)
        spread = np.sqrt(square / (1 - _MEMORY**step))
        typical = float(np.linalg.norm(spread))
        size = rate * np.cos(np.pi / 2 * (step - 1) / iterations) ** 2 / (1 - _MOMENTUM**step)
        point += size * mean / (spread + 1e-8)
    return point
