"""The ways from a fit's draws to the integral of the model's density, which gives its evidence."""

from contextlib import suppress
from typing import Any

import numpy as np

from sbcflow.algorithms.shared.normal import Normal
from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.density import Density
from sbcflow.models.draws import Draws
from sbcflow.stats.evidence import Integral, by_importance

_NEWTON_STEPS, _HALVINGS, _LEAST_GAIN = 50, 30, 1e-8
_DIFFERENCE = 1e-4  # in sds of the draws


def as_diagnostics(integral: Integral) -> dict[str, Any]:
    """The fitter makes these into `log_evidence`, by adding the constants that are left out."""
    return {"log_integral": integral.log_value, "log_evidence_sd": integral.sd}


def points_of(density: Density, draws: Draws) -> Floats:
    """Take each draw back to the unconstrained scale. One that has rounded to a bound is NaN."""
    place = {name: column for column, name in enumerate(draws.names)}
    rows = np.ascontiguousarray(draws.rows[:, [place[name] for name in density.names()]])
    points = np.full((len(rows), density.size), np.nan)
    for number, row in enumerate(rows):
        with suppress(RuntimeError):
            points[number] = density.param_unconstrain(row)
    points[~np.isfinite(points).all(axis=1)] = np.nan
    return points


def normal_like(points: Floats) -> Normal:
    """Give the normal that has the mean and the covariance of those points that are not NaN."""
    points = points[~np.isnan(points).any(axis=1)]
    count, size = points.shape
    if count < 2 or not (sd := points.std(axis=0)).all() or not np.isfinite(sd).all():
        raise FitFailed("The draws have no spread to fit a normal to, so there is no evidence.")
    mean = points.mean(axis=0)
    standard = (points - mean) / sd
    # Correlations that are only noise would spoil the normal, so they must pass Akaike's criterion.
    with suppress(np.linalg.LinAlgError):
        factor = np.linalg.cholesky(standard.T @ standard / count)
        if count > 2 * size and -2 * count * np.log(np.diag(factor)).sum() > size * (size - 1):
            return Normal(mean, sd[:, None] * factor)
    return Normal(mean, np.diag(sd))


def log_ratios(density: Density, normal: Normal, standard: Floats) -> Floats:
    """Give the log of the model's density over the normal's, where that places these draws."""
    log_p = np.array([density.value(point) for point in normal.place(standard)])
    return log_p - normal.log_density(standard)


def by_own_ratios(_: Density, draws: Draws, __: Any, ___: np.random.Generator) -> Integral:
    """Importance sampling, for a method whose `log_q` integrates to 1."""
    assert draws.find_log_ratios is not None
    return by_importance(draws.find_log_ratios())


def by_normal(density: Density, draws: Draws, _: Any, rng: np.random.Generator) -> Integral:
    """Importance sampling from the normal with the draws' moments.

    A library's own ratios will not do, since they may lack the approximation's constant.
    """
    normal = normal_like(points_of(density, draws))
    return by_importance(log_ratios(density, normal, rng.normal(size=(draws.count, density.size))))


def _curvature(density: Density, point: Floats, factor: Floats) -> Floats:
    """Give the negative Hessian in the coordinates of `factor`, by differences of the gradient."""
    steps = _DIFFERENCE * factor.T
    above, below = (density.gradients_at(point + sign * steps)[1] for sign in (1, -1))
    halves = (below - above) @ factor / (4 * _DIFFERENCE)
    return halves + halves.T


def by_laplace(density: Density, draws: Draws, settings: Any, rng: np.random.Generator) -> Integral:
    """Laplace's formula on the unconstrained scale, or with `psis` importance sampling.

    The draws do not tell the mode exactly, so Newton's method finds it again from their mean.
    """
    if settings.psis:
        return by_normal(density, draws, settings, rng)
    point, factor = normal = normal_like(points_of(density, draws))
    log_volume = -normal.log_density(np.zeros((1, density.size))).item()
    for _ in range(_NEWTON_STEPS):
        value, slope = density.gradient(point)
        slope = slope @ factor
        curvatures, axes = np.linalg.eigh(_curvature(density, point, factor))
        step = axes @ (slope @ axes / np.abs(curvatures))
        if slope @ step < _LEAST_GAIN * max(abs(value), 1) and curvatures.min() > 0:
            return Integral(value + log_volume - float(np.log(curvatures).sum()) / 2)
        trials = (point + factor @ step / 2**halvings for halvings in range(_HALVINGS))
        point = next((trial for trial in trials if density.value(trial) > value), point)
    raise FitFailed("Laplace's formula found no mode at which the density curves downwards.")
