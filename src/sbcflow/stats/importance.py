"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), by ArviZ."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from sbcflow.variables import Floats


class Weights(NamedTuple):
    weights: Floats
    """Smoothed, and summing to 1; all zero if no draw has a usable density."""
    k_hat: float
    """Infinite if the weights are too extreme to fit, and −infinity if their tail is flat."""
    importance_ess: float


def smooth(log_ratios: Floats) -> Weights:
    """Weights from the log of the target's density over the proposal's, at the proposal's draws."""
    usable = np.isfinite(log_ratios)
    if not usable.any() or np.isposinf(log_ratios).any():
        return Weights(np.zeros(len(log_ratios)), np.inf, 0.0)
    log_weights = np.where(usable, log_ratios - log_ratios[usable].max(), -np.inf)
    k_hat = np.nan
    # A tail that differs only by rounding has no shape to estimate.
    tail = np.sort(log_weights)[-int(min(len(usable) / 5, 3 * np.sqrt(len(usable)))) :]
    if tail[0] > -1e-9:
        k_hat = -np.inf
    elif usable.sum() > len(tail) >= 5:
        with np.errstate(all="ignore"):
            smoothed, k_hat = array_stats.psislw(-log_weights)  # it negates its input
        if np.isfinite(k_hat) and not np.isnan(smoothed).any():
            log_weights = smoothed
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    # NaN would slip past any comparison with the limit.
    return Weights(
        weights, np.inf if np.isnan(k_hat) else float(k_hat), 1 / float(weights @ weights)
    )
