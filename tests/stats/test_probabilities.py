import itertools

import numpy as np
import pytest
from scipy import special, stats

from sbcflow.stats.probabilities import Reliability, average_test, count_tails


def test_the_tails_of_a_count_are_scipys_even_far_out(rng):
    chances = rng.random(70)
    tails = count_tails(chances)
    np.testing.assert_allclose(tails.at_most, stats.poisson_binom(chances).cdf(range(71)), 1e-9)
    far = count_tails(np.full(3000, 0.3)).p_value(1300)
    assert far == pytest.approx(2 * stats.binom.sf(1299, 3000, 0.3), rel=1e-9, abs=0)


def test_no_level_is_exceeded_over_all_outcomes_of_a_few_uneven_events():
    stated = np.array([1e-4, 0.01, 0.1, 0.3, 0.5, 0.5, 0.85, 0.97, 0.999])
    outcomes = np.array(list(itertools.product([False, True], repeat=len(stated))))
    chances = np.where(outcomes, stated, 1 - stated).prod(axis=1)
    p_values = np.array([Reliability(stated, happened).p_value for happened in outcomes])
    assert p_values.min() < 1e-6
    assert all(chances[p_values <= level].sum() <= level + 1e-12 for level in p_values)


def test_the_test_of_an_average_holds_for_skewed_values():
    # These have a mean of a half, but mostly look constant and too high to a t-test.
    p_values = [
        average_test(np.repeat([0, 0.5 / 0.97], [zeros, 60 - zeros]), 0.5).p_value
        for zeros in range(61)
    ]
    chances = stats.binom.pmf(range(61), 60, 0.03)
    assert all(chances[np.less_equal(p_values, level)].sum() <= level + 1e-12 for level in p_values)
    assert average_test(np.full(60, 0.67), 0.5).p_value < 1e-5


@pytest.mark.parametrize(
    ("shift", "scale", "fault"),
    [(0.7, 1, "too high"), (-0.7, 1, "too low"), (0, 2, "too sure"), (0, 0.5, "too unsure")],
)
def test_each_fault_is_found_and_named(rng, shift, scale, fault):
    log_odds = rng.normal(0, 1.5, 2000)
    happened = rng.random(2000) < special.expit(log_odds)
    test = Reliability(special.expit(shift + scale * log_odds), happened)
    assert (test.fault, test.p_value < 1e-6) == (fault, True)
    if shift:
        error = 4 / np.sqrt(special.expit(log_odds) @ special.expit(-log_odds))
        assert test.log_odds_error() == pytest.approx(shift, abs=error)
        assert {test.fault, test.opposite().fault} == {"too high", "too low"}


def test_one_event_that_was_held_all_but_impossible_is_enough():
    stated, happened = np.r_[1e-9, np.full(200, 0.1)], np.arange(201) % 10 == 0
    assert Reliability(stated[1:], happened[1:]).p_value == 1
    assert Reliability(stated, happened).p_value == pytest.approx(1e-9 / 0.05)
    assert Reliability(stated, happened).fault == "too sure"
    assert Reliability(np.r_[0, stated[1:]], happened).p_value < 1e-100


def test_a_frequency_outside_the_band_is_a_failure():
    stated = np.full(100, 0.5)
    for count in range(101):
        test = Reliability(stated, np.arange(100) < count)
        ((low, high),) = test.band(0.05)
        assert low <= count / 100 <= high or test.p_value < 0.05
    assert (low, high) == (0.38, 0.62)
