"""Predictive scores: PSIS-LOO (Vehtari, Gelman and Gabry 2017), and tail probabilities."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sbcflow.core.limits import MOST_K_HAT
from sbcflow.core.variables import Floats
from sbcflow.stats.importance import smooth

_AT_ONCE = 32  # the draws of so many observations stay in the processor's cache


class Loo(NamedTuple):
    """The results of PSIS-LOO. Each field has one value for each observation."""

    elpd: Floats
    pareto_k: Floats
    penalty: Floats
    """The cost of leaving each out. These add up to the effective number of parameters."""


def log_mean_density(log_lik: Floats, weights: Floats | None = None) -> Floats:
    """Average each observation's density over draws × observations, and give the log of that."""
    weights = np.array(1 / len(log_lik)) if weights is None else weights
    with np.errstate(all="ignore"):
        return np.asarray(special.logsumexp(log_lik, axis=0, b=weights))


def loo(log_lik: Floats, log_ratios: Floats | None = None) -> Loo:
    """Estimate each observation's leave-one-out log density, from draws × observations.

    For an approximation's draws, `log_ratios` is the log of the posterior's density over its own,
    which corrects the estimate (Magnusson, Andersen, Jonasson and Vehtari 2019).
    """
    correction = 0 if log_ratios is None else log_ratios
    whole = None if log_ratios is None else smooth(log_ratios).weights[:, None]
    parts = []
    for start in range(0, log_lik.shape[1], _AT_ONCE):
        block = np.asfortranarray(log_lik[:, start : start + _AT_ONCE])
        with np.errstate(invalid="ignore"):
            weights, pareto_k, _ = zip(*(smooth(correction - row) for row in block.T), strict=True)
            elpd = log_mean_density(block, np.transpose(weights))
            parts.append((elpd, pareto_k, log_mean_density(block, whole) - elpd))
    return Loo(*np.concatenate(parts, axis=1))


def pareto_k_limit(draws: int) -> float:
    """The highest reliable Pareto k: 0.7, or less for under 2,200 draws (Vehtari et al. 2024)."""
    return min(1 - 1 / np.log10(draws), MOST_K_HAT)


def total(pointwise: Floats) -> tuple[float, float]:
    """Sum a score over the observations, and give the sum's standard error too."""
    with np.errstate(invalid="ignore"):
        variance = pointwise.var(ddof=1) if len(pointwise) > 1 else np.nan
        return float(pointwise.sum()), float(np.sqrt(len(pointwise) * variance))


def tail_probability(replicated: Floats, observed: float) -> float:
    """The share of replicates above the observed value. Ties count half, as counts often tie."""
    known = replicated[~np.isnan(replicated)]
    if not len(known) or np.isnan(observed):
        return np.nan
    tied = np.isclose(known, observed, rtol=1e-12, atol=0)
    return float(np.mean(np.where(tied, 0.5, known > observed)))
