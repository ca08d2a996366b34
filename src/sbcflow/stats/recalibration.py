"""Widen and shift an approximation's draws by what simulations showed (Yu et al. 2021).

Everything here is in standard units: a value minus its fit's mean, over its fit's sd.
"""

from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats
from sbcflow.stats.ranks import count_ranks
from sbcflow.stats.tolerance import Intervals, every_interval
from sbcflow.stats.uniformity import Counts

_MATCHED = np.linspace(0.05, 0.95, 19)


class Adjustment(NamedTuple):
    widen: float = 1.0
    """The factor on each draw's distance from its fit's mean."""
    shift: float = 0.0
    """How far the draws then move up, in sds of the draws as they were."""

    def applied_to(self, draws: Floats) -> Floats:
        """Adjust one fit's draws of one quantity, in their own units."""
        mean = draws.mean()
        return mean + self.shift * draws.std(ddof=1) + self.widen * (draws - mean)

    def counts(self, truth: Floats, draws: Floats) -> Counts:
        """How often the truth has each rank among the adjusted simulations × draws."""
        below = draws < ((truth - self.shift) / self.widen)[:, None]
        return count_ranks(below.sum(axis=1, dtype=float), draws.shape[1])


def learn(truth: Floats, draws: Floats) -> Adjustment:
    """Find the line that best takes the quantiles of all the draws to those of the truths.

    Unlike the mean and sd of z-scores, this is not thrown by a few fits that ran away.
    """
    drawn, true = np.quantile(draws, _MATCHED), np.quantile(truth, _MATCHED)
    with np.errstate(all="ignore"):
        widen = np.mean((drawn - drawn.mean()) * (true - true.mean())) / drawn.var()
    return Adjustment(float(widen), float(true.mean() - widen * drawn.mean()))


def is_improved(learned_from: Counts, before: Counts, after: Counts, alpha: float) -> bool:
    """Whether the largest error in any interval's coverage is shown to be smaller afterwards.

    `before` and `after` are of simulations that the adjustment was not learned from. The others
    choose the interval to judge `before` by, which spares a correction for that choice.
    """
    gaps, intervals = every_interval(learned_from).gaps, every_interval(before)
    worst = [np.abs(gaps).argmax()]
    chosen = Intervals(intervals.hits[worst], intervals.total, intervals.nominal[worst])
    low, high = chosen.gap_bounds(alpha / 2)
    at_least = low if gaps[worst] > 0 else -high
    return bool(every_interval(after).at_most(alpha / 2) < at_least)
