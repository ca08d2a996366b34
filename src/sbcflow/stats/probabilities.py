"""Test stated probabilities against what happened: is an event that is given 80% true that often?

If the probabilities are right, then given them all, the events are independent and each has its
stated chance. Every p-value here is exact or an upper bound under that, however few the events.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats
from sbcflow.stats.uniformity import SMALLEST_P

BINS = 5
# The parts of the level for the number of events, the log score, the curve's bins, and the outcome
# that was least expected.
_COUNT_SHARE, _SCORE_SHARE, _CURVE_SHARE, _SURPRISE_SHARE = 0.5, 0.2, 0.25, 0.05
_AT_ONCE = 32
_STAKES = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 0.9])
_LARGEST_LOG_ODDS = 700
_TELLING = 0.05  # a test with a p-value under this may name a fault that the curve has shown


class Tails(NamedTuple):
    """The distribution of a number of events, from the count `first` to the last that can occur."""

    first: int
    at_most: Floats
    at_least: Floats

    def p_value(self, count: int) -> float:
        if not 0 <= (place := count - self.first) < len(self.at_most):
            return 0.0
        return float(min(2 * self.at_most[place], 2 * self.at_least[place], 1))

    def limits(self, level: float) -> tuple[int, int]:
        """The least and the greatest count whose p-value is not under `level`."""
        allowed = np.flatnonzero(2 * np.minimum(self.at_most, self.at_least) >= level)
        return self.first + int(allowed[0]), self.first + int(allowed[-1])


def count_tails(chances: Floats) -> Tails:
    """Find the Poisson binomial distribution, by convolutions that keep its tails accurate."""
    rows = np.pad(chances, (0, -len(chances) % _AT_ONCE)).reshape(-1, _AT_ONCE)
    of_rows = np.zeros((len(rows), _AT_ONCE + 1))
    of_rows[:, 0] = 1
    for chance in rows.T[..., None]:
        one_more = of_rows[:, :-1] * chance
        of_rows *= 1 - chance
        of_rows[:, 1:] += one_more
    first, mass = 0, np.ones(1)
    for of_row in of_rows:
        mass = np.convolve(mass, of_row)
        start, stop = np.flatnonzero(mass > SMALLEST_P)[[0, -1]]
        first, mass = first + start, mass[start : stop + 1]
    return Tails(int(first), mass.cumsum(), mass[::-1].cumsum()[::-1])


class Average(NamedTuple):
    """A test that values between 0 and 1 have a given mean."""

    p_value: float
    is_too_high: bool


def average_test(values: Floats, mean: float) -> Average:
    """Bet on each value in turn, at a mixture of fixed stakes.

    If the mean is right, the wealth has an expectation of 1, so its inverse is a p-value. Unlike a
    t-test's, that holds for values as skewed as probabilities often are.
    """
    stakes = np.concatenate([_STAKES / mean, -_STAKES / (1 - mean)])
    log_wealth = np.log1p(stakes[:, None] * (values - mean)).sum(axis=1)
    log_p = np.log(len(stakes)) - special.logsumexp(log_wealth)
    return Average(float(np.exp(min(log_p, 0))), bool(values.mean() > mean))


class Bin(NamedTuple):
    """The events whose stated probabilities lie in one fifth of the range."""

    events: int
    stated: float
    happened: int
    tails: Tails

    @property
    def frequency(self) -> float:
        return self.happened / self.events

    @property
    def p_value(self) -> float:
        return self.tails.p_value(self.happened)


@dataclass(frozen=True)
class Reliability:
    """Some events, each with its stated probability."""

    stated: Floats
    happened: NDArray[np.bool_]
    average: Average | None = None
    """A test of the stated probabilities alone, if their mean is known beforehand."""

    @cached_property
    def bins(self) -> list[Bin]:
        places = np.minimum(self.stated * BINS, BINS - 1).astype(int)
        members = ((self.stated[places == k], self.happened[places == k]) for k in range(BINS))
        return [Bin(len(p), p.mean(), int(y.sum()), count_tails(p)) for p, y in members if len(p)]

    def band(self, level: float) -> Floats:
        """Give each bin's two limits. A frequency outside them puts `p_value` under `level`."""
        of_a_bin = level * _CURVE_SHARE / len(self.bins)
        return np.array([np.divide(each.tails.limits(of_a_bin), each.events) for each in self.bins])

    @cached_property
    def _log_odds(self) -> Floats:
        return special.logit(self.stated).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)

    @cached_property
    def _p_of_count(self) -> float:
        return count_tails(self.stated).p_value(int(self.happened.sum()))

    @cached_property
    def _p_of_bias(self) -> float:
        """The count is tested given the probabilities, so Fisher's method can add their average."""
        if not self.average:
            return self._p_of_count
        product = max(self._p_of_count * self.average.p_value, SMALLEST_P)
        return 2 * min(self._p_of_count, product * (1 - np.log(product)))

    @cached_property
    def _score(self) -> float:
        """The log score less its expectation. It is negative if the probabilities are too sure."""
        return float(self._log_odds @ (self.happened - self.stated))

    @cached_property
    def _p_of_score(self) -> float:
        """Chernoff's bound. A normal tail would be far too small where a few events weigh most."""
        stated, log_odds = self.stated, self._log_odds
        sd = np.sqrt(log_odds**2 @ (stated * (1 - stated)))
        tilts = np.geomspace(1 / 16, 16, 25)
        tilts = np.sign(self._score) * np.concatenate([tilts, tilts / np.maximum(sd, 1e-6)])
        with np.errstate(divide="ignore"):
            log_no, log_yes = np.log1p(-stated), np.log(stated)
        total = log_odds @ self.happened
        bounds = (np.logaddexp(log_no, log_yes + t * log_odds).sum() - t * total for t in tilts)
        return float(2 * np.exp(min(*bounds, 0)))

    @cached_property
    def surprise(self) -> float:
        """The least probability that was given to any outcome which came about."""
        return float(np.where(self.happened, self.stated, 1 - self.stated).min())

    @property
    def _p_of_surprise(self) -> float:
        """Bound the chance of any outcome as unlikely. Among many events, a sum would hide one."""
        chances = np.concatenate([self.stated, 1 - self.stated])
        return float(chances[chances <= self.surprise].sum())

    @cached_property
    def _p_values(self) -> tuple[float, float, float, float]:
        of_curve = min(each.p_value for each in self.bins) * len(self.bins)
        return (
            self._p_of_bias / _COUNT_SHARE,
            self._p_of_score / _SCORE_SHARE,
            of_curve / _CURVE_SHARE,
            self._p_of_surprise / _SURPRISE_SHARE,
        )

    @property
    def p_value(self) -> float:
        return float(np.clip(min(self._p_values), SMALLEST_P, 1))

    @property
    def rests_on_one_event(self) -> bool:
        """Whether only the least expected outcome shows an error, which the curve may not."""
        *others, of_surprise = self._p_values
        return of_surprise < _TELLING < min(others)

    @property
    def fault(self) -> str:
        """Name the clearest way in which the probabilities are off, whether or not by chance."""
        of_bias, of_score, of_curve, _ = self._p_values
        if self.rests_on_one_event:
            return "too sure"
        if min(of_bias, of_score) > max(of_curve, _TELLING):
            return "irregular"
        if of_score < of_bias:
            return "too sure" if self._score < 0 else "too unsure"
        is_too_high = bool(self.stated.sum() > self.happened.sum())
        if self.average and self.average.p_value < self._p_of_count:
            is_too_high = self.average.is_too_high
        return "too high" if is_too_high else "too low"

    @property
    def clearest(self) -> Bin:
        """The bin that shows the fault best."""
        sign = {"too high": 1, "too low": -1}.get(self.fault, 0)
        return min(self.bins, key=lambda b: (sign * (b.stated - b.frequency) < 0, b.p_value))

    def opposite(self) -> "Reliability":
        """The same test, of the events' not happening."""
        average = self.average and Average(self.average.p_value, not self.average.is_too_high)
        return Reliability(1 - self.stated, ~self.happened, average)

    def log_odds_error(self) -> float:
        """Estimate what has been added to every log odds, by maximum likelihood."""
        low, high = -50.0, 50.0
        while high - low > 1e-6:
            middle = (low + high) / 2
            is_more = special.expit(self._log_odds - middle).sum() > self.happened.sum()
            low, high = (middle, high) if is_more else (low, middle)
        return low

    def detectable_error(self, level: float) -> float:
        """Give roughly the error in log odds that the count alone finds four times in five."""
        level *= _COUNT_SHARE / (2 if self.average else 1)
        information = float(self.stated @ (1 - self.stated))
        z = special.ndtri(0.8) - special.ndtri(level / 2)
        return float(z / np.sqrt(information)) if information else np.inf
