import itertools

import numpy as np
import pytest
from helpers import assert_share, oracle
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sbcflow.stats import uniformity


@pytest.mark.parametrize("case", oracle("ecdf_bands"), ids=str)
def test_pointwise_level_matches_the_r_package(case):
    sizes = case["simulations"], case["possible_ranks"]
    ours, theirs = uniformity.pointwise_level(0.05, *sizes), case["pointwise_level"]
    if sizes == (100, 20):
        # R's optimiser rests on a step whose size is 4.6%. There is a later one that is under 5%.
        assert 0.046 < uniformity.size(theirs, *sizes) < uniformity.size(ours, *sizes) < 0.05
    else:
        assert ours == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize(("total", "possible"), [(1, 2), (7, 4), (12, 3), (5, 6)])
def test_p_value_equals_a_count_of_all_outcomes(total, possible):
    outcomes = np.array(
        [c for c in itertools.product(range(total + 1), repeat=possible) if sum(c) == total]
    )
    chances = stats.multinomial.pmf(outcomes, total, np.full(possible, 1 / possible))
    below, share = outcomes.cumsum(axis=1)[:, :-1], np.arange(1, possible) / possible
    tails = np.minimum(
        stats.binom.cdf(below, total, share), stats.binom.sf(below - 1, total, share)
    )
    gammas = 2 * tails.min(axis=1)
    for counts, gamma in zip(outcomes, gammas, strict=True):
        expected = chances[gammas <= gamma * (1 + 1e-9)].sum()
        assert uniformity.p_value(counts) == pytest.approx(expected, rel=1e-9)


def test_a_tiny_p_value_is_exact():
    # Only "all ranks lowest" and "all ranks highest" are this extreme.
    assert uniformity.p_value(np.eye(100, dtype=int)[0] * 100) == pytest.approx(2e-200, 1e-8, 0)
    assert uniformity.p_value(np.eye(100, dtype=int)[0] * 1000) == uniformity.SMALLEST_P


@settings(max_examples=60)
@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 7, 50, 400]),
    st.sampled_from([10, 21, 100]),
    st.sampled_from([0.5, 0.05, 0.001]),
    st.floats(0.6, 1.6),
)
@pytest.mark.slow
def test_the_curve_leaves_its_band_exactly_when_p_is_below_alpha(seed, total, possible, alpha, a):
    rng = np.random.default_rng(seed)
    counts = np.bincount(rng.binomial(possible - 1, rng.beta(a, 1, total)), minlength=possible)
    lower, upper = uniformity.band(alpha, total, possible)
    below = counts.cumsum()[:-1]
    assert ((below < lower) | (below > upper)).any() == (uniformity.p_value(counts) < alpha)


@pytest.mark.parametrize("total", [500, 100_000])
@pytest.mark.slow
def test_uniform_ranks_leave_the_band_at_the_stated_rate(rng, total):
    below = rng.multinomial(total, np.full(100, 0.01), 20_000).cumsum(axis=1)[:, :-1]
    lower, upper = uniformity.band(0.05, total, 100)
    assert_share(((below < lower) | (below > upper)).any(axis=1).sum(), 20_000, 0.05)


def test_holm():
    adjusted = uniformity.holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, 0.09, 0.025, 0.9])
