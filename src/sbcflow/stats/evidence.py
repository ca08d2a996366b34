"""Estimate the integral of a density, from its ratios to a proposal that integrates to 1."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sbcflow.core.variables import Floats
from sbcflow.stats import chains

_MOST_ITERATIONS, _TOLERANCE = 1000, 1e-9


class Integral(NamedTuple):
    log_value: float
    sd: float | None = None
    """The Monte Carlo standard error of `log_value`, if it has one."""


def by_importance(log_ratios: Floats) -> Integral:
    """Average the ratios of the density to the proposal, at independent draws from the proposal."""
    log_mean = float(special.logsumexp(log_ratios) - np.log(len(log_ratios)))
    return Integral(log_mean, float(np.exp(log_ratios - log_mean).std() / len(log_ratios) ** 0.5))


def _effective_draws(values: Floats) -> float:
    """Count how many independent values these chains × draws are worth, for their mean."""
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
        above = special.expit(at_proposal - estimate + log_balance)
        below = special.expit(estimate - at_posterior - log_balance)
        step = np.log(above.mean() / below.mean()) - log_balance
        if not np.isfinite(estimate := estimate + step):
            break
        if abs(step) < _TOLERANCE * max(abs(estimate), 1):
            variance = above.var() / above.mean() ** 2 / len(above)
            variance += below.var() / below.mean() ** 2 / _effective_draws(below)
            return Integral(float(estimate), float(np.sqrt(variance)))
    return Integral(np.nan)
