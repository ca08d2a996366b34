"""How large a calibration error is, and whether it is shown to be within a tolerance.

The error of one quantity is the widest gap between its rank ECDF and uniform. That is the largest
error in the coverage of any one-sided interval. `counts` says how often each rank occurs, with a
row for each quantity, and every `level` is the chance that one bound is wrong.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sbcflow.core.variables import Floats
from sbcflow.stats.coverage import WIDTHS, central_hits
from sbcflow.stats.power import POWER
from sbcflow.stats.uniformity import Counts


def least_share(hits: Floats, total: Floats | int, level: float) -> Floats:
    """The exact lower confidence bound on a binomial chance (Clopper and Pearson 1934)."""
    # The same counts recur from quantity to quantity, and each bound takes a search.
    pairs, places = np.unique(hits + 1j * total, return_inverse=True)
    bounds = special.betaincinv(pairs.real, pairs.imag - pairs.real + 1, level)
    return np.where(pairs.real > 0, bounds, 0.0)[places]


class Intervals(NamedTuple):
    """How often some intervals held the truth, as quantities × intervals."""

    hits: Floats
    total: Floats
    nominal: Floats

    @property
    def gaps(self) -> Floats:
        """Each coverage minus what it should be."""
        return self.hits / self.total - self.nominal

    def gap_bounds(self, level: float) -> tuple[Floats, Floats]:
        """A lower and an upper confidence bound on each gap alone."""
        low = least_share(self.hits, self.total, level)
        high = 1 - least_share(self.total - self.hits, self.total, level)
        return low - self.nominal, high - self.nominal

    def at_least(self, level: float) -> float:
        """A lower confidence bound on the widest gap, for which all bounds must hold at once."""
        low, high = self.gap_bounds(level / (2 * self.hits.size))
        return float(np.maximum(low, -high).max())

    def at_most(self, level: float) -> float:
        """An upper confidence bound on the widest gap.

        It is too low only if the bound on the truly widest gap is, so the number of gaps needs no
        correction (Berger 1982).
        """
        low, high = self.gap_bounds(level)
        return float(np.maximum(high, -low).max())


def one_sided(counts: Counts) -> Intervals:
    """The intervals that end at each draw."""
    below, possible = np.cumsum(counts, axis=-1, dtype=float), counts.shape[-1]
    return Intervals(below[..., :-1], below[..., -1:], np.arange(1, possible) / possible)


def central(counts: Counts) -> Intervals:
    """The central intervals of `coverage.csv`, whose gaps can be twice the one-sided ones."""
    hits, nominal = central_hits(counts, np.array(WIDTHS))
    return Intervals(hits, counts.sum(axis=-1, keepdims=True, dtype=float), nominal)


def every_interval(counts: Counts) -> Intervals:
    """The intervals that a tolerance applies to: the one-sided ones, and the central ones."""
    first, second = one_sided(counts), central(counts)
    hits = np.concatenate([first.hits, second.hits], axis=-1)
    return Intervals(hits, first.total, np.concatenate([first.nominal, second.nominal]))


def calibration_error(counts: Counts) -> Floats:
    """The widest gap between each quantity's rank ECDF and uniform."""
    return np.abs(one_sided(counts).gaps).max(axis=-1)


def chance_gap(total: ArrayLike, level: ArrayLike) -> Floats:
    """How far an ECDF of `total` ranks can stray from its true curve (Massart 1990)."""
    return np.asarray(np.sqrt(np.log(2 / np.asarray(level)) / (2 * np.asarray(total))))


def error_at_least(counts: Counts, level: float) -> float:
    """A lower confidence bound on the largest calibration error of all the quantities.

    Massart's band is the narrower about the median, and the binomial bounds in the tails, so each
    has half of `level`.
    """
    margins = chance_gap(counts.sum(axis=-1), level / 2 / len(counts))
    by_band = float((calibration_error(counts) - margins).max())
    return max(by_band, one_sided(counts).at_least(level / 2), 0.0)


def is_within(counts: Counts, tolerance: float, level: float) -> bool:
    """Whether every interval's coverage is shown to be within `tolerance` of nominal."""
    return every_interval(counts).at_most(level) < tolerance


def is_beyond(counts: Counts, tolerance: float, level: float) -> bool:
    """Whether some interval's coverage is shown not to be.

    The one-sided intervals have two thirds of `level`, and the central ones the rest.
    """
    least = max(error_at_least(counts, level * 2 / 3), central(counts).at_least(level / 3))
    return least > tolerance


def simulations_to_settle(error: float, quantities: int, tolerance: float, level: float) -> float:
    """About how many simulations show, four times in five, which side of `tolerance` an error is.

    A share of n simulations has a standard error of at most 1 / (2√n). Showing that the error is
    within the tolerance also needs every other gap to stay inside it, by chance.
    """
    if error == tolerance:
        return np.inf
    luck = special.ndtri(POWER) / 2
    if error > tolerance:
        return float(((chance_gap(1, level / quantities) + luck) / (error - tolerance)) ** 2)
    margin = -special.ndtri(level) / 2
    for_the_rest = (margin + chance_gap(1, (1 - POWER) / quantities)) / tolerance
    return float(max((margin + luck) / (tolerance - error), for_the_rest) ** 2)
