"""Stein variational gradient descent (Liu and Wang 2016)."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from sbcflow.algorithms.shared.ascent import ascend
from sbcflow.algorithms.shared.normal import locate
from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import SettingsWithInits
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws


class SvgdSettings(SettingsWithInits):
    draws: int | None = Field(default=None, ge=2, le=10_000)
    """Particles: by default 100, or `rank_draws` if that is more. The cost goes as its square."""
    iter: PositiveInt = 300
    """Iterations of Adam."""
    learning_rate: PositiveFloat = 0.1
    """Adam's first step, in posterior sds."""
    bandwidth: PositiveFloat = 1.0
    """The kernel is exp(−d²/h), and h is this times the particles' median squared distance."""
    starts: PositiveInt = 8
    """Searches for the region over which the particles are first spread."""

    def default_draws(self) -> int:
        return 100


def find(target: Target, settings: SvgdSettings) -> Draws:
    rough, count = locate(target, settings.starts), target.draws
    pairs = np.triu_indices(count, 1)

    def direction(particles: Floats) -> Floats:
        values, slopes = target.density.gradients_at(rough.place(particles))
        slopes = slopes @ rough.factor
        refused = np.isinf(values)  # these are pulled inwards, to where the model has a density
        slopes[refused] = -particles[refused]
        squares = (particles**2).sum(axis=1)
        distances = squares + squares[:, None] - 2 * particles @ particles.T
        # The paper divides this by log(count), with which the variance collapses in few dimensions.
        width = settings.bandwidth * np.median(distances[pairs])
        kernel = np.exp(-distances / width)
        repulsion = kernel.sum(axis=1)[:, None] * particles - kernel @ particles
        return (kernel @ slopes + 2 / width * repulsion) / count

    start = target.rng.normal(size=(count, target.density.size))
    return Draws((), rough.place(ascend(direction, start, settings.iter, settings.learning_rate)))


METHOD = on_density(SvgdSettings, find, version=1, cost=15)
