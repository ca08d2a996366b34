"""The model check's reversible chain, by Hamiltonian Monte Carlo on a model's density.

It needs only the gradient, so no library's sampler has to be compiled for it.
"""

from typing import Any, NamedTuple

import numpy as np

from sbcflow.core.variables import Floats
from sbcflow.models.density import Density
from sbcflow.models.hamiltonian import Chain, StepSize

_WINDOWS = (12, 12, 12)  # iterations of warm-up, after each of which the metric is estimated
_LAST_WINDOW = 8
_ACCEPTANCE, _MOST_STEPS = 0.8, 32


class Tuning(NamedTuple):
    scales: Floats
    step_size: float
    lengths: list[int]
    """The numbers of leapfrog steps to choose from."""


def tuned(density: Density, inits: Any, rng: np.random.Generator) -> Tuning:
    """Find the settings of a chain that no longer adapts. They depend on the data alone."""
    chain, step_size, lengths = Chain(density, density.start(rng, inits), rng), 1.0, [1]
    for window, iterations in enumerate((*_WINDOWS, _LAST_WINDOW)):
        tuner, visited = StepSize(chain, step_size, _ACCEPTANCE), []
        for _ in range(iterations):
            moved = chain.move(tuner.current, lengths[-1], _MOST_STEPS)
            tuner.learn(moved.acceptance)
            lengths.append(moved.steps_to_u_turn)
            visited.append((chain.point, chain.slope))
        step_size = tuner.averaged
        if window < len(_WINDOWS):
            chain.estimate_scales(visited, by_slopes=True)
    return Tuning(chain.scales, step_size, lengths[-_LAST_WINDOW:])


def through(
    density: Density,
    point: Floats,
    tuning: Tuning,
    steps: tuple[int, int],
    rng: np.random.Generator,
) -> Floats:
    """A reversible chain looks the same backwards, so its first arm is run forwards and turned."""

    def arm(count: int) -> list[Floats]:
        chain, points = Chain(density, point, rng), []
        chain.scales = tuning.scales
        for _ in range(count):
            # Smaller steps now and then free a chain whose truth lies where the tuning never went.
            chain.move(tuning.step_size * rng.uniform(0.2, 1.2), int(rng.choice(tuning.lengths)))
            points.append(chain.point)
        return points

    return np.array([*arm(steps[0])[::-1], point, *arm(steps[1])])
