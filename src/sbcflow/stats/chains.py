"""Diagnostics of Markov chains (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

The tests hold these to ArviZ, which takes one quantity at a time and a second to import.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats, row_bytes
from sbcflow.stats.ranks import RELATIVE_MARGIN

_VALUES_AT_ONCE = 1 << 15  # so many values stay in the processor's cache


class Mixing(NamedTuple):
    """How well chains mixed. Each field has one value for each quantity that varies."""

    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    relative_mcse: Floats
    """The Monte Carlo standard error of the mean, in posterior standard deviations."""
    squared_jump: Floats
    """The mean squared step between iterations, in posterior variances: 2 if independent."""


def varies(draws: Floats) -> NDArray[np.bool_]:
    """Which quantities of chains × draws × quantities are free of NaN and not constant."""
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    with np.errstate(invalid="ignore", over="ignore"):
        margin = RELATIVE_MARGIN * np.minimum(np.abs(low), np.abs(high))
        return (high - low > margin) | (np.isinf(margin) & (low < high))


def _split(draws: Floats) -> Floats:
    """Split each chain into two. From here on, arrays are quantities × chains × draws."""
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., draws.shape[2] - half :]], axis=1)


@lru_cache(maxsize=8)
def _scores(count: int) -> Floats:
    """The normal score of each rank that `count` values can have: 1, 1.5, 2 and so on."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _rank_normalised(draws: Floats) -> tuple[Floats, Floats]:
    """Replace draws by their ranks' normal scores, with ties averaged. Also give each median."""
    count = draws[0].size
    rows = np.arange(0, draws.size, count)
    order = (draws.reshape(-1, count).argsort() + rows[:, None]).ravel()
    ordered = draws.ravel()[order]
    is_first = np.ones(draws.size + 1, dtype=bool)
    is_first[1:-1] = ordered[1:] != ordered[:-1]
    is_first[rows] = True
    edges = np.flatnonzero(is_first)
    twice_the_middle = np.repeat(edges[:-1] + edges[1:] - 1, np.diff(edges)).reshape(-1, count)
    scores = np.empty(draws.size)
    scores[order] = _scores(count)[twice_the_middle - 2 * rows[:, None]].ravel()
    median = (ordered[rows + (count - 1) // 2] + ordered[rows + count // 2]) / 2
    return scores.reshape(draws.shape), median[:, None, None]


def _variance_ratio(halves: Floats) -> Floats:
    length = halves.shape[2]
    between, within = halves.mean(axis=2).var(axis=1, ddof=1), halves.var(axis=2, ddof=1)
    return np.sqrt(between / within.mean(axis=1) + (length - 1) / length)


def _rhat(halves: Floats, scores: Floats, median: Floats) -> Floats:
    folded = _rank_normalised(np.abs(halves - median))[0]
    bulk, tail = _variance_ratio(scores), _variance_ratio(folded)
    return np.where(tail > bulk, tail, bulk)


def _ess(halves: Floats) -> Floats:
    """Estimate the ESS by Geyer's initial monotone sequence, allowing for antithetic chains."""
    quantities, chains, length = halves.shape
    means = halves.mean(axis=2, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(halves - means, padded).view(float)
    power = np.einsum("qcf,qcf->qf", spectrum, spectrum)
    covariance = np.fft.irfft(power[:, ::2] + power[:, 1::2])[:, :length] / (chains * length)
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1

    last = max((length - 3) // 2, 0)
    pairs = rho[:, : 2 * last + 1 : 2] + rho[:, 1 : 2 * last + 2 : 2]
    is_kept = np.logical_and.accumulate(pairs[:, :last] > 0, axis=1)
    kept = np.sum(np.minimum.accumulate(pairs[:, :last], axis=1), axis=1, where=is_kept)
    every, end = np.arange(quantities), is_kept.sum(axis=1)
    rest = rho[every, 2 * end]
    rest = np.where(pairs[every, end] >= 0, rest, np.maximum(rest, 0))
    count = chains * length
    ess = count / np.maximum(2 * kept + rest - 1, 1 / np.log10(count))
    ess[np.isnan(pairs[:, 0])] = np.nan
    return np.where(np.ptp(halves, axis=(1, 2)) < 1e-15, count, ess)


def _mixing(draws: Floats) -> Mixing:
    quantities, _, length = draws.shape
    centred = draws - draws.mean(axis=(1, 2), keepdims=True)
    standard = centred / centred.std(axis=(1, 2), ddof=1, keepdims=True)
    jump = (np.diff(standard, axis=2) ** 2).mean(axis=(1, 2))
    rhat = bulk = tail = mean = np.full(quantities, np.nan)
    if length >= 4:
        halves = _split(draws)
        scores, median = _rank_normalised(halves)
        rhat = _rhat(halves, scores, median)
        limits = np.quantile(np.sort(draws.reshape(quantities, -1)), [0.05, 0.95], axis=1)
        tail = np.minimum(*(_ess((halves <= limit[:, None, None]) * 1.0) for limit in limits))
        bulk, mean = _ess(scores), _ess(_split(standard))
    rhat = np.nan_to_num(rhat, nan=np.inf, posinf=np.inf)
    return Mixing(rhat, np.nan_to_num(bulk), np.nan_to_num(tail), mean**-0.5, jump)


def mixing(draws: Floats) -> Mixing:
    """Compute R-hat, ESS and MCSE from chains × draws × quantities, all of which must vary."""
    by_quantity = np.moveaxis(draws, -1, 0)
    step, parts = _VALUES_AT_ONCE // by_quantity[0].size + 1, []
    with np.errstate(all="ignore"):
        for start in range(0, len(by_quantity), step):
            # Only the order of extreme values matters here, and their squares must be finite.
            block = np.clip(by_quantity[start : start + step], -1e150, 1e150, order="C")
            parts.append(_mixing(block))
    return Mixing(*np.concatenate(parts, axis=1))


def rhat_limit(quantities: int, chains: int) -> float:
    """The limit on a fit's largest R-hat, which is 1.01 if there is one quantity.

    The largest of many R-hats strays further by chance, so the limit widens by as much.
    R-hat's excess over 1 is about proportional to a chi-squared over the split chains.
    """
    freedom = 2 * chains - 1
    widening = special.chdtri(freedom, 0.01 / quantities) / special.chdtri(freedom, 0.01)
    return 1 + 0.01 * float(widening)


def effective_among_copies(draws: Floats) -> float:
    """How many independent draws these draws × quantities are worth, if some are copies of others.

    This is Kish's (1965) effective size, with each distinct draw weighted by its number of copies:
    ten copies each of 100 draws are worth 100. Whole numbers repeat by nature, and are no copies.
    """
    is_whole = (draws == draws.round()) & (np.abs(draws) < 2**53)
    can_tell = np.isfinite(draws) & ~is_whole
    # Whole numbers that were drawn afresh for each copy must not hide it.
    telling = draws[can_tell.any(axis=1)][:, can_tell.any(axis=0)]
    copies = np.array(list(Counter(row_bytes(telling)).values()), dtype=float)
    return len(draws) ** 2 / float(copies @ copies + len(draws) - len(telling))


def energy_fractions(energy: Floats) -> Floats:
    """Compute each chain's E-BFMI (Betancourt 2016) from chains × draws of the energy."""
    with np.errstate(all="ignore"):
        return (np.diff(energy) ** 2).mean(axis=-1) / energy.var(axis=-1, ddof=1)
