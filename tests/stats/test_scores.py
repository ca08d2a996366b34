import warnings

import arviz_stats
import numpy as np
import pytest
from arviz_base import from_dict
from scipy import stats

from sbcflow.stats.distance import distances, divergence_bound, error_bounds
from sbcflow.stats.loo import loo, tail_probability, total

Y = np.array([1.2, 2.0, 0.3, 1.9, 2.5, 0.8, 1.1, -0.2, 1.4, 1.6])
POSTERIOR = stats.norm(Y.sum() / 11, 11**-0.5)
EXACT_LOO = stats.norm((Y.sum() - Y) / 10, 1.1**0.5).logpdf(Y)


def log_lik(mu):
    return stats.norm(mu[:, None]).logpdf(Y)


def test_loo_is_arvizs(rng):
    values = log_lik(POSTERIOR.rvs(2500, rng))  # a square, so that no tail's length is rounded
    tree = from_dict(
        {"posterior": {"mu": values[None, :, 0]}, "log_likelihood": {"y": values[None]}}
    )
    with warnings.catch_warnings(action="ignore"):
        theirs, ours = arviz_stats.loo(tree, pointwise=True, reff=1), loo(values)
    assert ours.elpd == pytest.approx(theirs.elpd_i.values)
    assert ours.pareto_k == pytest.approx(theirs.pareto_k.values)
    assert (*total(ours.elpd), ours.penalty.sum()) == pytest.approx(
        (theirs.elpd, theirs.se, theirs.p)
    )


def test_the_correction_takes_an_approximations_error_out_of_loo(rng):
    shifted = stats.norm(POSTERIOR.mean() + POSTERIOR.std(), 1.5 * POSTERIOR.std())
    corrected, plain = [], []
    for mu in shifted.rvs((20, 2000), rng):
        ratios = POSTERIOR.logpdf(mu) - shifted.logpdf(mu) + 17
        corrected.append(loo(log_lik(mu), ratios).elpd.sum())
        plain.append(loo(log_lik(mu)).elpd.sum())
    assert stats.ttest_1samp(corrected, EXACT_LOO.sum()).pvalue > 1e-4
    assert stats.ttest_1samp(plain, EXACT_LOO.sum()).pvalue < 1e-10


def test_an_observation_that_no_parameter_bears_on_scores_its_own_density():
    result = loo(np.full((1000, 1), -2.0))
    assert (result.elpd[0], result.pareto_k[0]) == (pytest.approx(-2), -np.inf)


def test_ties_count_half_in_a_tail_probability():
    assert tail_probability(np.array([0, 0, 0, 1, np.nan]), 0) == 0.625
    assert tail_probability(np.zeros(9), 0) == 0.5


def test_distances_are_in_the_references_sds(rng):
    reference = rng.normal(1e6, 1e-3, (20_000, 1))
    draws = rng.normal(1e6 + 1e-3, 0.5e-3, (5000, 1))
    result, _ = distances(draws, reference, (5000, 20_000), rng)
    assert abs(result.mean_error - 1) < 2 * result.mean_noise
    assert abs(result.sd_error + 0.5) < 2 * result.sd_noise
    scipys = stats.wasserstein_distance(draws[:, 0], reference[:, 0]) / reference.std()
    assert result.wasserstein == pytest.approx(scipys, rel=0.01)


@pytest.mark.slow
def test_a_perfect_sampler_exceeds_its_noise_one_time_in_twenty(rng):
    shares = []
    for _ in range(12):  # within one call, the quantities share the error of the noise's estimate
        draws, reference = rng.gamma(5, size=(500, 100)), rng.gamma(5, size=(2000, 100))
        result, of_largest = distances(draws, reference, (500, 2000), rng)
        shares.append(np.mean(np.abs(result[::2]) > result[1::2], axis=1))
        assert of_largest > np.median(result.wasserstein_noise)
    assert (stats.ttest_1samp(shares, 0.05).pvalue > 1e-4).all()


@pytest.mark.parametrize(("shift", "scale"), [(0.1, 1), (0.5, 1.3), (0, 2)])
def test_the_bounds_hold_and_match_their_closed_form(rng, shift, scale):
    approximation = stats.norm(shift, scale)
    draws = approximation.rvs((20, 20_000), rng)
    found = [divergence_bound(stats.norm.logpdf(x) - approximation.logpdf(x) + 3) for x in draws]
    spread = 2 * scale**2 - 1
    renyi = np.log(scale**2 / spread**0.5) + shift**2 / spread
    kullback_leibler = (scale**2 + shift**2 - 1) / 2 - np.log(scale)
    assert stats.ttest_1samp(found, renyi + 2 * kullback_leibler).pvalue > 1e-4
    on_mean, on_sd = error_bounds(draws[0][:, None], found[0])
    assert on_mean > shift
    assert on_sd > scale - 1
