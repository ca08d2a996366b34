"""Estimate the integral of a density, from its ratios to a proposal that integrates to 1."""

from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats

_MOST_ITERATIONS, _TOLERANCE = 1000, 1e-9


class Integral(NamedTuple):
    log_value: float
    sd: float | None = None
    """The Monte Carlo standard error of `log_value`, if it has one."""


def by_importance(log_ratios: Floats) -> Integral:
    """Average the ratios of the density to the proposal, at independent draws from the proposal."""
    log_mean = float(np.logaddexp.reduce(log_ratios) - np.log(len(log_ratios)))
    return Integral(log_mean, float(np.exp(log_ratios - log_mean).std() / len(log_ratios) ** 0.5))


def _effective_draws(values: Floats) -> float:
    """Count how many independent values these chains × draws are worth, for their mean."""
    from sbcflow.stats import chains  # it needs SciPy, which planning a study must not wait for

    if not chains.varies(values[..., None]).item():
        return values.size
    return float(np.nan_to_num(chains.mixing(values[..., None]).relative_mcse.item() ** -2, nan=1))


def by_bridge(at_posterior: Floats, at_proposal: Floats) -> Integral:
    """Iterate the optimal bridge of Meng and Wong (1996). It gives NaN if that does not settle.

    The log ratios are at chains × draws from the posterior, and at independent draws from the
    proposal. The estimate is a ratio of two means, so its relative variance is the sum of theirs.
    """
    effective = min(_effective_draws(at_posterior), at_posterior.size)
    log_balance = np.log(effective / len(at_proposal))
    estimate = float(np.median(at_posterior))
    for _ in range(_MOST_ITERATIONS):
        above = np.exp(-np.logaddexp(0, estimate - at_proposal - log_balance))
        below = np.exp(-np.logaddexp(0, at_posterior - estimate + log_balance))
        step = np.log(above.mean() / below.mean()) - log_balance
        if not np.isfinite(estimate := estimate + step):
            break
        if abs(step) < _TOLERANCE * max(abs(estimate), 1):
            variance = above.var() / above.mean() ** 2 / len(above)
            variance += below.var() / below.mean() ** 2 / _effective_draws(below)
            return Integral(float(estimate), float(np.sqrt(variance)))
    return Integral(np.nan)
