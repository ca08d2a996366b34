import numpy as np
import pytest
from scipy import stats

from sbcflow.stats.halves import contrast, sides


def split_and_ranks(truth, draws, rng):
    ties = (draws == truth).sum(axis=0)
    ranks = (draws < truth).sum(axis=0) + rng.integers(ties + 1)
    return sides(truth, draws.mean(0), draws.std(0, ddof=1), len(draws))[None], ranks.astype(float)


def normal(rng, shape):
    return rng.normal(size=shape[1]) + rng.normal(size=shape)


def rare(rng, shape):
    """Most fits have the same pooled mean, which rounding must not split by the truth."""
    return 0.1 + 0.7 * (rng.random(shape) < rng.choice([0.1, 0.1, 0.1, 0.9], shape[1]))


@pytest.mark.parametrize("posterior", [normal, rare])
def test_an_exact_sampler_seldom_shows_a_contrast(rng, posterior):
    studies, level = 400, 0.05
    p_values = []
    for _ in range(studies):
        truth, *draws = posterior(rng, (10, 400))
        splits, ranks = split_and_ranks(truth, np.array(draws), rng)
        p_values.append(found.p_value if (found := contrast(ranks, splits, 9)) else 1)
    assert 0 < np.sum(np.array(p_values) < level) <= stats.binom.isf(1e-4, studies, level)


@pytest.mark.parametrize("posterior", [normal, rare])
def test_the_halves_do_not_change_if_the_truth_swaps_places_with_a_draw(rng, posterior):
    values = posterior(rng, (100, 500))
    first, second = (split_and_ranks(v[0], v[1:], rng)[0] for v in (values, values[::-1]))
    assert set(first[0]) == {-1, 1}
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("bias", "scale", "is_of_width"), [(0.3, 1, False), (0, 1.5, True)])
def test_errors_that_cancel_are_found(rng, bias, scale, is_of_width):
    centre = 3 * rng.normal(size=1000)
    sign = np.sign(centre)
    draws = centre + sign * bias + scale**sign * rng.normal(size=(99, 1000))
    splits, ranks = split_and_ranks(rng.normal(centre), draws, rng)
    found = contrast(ranks, np.vstack([rng.permutation(splits[0]), splits]), 99)
    assert (found.p_value < 1e-4, found.split, found.is_of_width) == (True, 1, is_of_width)


def test_an_error_that_is_the_same_everywhere_is_no_contrast(rng):
    centre = 3 * rng.normal(size=2000)
    draws = centre + 0.5 + 0.3 * rng.normal(size=(99, 2000))
    splits, ranks = split_and_ranks(rng.normal(centre), draws, rng)
    assert contrast(ranks, splits, 99).p_value > 1e-3


def test_the_noise_of_the_draws_alone_makes_no_halves(rng):
    splits, ranks = split_and_ranks(rng.normal(size=500), 30 * rng.normal(size=(99, 500)), rng)
    assert contrast(ranks, splits, 99) is None
