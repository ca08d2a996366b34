"""How large a cell's error is, and how that compares with the study's tolerance.

This needs no exact p-value, so it is cheap enough to decide where a cell with `auto` stops.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbcflow.calibration.binary import BINARY_SHARE, binary_tests
from sbcflow.calibration.ranked import Ranked
from sbcflow.calibration.stopping import final_share, share_at_early_stop
from sbcflow.calibration.where import HALVES_SHARE, MOST_PARAMETERS, Halves, compare_halves
from sbcflow.config.study import Study
from sbcflow.stats import tolerance
from sbcflow.stats.probabilities import Reliability
from sbcflow.stats.uniformity import Counts
from sbcflow.study.batches import auto_edges
from sbcflow.study.plan import MODEL_CHECK


@dataclass
class Accuracy:
    ranked: Ranked
    study: Study

    @cached_property
    def share(self) -> float:
        """The part of `alpha` that these fits have, of all the places where the cell might end."""
        ranked = self.ranked
        if ranked.terms.is_auto:
            return 1 / len(auto_edges(ranked.planned))
        if ranked.stopped_by:
            return share_at_early_stop(len(ranked.fits))
        return final_share(self.study)

    @property
    def level(self) -> float:
        return self.study.alpha * self.share

    @property
    def _has_only_ranks_tested(self) -> bool:
        """A cell that stopped early has failed already, and a model check has no posterior."""
        return bool(self.ranked.stopped_by) or self.ranked.cell.algorithm == MODEL_CHECK.name

    @cached_property
    def halves(self) -> dict[int, Halves]:
        return {} if self._has_only_ranks_tested else compare_halves(self.ranked)

    @cached_property
    def binary(self) -> dict[int, Reliability]:
        return {} if self._has_only_ranks_tested else binary_tests(self.ranked)

    @property
    def _share_of_a_binary(self) -> float:
        return BINARY_SHARE / max(len(self.ranked.tested), 1)

    def p_of_probabilities(self, column: int) -> float:
        """The adjusted p-value of a binary quantity's probabilities, or NaN for any other."""
        if column not in self.binary:
            return np.nan
        return min(self.binary[column].p_value / (self._share_of_a_binary * self.share), 1)

    @cached_property
    def improbable(self) -> dict[int, Reliability]:
        """The binary quantities whose probabilities are shown to be off."""
        alpha = self.study.alpha
        return {c: test for c, test in self.binary.items() if self.p_of_probabilities(c) < alpha}

    @property
    def _gap_in_probabilities(self) -> float:
        """Ranks understate such an error, so the one that was seen must be within tolerance too."""
        bins = (test.clearest for test in self.improbable.values())
        return max((abs(each.stated - each.frequency) for each in bins), default=0)

    @property
    def share_of_all_ranks(self) -> float:
        """The part of `alpha` for the test of all the simulations together."""
        of_binary = self._share_of_a_binary * len(self.binary)
        return self.share * ((1 - HALVES_SHARE if self.halves else 1) - of_binary)

    def p_of_halves(self, column: int) -> float:
        """The adjusted p-value of a difference between a quantity's halves, or NaN with none."""
        if column not in self.halves:
            return np.nan
        return min(self.halves[column].p_value / (HALVES_SHARE * self.share), 1)

    @cached_property
    def uneven(self) -> dict[int, Halves]:
        """The halves that are shown to differ, the clearest first."""
        shown = [column for column in self.halves if self.p_of_halves(column) < self.study.alpha]
        return {column: self.halves[column] for column in sorted(shown, key=self.p_of_halves)}

    @property
    def _counts(self) -> Counts:
        return self.ranked.counts[self.ranked.tested]

    @property
    def _with_uneven_halves(self) -> Counts:
        """Errors that cancel are no smaller for it, so the tolerance applies to such halves too."""
        return np.vstack([self._counts, *(halves.counts for halves in self.uneven.values())])

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Confidence bounds on the calibration error, each wrong with a chance of `alpha` / 2."""
        if not len(counts := self._counts):
            return np.nan, np.nan
        high = tolerance.one_sided(counts).at_most(self.level / 2)
        return tolerance.error_at_least(counts, self.level / 2), high

    def _is_within(self, level: float) -> bool:
        if self._gap_in_probabilities > self.study.tolerance:
            return False
        counts = self._with_uneven_halves
        return len(counts) > 0 and tolerance.is_within(counts, self.study.tolerance, level)

    @property
    def is_within(self) -> bool:
        return self._is_within(self.level / 2)

    @property
    def _level_of_a_choice(self) -> float:
        return self.level / max(self.ranked.terms.choices, 2)

    @property
    def is_within_among_choices(self) -> bool:
        """The same, allowing for each of the algorithms that luck might have brought within."""
        return self._is_within(self._level_of_a_choice)

    @cached_property
    def is_beyond(self) -> bool:
        counts, limit = self._counts, self.study.tolerance
        if len(counts) and tolerance.is_beyond(counts, limit, self.level * 3 / 4):
            return True
        level = self.level / 4 / max(len(counts) * (MOST_PARAMETERS + 1), 1)
        return any(tolerance.is_beyond(each.counts, limit, level) for each in self.uneven.values())

    @property
    def widest_gap(self) -> float:
        """The largest error that was seen in anything that the tolerance applies to."""
        gaps = tolerance.every_interval(self._with_uneven_halves).gaps
        return max(float(np.abs(gaps).max()), self._gap_in_probabilities)

    def simulations_to_settle(self, *, has_failed: bool) -> float:
        """About how many simulations in all would show the cell to be good enough, or not to be.

        Until a cell has failed or had enough for that, its error is taken to be nil.
        """
        question = (len(self._counts), self.study.tolerance, self._level_of_a_choice)
        ranks = tolerance.simulations_to_settle(0, *question)
        has = self._with_uneven_halves.sum(axis=1).min()
        if has_failed or has >= ranks:
            ranks = tolerance.simulations_to_settle(self.widest_gap, *question)
        return len(self.ranked.fits) * max(ranks / has, 1.5)
