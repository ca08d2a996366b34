"""A rough normal fit, from which a method learns where the posterior lies and on what scales.

It maximises the ELBO over a fixed set of draws by variational Newton steps (Khan and Rue 2023).
Those do not depend on the scales, and unlike a mode the result exists for a funnel.
"""

from typing import NamedTuple

import numpy as np

from sbcflow.algorithms.shared.unconstrained import Target
from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats

_ITERATIONS, _HALVINGS = 300, 30
_FIRST_SCALE = 0.1  # small, so that a search stays with the mode that it starts near
_MOST_GROWTH, _MOST_SHRINKAGE = 3.0, 1e3  # of a scale in one iteration
_LEAST_GAIN = 0.005
_NEGLIGIBLE = 15.0  # a mode whose ELBO is this far below the best has no weight to speak of


class Normal(NamedTuple):
    mean: Floats
    factor: Floats
    """The covariance is `factor @ factor.T`."""

    def place(self, standard: Floats) -> Floats:
        """Turn draws from a standard normal into draws from this one."""
        return self.mean + standard @ self.factor.T

    def log_density(self, standard: Floats) -> Floats:
        """Give the log density at the points that `place` makes of these draws."""
        log_volume = np.linalg.slogdet(self.factor)[1] + len(self.mean) * np.log(2 * np.pi) / 2
        return -(standard**2).sum(axis=1) / 2 - log_volume


def _triangular(factor: Floats) -> Floats:
    """Find the Cholesky factor of `factor @ factor.T`, without squaring its condition number."""
    lower = np.linalg.qr(factor.T, mode="r").T
    return lower * np.sign(np.diag(lower))


def _standard_draws(size: int, rng: np.random.Generator) -> Floats:
    """Make draws whose mean and covariance are exactly those of a standard normal."""
    half = np.linalg.qr(rng.normal(size=(size + 4, size)))[0] * np.sqrt(size + 4)
    return np.vstack([half, -half])


def _climb(target: Target, start: Floats, draws: Floats) -> tuple[float, Normal]:
    """Fit a normal from one start, and give its ELBO too."""

    def assess(normal: Normal) -> tuple[float, Floats]:
        values, slopes = target.density.gradients_at(normal.place(draws))
        return values.mean() + np.linalg.slogdet(normal.factor)[1], slopes @ normal.factor

    for halvings in range(_HALVINGS):
        normal = Normal(start, np.eye(len(start)) * _FIRST_SCALE / 2**halvings)
        elbo, slopes = assess(normal)
        if np.isfinite(elbo):
            break
    for _ in range(_ITERATIONS):
        precision = -slopes.T @ draws / len(draws)  # by Stein's lemma
        if not np.isfinite(elbo + precision.sum()):
            break
        curvature, axes = np.linalg.eigh(precision / 2 + precision.T / 2)
        step = axes @ (slopes.mean(axis=0) @ axes / np.maximum(abs(curvature), _MOST_GROWTH**-2))
        stretch = np.clip(curvature, _MOST_GROWTH**-2, _MOST_SHRINKAGE**2) ** -0.5
        for share in 0.5 ** np.arange(_HALVINGS):
            factor = normal.factor @ (axes * stretch**share) @ axes.T
            trial = Normal(normal.place(share * step), factor)
            new_elbo, new_slopes = assess(trial)
            if new_elbo > elbo - 1e-12 * abs(elbo):
                break
        else:
            break
        gain, normal, elbo, slopes = new_elbo - elbo, trial, new_elbo, new_slopes
        if gain < _LEAST_GAIN:
            break
    return elbo, normal


def locate(target: Target, starts: int = 1) -> Normal:
    """Fit a rough normal. With several starts, it has the moments of their fits' even mixture."""
    draws = _standard_draws(target.density.size, target.rng)
    fits = [_climb(target, start, draws) for start in target.starts(starts)]
    best = max(elbo for elbo, _ in fits)
    if not np.isfinite(best):
        raise FitFailed("The log density is not finite around any starting point.")
    kept = [normal for elbo, normal in fits if elbo >= best - _NEGLIGIBLE]
    means = np.array([normal.mean for normal in kept])
    parts = [(means - means.mean(axis=0)).T, *(normal.factor for normal in kept)]
    factor = _triangular(np.hstack(parts) / np.sqrt(len(kept)))
    if not np.abs(factor).max() < 1e100:
        raise FitFailed("The posterior has no finite scale. It may be improper.")
    return Normal(means.mean(axis=0), factor)
