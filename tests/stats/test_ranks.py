import numpy as np
from helpers import assert_share
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sbcflow.stats.ranks import distinct_rows, rank


def ranks_of(truth, draws, seed=0):
    truth, draws = np.atleast_1d(truth) * 1.0, np.array(draws, dtype=float)
    return rank(truth, draws.reshape(len(draws), -1), lambda c: np.random.default_rng([seed, c]))


def test_ties_are_broken_evenly_and_by_the_seed():
    ranks = [ranks_of(1, [0, 0, 1, 1, 1], seed).rank[0] for seed in range(2000)]
    assert set(ranks) == {2, 3, 4, 5}
    for value in range(2, 6):
        assert_share(ranks.count(value), 2000, 0.25)
    assert ranks[:50] == [ranks_of(1, [0, 0, 1, 1, 1], seed).rank[0] for seed in range(50)]


def test_infinity_ties_only_with_itself():
    results = [ranks_of(np.inf, [-np.inf, 1e308, np.inf], seed) for seed in range(30)]
    assert {result.rank[0] for result in results} == {2, 3}
    assert results[0].ties[0] == 1
    assert ranks_of(1e308, [np.inf, -np.inf]).ties[0] == 0


def test_nan_is_counted_and_not_ranked():
    result = ranks_of([0, 0, np.nan], [[-1, -1, 1], [np.nan, 1, 2]])
    np.testing.assert_equal(result.rank, [np.nan, 1, np.nan])
    assert result.nan_draws.tolist() == [1, 0, 0]


def test_rounding_error_is_a_tie_but_a_small_difference_in_a_large_value_is_not():
    assert ranks_of(1, [1 - 2e-16, 1, 1 + 4e-16]).ties[0] == 3
    result = ranks_of(1e9, 1e9 + np.array([-1, -1e-3, 1e-3, 1]))
    assert (result.rank[0], result.ties[0]) == (2, 0)


def test_a_sum_that_is_zero_but_for_rounding_ties_and_a_tiny_quantity_does_not(rng):
    centred = rng.normal(size=(100, 5))
    centred -= centred.mean(axis=1, keepdims=True)
    pool = np.column_stack([centred.sum(axis=1), centred.mean(axis=1), 1e-30 * centred[:, 0]])
    assert ranks_of([0, 0, pool[0, 2]], pool[1:]).ties.tolist() == [99, 99, 0]
    pool[1:, 2] = 5e-13
    assert ranks_of(pool[0], pool[1:]).rank[2] == 0


@given(arrays(float, (8, 3), elements=st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0])))
def test_a_rank_lies_between_the_draws_below_and_those_not_above(pool):
    truth, draws = pool[0], pool[1:]
    result = ranks_of(truth, draws)
    assert (result.rank >= (draws < truth).sum(axis=0) - result.ties).all()
    assert (result.rank <= (draws < truth).sum(axis=0) + result.ties).all()
    assert (result.ties >= (draws == truth).sum(axis=0)).all()
    np.testing.assert_equal(ranks_of(truth, draws[::-1]).rank, result.rank)


def test_rows_are_distinct_if_any_quantity_tells_them_apart():
    assert distinct_rows(np.array([[3.0, 0], [1, 0], [2, 0]])) == 3
    assert distinct_rows(np.array([[1.0, 0], [1, 1], [1, 0]])) == 2
    assert distinct_rows(np.array([[np.nan], [1], [np.nan]])) == 2
    assert distinct_rows(np.empty((3, 0))) == 1
