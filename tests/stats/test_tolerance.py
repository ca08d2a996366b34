import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sbcflow.stats import tolerance

EVEN = np.ones((1, 100), dtype=int)


def rank_chances(bias=0.0, scale=1.0):
    """The chance of each of 100 ranks under a spoilt normal posterior with very many draws."""
    return np.diff(stats.norm.cdf(bias + scale * stats.norm.ppf(np.linspace(0, 1, 101))))


def expected_counts(total, **error):
    return np.round(total * rank_chances(**error)).astype(int)[None]


def settled(counts, limit=0.05):
    return tolerance.is_within(counts, limit, 0.025), tolerance.is_beyond(counts, limit, 0.05)


def test_either_answer_needs_evidence():
    narrow = np.array([[20] + [1] * 98 + [20]])
    assert settled(EVEN) == (False, False)
    assert settled(20 * EVEN) == (True, False)
    assert settled(narrow) == (False, True)
    assert settled(100 * narrow, 0.4) == (True, False)


def test_a_bias_is_beyond_although_its_central_intervals_cover():
    counts = expected_counts(20_000, bias=0.35)
    assert tolerance.central(counts).at_most(0.025) < 0.05
    assert settled(counts) == (False, True)


def test_a_wrong_width_is_beyond_although_each_quantile_is_within():
    counts = expected_counts(20_000, scale=0.85)
    assert tolerance.one_sided(counts).at_most(0.025) < 0.05
    assert settled(counts) == (False, True)


@pytest.mark.parametrize(("hits", "total"), [(0, 7), (3, 20), (20, 20), (512, 1000)])
def test_the_binomial_bound_is_scipys(hits, total):
    exact = stats.binomtest(hits, total).proportion_ci(0.9).low
    assert tolerance.least_share(np.array([hits]), total, 0.05) == pytest.approx(exact)


@given(st.lists(st.lists(st.integers(0, 300), min_size=10, max_size=10).filter(any), min_size=1))
def test_the_interval_holds_the_estimate_and_the_answers_never_clash(rows):
    counts = np.array(rows)
    low, high = tolerance.error_at_least(counts, 0.025), tolerance.one_sided(counts).at_most(0.025)
    assert 0 <= low <= tolerance.calibration_error(counts).max() <= high < 1
    assert settled(counts, 0.2) != (True, True)


@pytest.mark.parametrize("error", [{}, {"bias": 0.2}, {"scale": 0.3}])
def test_each_bound_on_the_error_is_seldom_wrong(rng, error):
    chances, studies, level = rank_chances(**error), 300, 0.1
    true = np.abs(np.cumsum(chances) - np.arange(1, 101) / 100).max()
    samples = rng.multinomial(200, chances, (studies, 2))
    too_high = sum(tolerance.error_at_least(counts, level) > true for counts in samples)
    too_low = sum(tolerance.one_sided(counts).at_most(level) < true for counts in samples)
    assert max(too_high, too_low) <= stats.binom.isf(1e-4, studies, level)


@pytest.mark.parametrize(("bias", "answer"), [(0, 0), (0.3, 1)])
def test_the_simulations_said_to_settle_it_mostly_do_and_a_quarter_of_them_do_not(
    rng, bias, answer
):
    chances, studies = rank_chances(bias), 100
    true = 2 * stats.norm.cdf(bias / 2) - 1
    needed = round(tolerance.simulations_to_settle(true, 1, 0.05, 0.025))
    enough, too_few = (
        sum(settled(counts)[answer] for counts in rng.multinomial(total, chances, (studies, 1)))
        for total in (needed, needed // 4)
    )
    assert enough >= stats.binom.ppf(1e-4, studies, 0.8) > too_few
