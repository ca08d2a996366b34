"""Rank true values among draws (Talts et al. 2018), with ties at random (Modrák et al. 2023)."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.variables import Floats, row_bytes

# 64 units in the last place: rounding error, and still far below an sd of 1 at a value of 1e9.
RELATIVE_MARGIN = 2.0**-46
_RESIDUE = 1e-12


class Ranks(NamedTuple):
    rank: Floats
    """It is NaN where the truth or any draw is NaN."""
    ties: NDArray[np.int64]
    nan_draws: NDArray[np.int64]


def distinct_rows(draws: Floats) -> int:
    """Count the distinct rows of draws × quantities: all, if the first quantity never repeats."""
    first = np.sort(draws[:, :1], axis=None)
    if draws.size and (first[:-1] < first[1:]).all():
        return len(draws)
    return len(set(row_bytes(draws)))


def _is_simple(value: float) -> bool:
    """Whether a number is a power of two times a fraction of small whole numbers."""
    mantissa = math.frexp(value)[0]
    return abs(Fraction(mantissa).limit_denominator(2**20) - mantissa) <= 2.0**-52


def _is_rounding_residue(truth: Floats, draws: Floats) -> NDArray[np.bool_]:
    """Which quantities are zero but for rounding, as the sum of a sum-to-zero vector is.

    No relative margin can see that. Such values are a few units in the last place of what was
    summed, perhaps divided by a count. A quantity that is only measured in large units has all
    its digits, however often its draws repeat.
    """
    pool = np.vstack([truth, draws])
    tiny = np.abs(pool).max(axis=0) < _RESIDUE
    for column in np.flatnonzero(tiny):
        tiny[column] = all(map(_is_simple, np.unique(pool[:, column]).tolist()))
    return tiny


def rank(truth: Floats, draws: Floats, rng_for: Callable[[int], np.random.Generator]) -> Ranks:
    """Count, for each quantity, how many of the draws × quantities lie below its true value.

    `rng_for(column)` breaks that column's ties, so that no rank depends on the other columns.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        # The smaller magnitude sets the margin: nothing finite is close to an infinity.
        margin = RELATIVE_MARGIN * np.minimum(np.abs(draws), np.abs(truth))
        tied = (draws == truth) | ((np.abs(draws - truth) <= margin) & np.isfinite(margin))
    tied |= _is_rounding_residue(truth, draws)
    ties, nan_draws = tied.sum(axis=0), np.isnan(draws).sum(axis=0)
    ranks = ((draws < truth) & ~tied).sum(axis=0).astype(float)
    for column in np.flatnonzero(ties):
        ranks[column] += rng_for(int(column)).integers(ties[column] + 1)
    ranks[np.isnan(truth) | (nan_draws > 0)] = np.nan
    return Ranks(ranks, ties, nan_draws)


def count_ranks(ranks: Floats, max_rank: int) -> NDArray[np.int64]:
    """How often each rank from 0 to `max_rank` occurs. NaN is left out."""
    ranks = np.asarray(ranks, dtype=float)
    return np.bincount(ranks[~np.isnan(ranks)].astype(np.int64), minlength=max_rank + 1)


def truth_below_median(counts: NDArray[np.int64]) -> Floats:
    """The share of ranks in the lower half, given how often each occurs on the last axis."""
    possible, below = counts.shape[-1], np.cumsum(counts, axis=-1)
    return (below[..., possible // 2 - 1] + below[..., (possible - 1) // 2]) / (2 * below[..., -1])
