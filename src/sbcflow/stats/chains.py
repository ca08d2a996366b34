"""Diagnostics of Markov chains (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

The tests hold these to ArviZ, which takes one quantity at a time and a second to import.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats, row_bytes
from sbcflow.stats.ranks import RELATIVE_MARGIN

_VALUES_AT_ONCE = 1 << 14  # the work on so many values stays in the processor's cache
_FIRST_LAGS = 20  # enough for most chains that mix well, and cheaper than all lags by FFT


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
    half, is_odd = divmod(draws.shape[2], 2)
    return (np.delete(draws, half, axis=2) if is_odd else draws).reshape(len(draws), -1, half)


def _sorted(rows: Floats) -> tuple[Floats, NDArray[np.int64]]:
    """Sort each row, and also give the place that each value had in the flattened rows.

    `sort` is over twice as fast as `argsort`. Floats that are not negative sort as their bits do,
    so the last bits can carry the place. `argsort` is left for values that differ only in those.
    """
    places, last_bits = np.arange(rows.size).reshape(rows.shape), (1 << rows.size.bit_length()) - 1
    order = (rows - rows.min(axis=1, keepdims=True)).view(np.int64)
    order &= ~last_bits
    order |= places
    order.sort()
    order &= last_bits
    ordered = rows.take(order)
    if (ordered[:, 1:] < ordered[:, :-1]).any():
        order = rows.argsort() + places[:, :1]
        ordered = rows.take(order)
    return ordered, order


@lru_cache(maxsize=8)
def _scores(count: int) -> Floats:
    """The normal score of each rank that `count` values can have: 1, 1.5, 2 and so on."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _rank_normalised(draws: Floats) -> tuple[Floats, Floats]:
    """Replace draws by their ranks' normal scores, with ties averaged. Also give them sorted."""
    count, scores = draws[0].size, np.empty(draws.size)
    ordered, order = _sorted(draws.reshape(-1, count))
    scores[order] = _scores(count)[::2]
    repeats = np.zeros(draws.size + 1, dtype=bool)
    repeats[:-1].reshape(-1, count)[:, 1:] = ordered[:, 1:] == ordered[:, :-1]
    # Each run of equal values shares the score of its middle.
    first, last = np.flatnonzero(repeats[:-1] != repeats[1:]).reshape(-1, 2).T
    tied = order.take(np.flatnonzero(repeats[:-1] | repeats[1:]))
    scores[tied] = _scores(count)[(first + last) % (2 * count)].repeat(last - first + 1)
    return scores.reshape(draws.shape), ordered


def _quantile(ordered: Floats, probability: float) -> Floats:
    """Give what `np.quantile` would for each sorted row, without its search through the row."""
    place = (ordered.shape[1] - 1) * probability
    below, nearest = int(place), int(place + 0.5)
    return ordered[:, nearest] + (ordered[:, below + 1] - ordered[:, below]) * (place - nearest)


