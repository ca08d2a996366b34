"""One chain of Hamiltonian Monte Carlo with a diagonal metric, and the tuning of its step size."""

import math
from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats
from sbcflow.models.density import Density

DIVERGENCE = 1000.0  # Stan's limit on the error in energy


class Transition(NamedTuple):
    acceptance: float
    diverged: bool
    energy: float
    steps_to_u_turn: int


class Chain:
    def __init__(self, density: Density, start: Floats, rng: np.random.Generator) -> None:
        self._gradient, self._rng = density.gradient, rng
        self.scales = np.ones(len(start))
        """The square root of the inverse metric. Momenta are standard normal."""
        self.point = start
        self.value, slope = density.gradient(start)
        self.slope = slope.copy()

    def estimate_scales(self, visited: list[tuple[Floats, Floats]], *, by_slopes: bool) -> None:
        """Take the metric from some points with their slopes, wherever the chain has moved.

        `by_slopes` is right for independent normals however little it has moved, as in Seyboldt's
        nutpie. Otherwise the metric is the points' variance, as in Stan.
        """
        spread, slope_spread = np.std(visited, axis=0)
        scales = np.sqrt(spread / slope_spread) if by_slopes else spread
        has_moved = len({point.tobytes() for point, _ in visited}) > 2
        usable = has_moved & np.isfinite(scales) & (scales > 0)
        self.scales = np.where(usable, scales, self.scales)

    def move(self, step_size: float, steps: int, explore_up_to: int = 0) -> Transition:
        """Propose the end of `steps` leapfrog steps, and accept it or stay.

        With `explore_up_to`, the path goes on until it turns back, to measure how long that takes.
        The proposal never depends on that, or the chain would not be reversible.
        """
        momentum = self._rng.standard_normal(len(self.point))
        start, stride = self.point, step_size * self.scales
        energy = momentum.dot(momentum) / 2 - self.value
        # The half steps of momentum between leapfrog steps are taken together.
        point, kick = start, stride * self.slope
        momentum += kick / 2
        proposal, error, turn, last_value = None, math.inf, 0, -math.inf
        for step in range(1, max(steps, explore_up_to) + 1):
            point = point + stride * momentum
            value, slope = self._gradient(point)
            if value == -math.inf:
                if not proposal:
                    # No step is small enough to avoid a wall, so tuning goes by the path up to it.
                    final = momentum - kick / 2
                    error = final.dot(final) / 2 - last_value - energy
                break
            kick, last_value = stride * slope, value
            if step == steps or (explore_up_to and not turn):
                final = momentum + kick / 2
                if step == steps:
                    proposal = (point, value, slope.copy())
                    error = final.dot(final) / 2 - value - energy
                if explore_up_to and not turn and not ((point - start) / stride).dot(final) >= 0:
                    turn = step
                if turn and step >= steps:
                    break
            momentum += kick

        acceptance = math.exp(min(-error, 0)) if error < DIVERGENCE else 0.0
        if proposal and self._rng.random() < acceptance:
            self.point, self.value, self.slope = proposal
            energy += error
        return Transition(acceptance, not (proposal and error < DIVERGENCE), energy, turn or step)


class StepSize:
    """This tunes the step size by dual averaging (Hoffman and Gelman 2014), as Stan does."""

    def __init__(self, chain: Chain, first: float, acceptance: float) -> None:
        grows = chain.move(first, 1).acceptance > acceptance
        for _ in range(100):
            first *= 2 if grows else 0.5
            if (chain.move(first, 1).acceptance > acceptance) != grows:
                break
        self.current = self.averaged = first
        self._aim, self._centre = acceptance, math.log(10 * first)
        self._count, self._shortfall = 0, 0.0

    def learn(self, acceptance: float) -> None:
        self._count += 1
        self._shortfall += (self._aim - acceptance - self._shortfall) / (self._count + 10)
        log_size = self._centre - self._shortfall * math.sqrt(self._count) / 0.05
        self.current = math.exp(min(max(log_size, -200), 200))
        self.averaged *= (self.current / self.averaged) ** (self._count**-0.75)
