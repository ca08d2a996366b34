"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

It follows the R package loo. ArviZ's is not used, here or for LOO, since it rounds the length of
the tail down where loo rounds it up: with 1,000 or 4,000 draws, a Pareto k then moves by up to
about 0.04. Importing it would also cost each job as much as a hundred small fits.
"""

import math
from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats

_SHORTEST_TAIL = 5


class Weights(NamedTuple):
    weights: Floats
    """They are smoothed and sum to 1, or are all zero if no draw has a usable density."""
    k_hat: float
    """It is infinite if the weights are too extreme to fit, and −infinity if their tail is flat."""
    importance_ess: float


def _fit_pareto(excess: Floats) -> tuple[float, float]:
    """Fit a generalised Pareto's shape and scale to sorted values (Zhang and Stephens 2009)."""
    count, quartile = len(excess), excess[int(len(excess) / 4 - 0.5)]
    if quartile <= excess[0]:
        return np.nan, np.nan
    points = 30 + int(count**0.5)
    grid = (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile) + 1 / excess[-1]
    shapes = np.log1p(-grid[:, None] * excess).sum(axis=1) / count
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max())
    mean = grid @ weights / weights.sum()
    shape = np.log1p(-mean * excess).sum() / count
    # The paper's prior: ten values' worth of a shape of 0.5.
    return (count * shape + 5) / (count + 10), -shape / mean


def _smoothed_tail(cutoff: float, tail: Floats) -> tuple[Floats, float]:
    """Replace the largest log weights, which are sorted and end in 0, by a Pareto's quantiles."""
    k_hat, scale = _fit_pareto(np.exp(tail) - np.exp(cutoff))
    depth = -np.log1p(-np.arange(0.5, len(tail)) / len(tail))
    excess = scale * (np.expm1(k_hat * depth) / k_hat if k_hat else depth)
    return np.minimum(np.log(np.exp(cutoff) + excess), 0), k_hat


def smooth(log_ratios: Floats) -> Weights:
    """Weight a proposal's draws, given the log of the target's density over the proposal's."""
    usable = np.isfinite(log_ratios)
    if not usable.any() or np.isposinf(log_ratios).any():
        return Weights(np.zeros(len(log_ratios)), np.inf, 0.0)
    log_weights = np.where(usable, log_ratios - log_ratios[usable].max(), -np.inf)
    k_hat = np.nan
    size = math.ceil(min(0.2 * len(usable), 3 * math.sqrt(len(usable))))
    order = np.argsort(log_weights)
    tail = log_weights[order[-size:]]
    # A tail that differs only by rounding has no shape to estimate.
    if size >= _SHORTEST_TAIL and tail[0] > -1e-9:
        k_hat = -np.inf
    elif usable.sum() > size >= _SHORTEST_TAIL:
        with np.errstate(all="ignore"):
            smoothed, k_hat = _smoothed_tail(log_weights[order[-size - 1]], tail)
        if np.isfinite(k_hat) and not np.isnan(smoothed).any():
            log_weights[order[-size:]] = smoothed
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    # NaN would slip past any comparison with the limit.
    ess = 1 / float(weights @ weights)
    return Weights(weights, np.inf if np.isnan(k_hat) else float(k_hat), ess)
