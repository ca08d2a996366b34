"""Shape, power, symmetry and the e-process, on the ranks of a normal posterior with known error."""

import itertools

import numpy as np
import pytest
from helpers import assert_share
from scipy import special, stats

from sbcflow.stats import uniformity
from sbcflow.stats.movement import follows_truth
from sbcflow.stats.power import detectable
from sbcflow.stats.ranks import count_ranks
from sbcflow.stats.sequential import EProcess, log_ratio_table
from sbcflow.stats.shape import shape
from sbcflow.stats.symmetry import symmetry_p_value


def normal_ranks(rng, size, bias=0.0, scale=1.0):
    return rng.binomial(99, special.ndtr((rng.normal(size=size) - bias) / scale))


@pytest.mark.parametrize(
    ("bias", "scale", "expected"),
    [
        *[(bias, 1, "too high") for bias in (0.3, 1, 3, 20)],
        *[(bias, 1, "too low") for bias in (-0.3, -1, -20)],
        *[(0, scale, "too narrow") for scale in (0.8, 0.5, 1e-6)],
        *[(0, scale, "too wide") for scale in (1.3, 2, 1000)],
    ],
)
def test_shape_names_the_error(rng, bias, scale, expected):
    assert shape(count_ranks(normal_ranks(rng, 1000, bias, scale), 99)) == expected


def test_a_wave_in_the_ranks_is_irregular():
    assert (
        shape(np.round(50 + 25 * np.cos(np.linspace(0, 6 * np.pi, 100) + 1.5)).astype(int))
        == "irregular"
    )


@pytest.mark.parametrize(("total", "alpha"), [(100, 0.05), (1000, 0.005), (12_000, 0.05)])
@pytest.mark.slow
def test_the_error_that_a_pass_states_is_caught_four_times_in_five(rng, total, alpha):
    size, (lower, upper) = detectable(alpha, total, 100), uniformity.band(alpha, total, 100)
    for bias, scale in [(size.bias, 1), (0, 1 / size.narrow), (0, size.wide)]:
        ranks = normal_ranks(rng, (1000, total), bias, scale)
        below = np.array([count_ranks(row, 99).cumsum()[:-1] for row in ranks])
        caught = ((below < lower) | (below > upper)).any(axis=1).sum()
        # The size is rounded up by as much as 2%, which adds up to 3 points of power.
        assert stats.binom.ppf(1e-4, 1000, 0.8) <= caught <= stats.binom.isf(1e-4, 1000, 0.83)


@pytest.mark.parametrize("length", [1, 2, 7, 10])
def test_symmetry_p_value_equals_a_count_of_all_walks(rng, length):
    sides = np.array(list(itertools.product([0, 1], repeat=length)))
    farthest = np.abs((2 * sides - 1).cumsum(axis=1)).max(axis=1)
    for high, reach in zip(sides, farthest, strict=True):
        counts = np.concatenate([1 - high, [3], high[::-1]])  # the centre has no side
        assert symmetry_p_value(counts, rng) == pytest.approx(np.mean(farthest >= reach))


@pytest.mark.slow
def test_symmetry_keeps_its_level_among_ties_and_sees_bias_but_not_width(rng):
    def rejections(studies, total, **error):
        counts = (count_ranks(normal_ranks(rng, total, **error), 99) for _ in range(studies))
        return sum(symmetry_p_value(own, rng) < 0.05 for own in counts)

    assert_share(rejections(1000, 10_000, scale=0.5), 1000, 0.05)
    assert rejections(20, 1000, bias=0.3) == 20


def test_each_likelihood_ratio_has_mean_one_under_uniform_ranks():
    np.testing.assert_allclose(np.exp(log_ratio_table(100)[:-1]).mean(axis=0), 1)


def stops_after(ranks, level):
    process = EProcess(ranks.shape[1], 99)
    for row in ranks:
        process.add(row * 1.0)
        if process.rejects(level):
            return process.simulations
    return np.inf


@pytest.mark.slow
def test_the_e_process_keeps_its_level_under_constant_watch(rng):
    stopped = sum(stops_after(normal_ranks(rng, (150, 2)), 0.05) < np.inf for _ in range(400))
    assert stopped <= stats.binom.ppf(1 - 1e-4, 400, 0.05)


def test_the_e_process_soon_stops_a_halved_sd(rng):
    assert (
        np.median([stops_after(normal_ranks(rng, (200, 1), scale=0.5), 0.01) for _ in range(51)])
        < 50
    )


def test_movement_is_seen_under_a_heavy_tailed_prior_and_not_imagined(rng):
    truth = rng.standard_cauchy((200, 3))
    assert follows_truth(truth, truth + rng.standard_cauchy((200, 3)))
    assert not follows_truth(truth, rng.standard_cauchy((200, 3)))
    assert not follows_truth(truth, np.zeros((200, 3)))
