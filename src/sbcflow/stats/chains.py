"""Diagnostics of Markov chains (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021), by ArviZ."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from sbcflow.stats.ranks import RELATIVE_MARGIN
from sbcflow.variables import Floats


class Mixing(NamedTuple):
    """One value for each quantity that varies."""

    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    relative_mcse: Floats
    """The Monte Carlo standard error of the mean, in posterior standard deviations."""
    squared_jump: Floats
    """The mean squared step between iterations, in posterior variances: 2 if independent."""


def varies(draws: Floats) -> Floats:
    """Of chains × draws × quantities, the quantities that are free of NaN and not constant."""
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    with np.errstate(invalid="ignore", over="ignore"):
        margin = RELATIVE_MARGIN * np.minimum(np.abs(low), np.abs(high))
        return draws[..., (high - low > margin) | (np.isinf(margin) & (low < high))]


def mixing(draws: Floats) -> Mixing:
    """From chains × draws × quantities, all of which vary."""
    # Only the order of extreme values matters to R-hat and ESS, and their squares must be finite.
    by_quantity = np.clip(np.moveaxis(draws, -1, 0), -1e150, 1e150)
    quantities, chains, length = by_quantity.shape
    # ArviZ gives no R-hat for one chain. Its two halves serve as two.
    halves = by_quantity[..., : length // 2 * 2].reshape(quantities, 2 * chains, -1)
    with np.errstate(all="ignore"):
        centred = by_quantity - by_quantity.mean(axis=(1, 2), keepdims=True)
        standard = centred / centred.std(axis=(1, 2), ddof=1, keepdims=True)
        rhat = array_stats.rhat(by_quantity if chains > 1 else halves)
        return Mixing(
            np.nan_to_num(rhat, nan=np.inf, posinf=np.inf),
            np.nan_to_num(array_stats.ess(by_quantity, method="bulk")),
            np.nan_to_num(array_stats.ess(by_quantity, method="tail", prob=0.05)),
            array_stats.mcse(standard, method="mean"),
            (np.diff(standard, axis=2) ** 2).mean(axis=(1, 2)),
        )


def rhat_limit(quantities: int, chains: int) -> float:
    """1.01 for one quantity, and wider by as much as the largest of many strays by chance.

    R-hat's excess over 1 is about proportional to a chi-squared over the split chains.
    """
    freedom = 2 * max(chains, 2) - 1
    return 1 + 0.01 * float(
        special.chdtri(freedom, 0.01 / quantities) / special.chdtri(freedom, 0.01)
    )


def energy_fractions(energy: Floats) -> Floats:
    """E-BFMI (Betancourt 2016) of each chain."""
    with np.errstate(all="ignore"):
        return np.asarray(array_stats.bfmi(energy))
