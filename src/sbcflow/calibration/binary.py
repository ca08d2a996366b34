"""Test the probabilities that a cell's fits give to its binary quantities, such as an indicator.

The share of draws that are 1 is only an estimate of the probability, and would fail a correct
algorithm. But the truth and the draws are exchangeable, so given how many of them all are 1, the
truth is 1 with exactly that share as its chance. That share is what is tested.
"""

import numpy as np

from sbcflow.calibration.ranked import Ranked
from sbcflow.stats.probabilities import Reliability

BINARY_SHARE = 0.45
"""The part of `alpha` for these tests if every quantity is binary. With fewer, it is pro rata."""


def _reliability(ranked: Ranked, column: int) -> Reliability | None:
    """Give the test of one quantity, if all its truths and draws are 0 or 1."""
    has_rank, draws = ~np.isnan(ranked.rank[:, column]), ranked.max_rank
    truth, mean, sd, ties = (
        array[has_rank, column] for array in (ranked.truth, ranked.mean, ranked.sd, ranked.ties)
    )
    if not np.isin(truth, (0, 1)).all():
        return None
    ones = np.where(truth == 1, ties, draws - ties).astype(float)
    variance = ones * (draws - ones) / (draws * (draws - 1))
    if not (np.allclose(mean, ones / draws) and np.allclose(sd, np.sqrt(variance))):
        return None
    return Reliability((ones + truth) / (draws + 1), truth == 1)


def binary_tests(ranked: Ranked) -> dict[int, Reliability]:
    """Give the test of each binary quantity that varies, by its place in `ranked`."""
    may_be_binary = ((ranked.truth == 0) | (ranked.truth == 1)).any(axis=0)
    tests = {c: _reliability(ranked, c) for c in ranked.tested if may_be_binary[c]}
    return {column: test for column, test in tests.items() if test}