def _variance_ratio(halves: Floats) -> Floats:
    length, means = halves.shape[2], halves.mean(axis=2)
    centred = (halves - means[..., None]).reshape(len(halves), -1)
    within = np.vecdot(centred, centred) / (halves.shape[1] * (length - 1))
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def _rhat(halves: Floats, scores: Floats, ordered: Floats) -> Floats:
    count = ordered.shape[1]
    median = (ordered[:, count // 2 - 1] + ordered[:, count // 2]) / 2
    folded = _rank_normalised(np.abs(halves - median[:, None, None]))[0]
    bulk, tail = _variance_ratio(scores), _variance_ratio(folded)
    return np.where(tail > bulk, tail, bulk)


def _lagged_products(halves: Floats, means: Floats, lags: int) -> Floats:
    """At each lag below `lags`, sum the products of centred draws that lie so far apart."""
    quantities, chains, length = halves.shape
    if lags < length:
        # With zeros between them, the chains can be multiplied as one.
        padded = np.zeros((quantities, chains, length + lags))
        np.subtract(halves, means, out=padded[..., :length])
        joined = padded.reshape(quantities, -1)
        shifted = sliding_window_view(joined, joined.shape[1] - lags + 1, axis=1)
        return np.vecdot(shifted, shifted[:, :1])
    spectrum = np.fft.rfft(halves - means, 1 << (2 * length - 1).bit_length()).view(float)
    power = np.einsum("qcf,qcf->qf", spectrum, spectrum)
    return np.fft.irfft(power[:, ::2] + power[:, 1::2])[:, :length]


def _ess(halves: Floats, lags: int = _FIRST_LAGS) -> Floats:
    """Estimate the ESS by Geyer's initial monotone sequence, allowing for antithetic chains.

    The sequence ends early if chains mix well, so only those that outlast `lags` get all lags.
    """
    quantities, chains, length = halves.shape
    count, means = chains * length, halves.mean(axis=2, keepdims=True)
    covariance = _lagged_products(halves, means, lags) / count
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1

    last = max((min(lags + 1, length) - 3) // 2, 0)
    pairs = rho[:, : 2 * last + 1 : 2] + rho[:, 1 : 2 * last + 2 : 2]
    is_kept = np.logical_and.accumulate(pairs[:, :last] > 0, axis=1)
    kept = np.sum(np.minimum.accumulate(pairs[:, :last], axis=1), axis=1, where=is_kept)
    every, end = np.arange(quantities), is_kept.sum(axis=1)
    rest = rho[every, 2 * end]
    rest = np.where(pairs[every, end] >= 0, rest, np.maximum(rest, 0))
    ess = count / np.maximum(2 * kept + rest - 1, 1 / np.log10(count))
    ess[np.isnan(pairs[:, 0])] = np.nan
    if lags < length and (goes_on := (pairs > 0).all(axis=1)).any():
        ess[goes_on] = _ess(halves[goes_on], length)
    return np.where(np.ptp(halves, axis=(1, 2)) < 1e-15, count, ess)


def _mixing(draws: Floats) -> Floats:
    """The fields of `Mixing` × quantities. Those that the chains are too short for are NaN."""
    quantities, _, length = draws.shape
    standard = draws - draws.mean(axis=(1, 2), keepdims=True)
    standard /= standard.std(axis=(1, 2), ddof=1, keepdims=True)
    steps = np.diff(standard).reshape(quantities, -1)
    jump = np.vecdot(steps, steps) / steps.shape[1]
    if length < 4:
        return np.vstack([np.full((4, quantities), np.nan), jump])
    halves = _split(draws)
    scores, ordered = _rank_normalised(halves)
    rhat = _rhat(halves, scores, ordered)
    if length % 2:  # the halves lack each chain's middle draw
        ordered = np.sort(draws.reshape(quantities, -1))
    tails = [halves <= _quantile(ordered, tail)[:, None, None] for tail in (0.05, 0.95)]
    bulk, mean, *of_tails = _ess(np.concatenate([scores, _split(standard), *tails])).reshape(4, -1)
    return np.array([rhat, bulk, np.minimum(*of_tails), mean**-0.5, jump])


def mixing(*draws: Floats) -> Mixing:
    """Compute R-hat, ESS and MCSE from chains × draws × quantities, all of which must vary.

    The quantities may come in several such arrays, which spares the caller a copy of them all.
    """
    quantities = [quantity for array in draws for quantity in array.transpose(2, 0, 1)]
    step, parts = _VALUES_AT_ONCE // quantities[0].size + 1, []
    with np.errstate(all="ignore"):
        for start in range(0, len(quantities), step):
            block = np.array(quantities[start : start + step], dtype=np.float64)
            # Only the order of extreme values matters here, and their squares must be finite.
            parts.append(_mixing(block.clip(-1e150, 1e150, out=block)))
    measures = np.hstack(parts)
    # An R-hat or an ESS that cannot be computed must not look well mixed.
    measures[:3] = np.where(np.isnan(measures[:3]), np.array([[np.inf], [0], [0]]), measures[:3])
    return Mixing(*measures)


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
