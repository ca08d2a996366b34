"""A normal approximation that minimises Rényi's α-divergence (Li and Turner 2016).

The gradient is the doubly reparameterised one of Daudel, Benton, Shi and Doucet (2023).
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from sbcflow.algorithms.shared.ascent import ascend
from sbcflow.algorithms.shared.integrals import by_own_ratios
from sbcflow.algorithms.shared.normal import Normal, locate
from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import ApproximationSettings
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws


class RenyiSettings(ApproximationSettings):
    alpha: float = Field(default=0.5, ge=0)
    """The order of the divergence. 1 gives ADVI's objective, and less a wider approximation."""
    family: Literal["meanfield", "fullrank"] = "meanfield"
    """Independent normals, or one multivariate normal."""
    iter: PositiveInt = 300
    """Iterations of Adam."""
    grad_samples: int = Field(default=32, ge=2)
    """Draws for each estimate of the gradient. With few, every `alpha` acts more like 1."""
    learning_rate: PositiveFloat = 0.05
    """Adam's first step, in posterior sds."""


def find(target: Target, settings: RenyiSettings) -> Draws:
    rough, size, alpha = locate(target), target.density.size, settings.alpha
    base, below = rough.factor, np.tri(size, k=-1)
    if settings.family == "meanfield":
        base, below = np.diag(1 / np.linalg.norm(np.linalg.inv(base), axis=0)), 0 * below

    def unpack(parameters: Floats) -> tuple[Normal, Floats]:
        """Read a row for the mean and a triangle for the scales, both relative to the rough fit."""
        shape = parameters[1:] * below + np.diag(np.exp(np.diag(parameters[1:])))
        return Normal(rough.place(parameters[0]), base @ shape), shape

    def gradient(parameters: Floats) -> Floats:
        normal, shape = unpack(parameters)
        standard = target.rng.normal(size=(settings.grad_samples, size))
        values, slopes = target.density.gradients_at(normal.place(standard))
        usable = np.isfinite(values)
        tilted = np.where(usable, (1 - alpha) * (values + (standard**2).sum(axis=1) / 2), -np.inf)
        weights = np.exp(tilted - tilted.max())
        weights /= weights.sum()
        pull = slopes + standard @ np.linalg.inv(normal.factor)  # the gradient of log p − log q
        pull *= (alpha * weights + (1 - alpha) * weights**2)[:, None]
        by_shape = (pull @ base).T @ standard
        by_scales = by_shape * below + np.diag(np.diag(by_shape) * np.diag(shape))
        return np.vstack([pull.sum(axis=0) @ rough.factor, by_scales])

    start = np.zeros((size + 1, size))
    normal = unpack(ascend(gradient, start, settings.iter, settings.learning_rate))[0]
    standard = target.rng.normal(size=(target.draws, size))
    return Draws((), normal.place(standard), log_q=normal.log_density(standard))


METHOD = on_density(RenyiSettings, find, version=2, integrate=by_own_ratios, cost=8)
