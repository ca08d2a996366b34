"""Turn what a library's algorithm has found into draws on the unconstrained scale."""

import math

import numpy as np

from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws

NO_MODE = "The Hessian at the optimiser's result is not negative definite."
_FURTHEST_FROM_THE_MODE = 0.1  # in the approximation's own sds


def normal_draws(mean: Floats, factor: Floats, count: int, rng: np.random.Generator) -> Draws:
    """Draw points, with their density, from the normal with these sds or this Cholesky factor."""
    noise = rng.standard_normal((count, len(mean)))
    log_scale = np.log(np.abs(np.diag(factor) if factor.ndim > 1 else factor)).sum()
    log_q = -((noise**2).sum(axis=1) + len(mean) * math.log(2 * math.pi)) / 2 - log_scale
    return Draws((), mean + (noise @ factor.T if factor.ndim > 1 else noise * factor), log_q=log_q)


def nuts_draws(points: Floats, statistics: Floats, gradients: float) -> Draws:
    """Describe NUTS's chains. The last axis of `statistics` has the four of `Draws.sampler`."""
    names = ("lp", "diverging", "energy", "reached_max_treedepth")
    sampler = dict(zip(names, np.moveaxis(statistics, -1, 0), strict=True))
    return Draws((), points, sampler=sampler, diagnostics={"gradients": gradients})


def laplace_draws(
    mode: Floats, factor: Floats, slope: Floats, count: int, rng: np.random.Generator
) -> Draws:
    """Draw around a mode, if it is one. The libraries draw wherever their optimiser has stopped."""
    if not (np.isfinite(factor).all() and np.diag(factor).all()):
        raise FitFailed(NO_MODE)
    # This is the length of the step that Newton's method would still take.
    if not np.linalg.norm(slope @ factor) < _FURTHEST_FROM_THE_MODE:
        raise FitFailed("The optimiser did not converge.")
    return normal_draws(mode, factor, count, rng)
