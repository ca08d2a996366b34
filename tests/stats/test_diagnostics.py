import numpy as np
import pytest
from arviz_stats.base import array_stats
from helpers import oracle
from scipy import signal, stats

from sbcflow.stats import chains
from sbcflow.stats.importance import smooth


@pytest.mark.parametrize("case", oracle("mcmc_diagnostics"), ids=lambda case: case["name"])
def test_mixing_matches_the_r_package(case):
    draws = np.array(case["draws_by_chain"])
    result = chains.mixing(draws[..., None])
    for name in ("rhat", "ess_bulk", "ess_tail"):
        assert getattr(result, name)[0] == pytest.approx(case[name], rel=1e-6)
    assert result.relative_mcse[0] * draws.std(ddof=1) == pytest.approx(case["mcse_mean"], rel=1e-6)


@pytest.mark.parametrize(
    ("count", "length"), [(4, 1000), (2, 301), (1, 203), (1, 7), (3, 4), (30, 5), (4, 9), (9, 12)]
)
@pytest.mark.slow
def test_mixing_matches_arviz(rng, count, length):
    noise = rng.normal(size=(6, count, length))
    plain = np.vstack([signal.lfilter([1], [1, -r], noise) for r in (-0.9, -0.3, 0, 0.6, 0.999)])
    apart = plain + np.arange(count)[:, None]
    values = np.vstack([plain, apart, plain.round(), plain > 1, np.exp(plain / 4), 1e9 + plain])
    draws = np.moveaxis(values, 0, -1)
    draws = draws[..., chains.varies(draws)]
    result, values = chains.mixing(draws), np.moveaxis(draws, -1, 0)

    centred = values - values.mean(axis=(1, 2), keepdims=True)
    with np.errstate(all="ignore"):
        rhat = np.nan_to_num(array_stats.rhat(values), nan=np.inf)
        expected = {
            "ess_bulk": array_stats.ess(values, method="bulk"),
            "ess_tail": array_stats.ess(values, method="tail", prob=0.05),
            "relative_mcse": array_stats.mcse(centred) / centred.std(axis=(1, 2), ddof=1),
        }
    if count > 1:  # ArviZ gives no R-hat of one chain
        # Where no half of a chain moves, R-hat is a division by 0 or by rounding error.
        np.testing.assert_allclose(np.minimum(result.rhat, 1e6), np.minimum(rhat, 1e6), rtol=1e-10)
    for name, wanted in expected.items():
        np.testing.assert_allclose(getattr(result, name), wanted, rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("length", [6, 200])
def test_the_rhat_of_one_chain_compares_its_halves(rng, length):
    def of_halves(values):
        scores = stats.norm.ppf((stats.rankdata(values) - 3 / 8) / (length + 1 / 4)).reshape(2, -1)
        ratio = scores.mean(axis=1).var(ddof=1) / scores.var(axis=1, ddof=1).mean()
        return (ratio + 1 - 2 / length) ** 0.5

    noise, rise = rng.normal(size=length), np.linspace(0, 2, length)
    for chain in (noise, noise + rise, noise * np.exp(rise)):
        expected = max(of_halves(chain), of_halves(np.abs(chain - np.median(chain))))
        assert chains.mixing(chain[None, :, None]).rhat[0] == pytest.approx(expected)


@pytest.mark.parametrize("length", [40, 42, 44, 47, 400])
def test_ess_matches_arviz_wherever_the_autocorrelation_ends(rng, length):
    noise = rng.normal(size=(4, 4, length))
    values = np.vstack([signal.lfilter([1], [1, -r], noise) for r in np.linspace(0.5, 0.95, 10)])
    result = chains.mixing(np.moveaxis(values, 0, -1))
    np.testing.assert_allclose(result.ess_bulk, array_stats.ess(values, method="bulk"), rtol=1e-10)


def test_draws_that_differ_only_in_their_last_digits_keep_their_order(rng):
    steps = rng.integers(1, 500, (4, 100, 3)) * 1.0
    steps[0, 0] = 0
    close = np.where(steps, 1 + steps * 2.0**-52, 0)
    np.testing.assert_array_equal(chains.mixing(close).ess_bulk, chains.mixing(steps).ess_bulk)


def test_quantities_mix_alike_in_one_array_or_in_several(rng):
    draws = rng.normal(size=(4, 1000, 12))
    given = draws.copy()
    apart = chains.mixing(draws[..., :11], draws[..., :0], draws[..., 11:])
    np.testing.assert_array_equal(apart, chains.mixing(draws))
    np.testing.assert_array_equal(draws, given)


def test_copies_of_a_draw_count_once_but_whole_numbers_are_no_copies(rng):
    distinct = rng.normal(size=(100, 2))
    copied, counts = np.repeat(distinct, 10, axis=0), rng.poisson(3, (1000, 1)) * 1.0
    assert chains.effective_among_copies(distinct) == 100
    for draws in (copied, 1e-30 * copied, 1e30 * copied, np.hstack([copied, counts])):
        assert chains.effective_among_copies(draws) == 100
    assert chains.effective_among_copies(counts) == 1000
    assert chains.effective_among_copies(np.vstack([distinct, 0 * distinct])) == 200


def test_chains_too_short_to_split_do_not_look_mixed(rng):
    result = chains.mixing(rng.normal(size=(50, 3, 1)))
    assert (result.rhat[0], result.ess_bulk[0], result.ess_tail[0]) == (np.inf, 0, 0)


def test_energy_fractions_match_arviz(rng):
    energy = rng.normal(size=(3, 200)).cumsum(axis=1)
    np.testing.assert_allclose(chains.energy_fractions(energy), array_stats.bfmi(energy))


def test_one_chain_that_drifts_has_a_large_rhat(rng):
    draws = rng.normal(size=(1, 1000, 2)) + np.linspace(0, 3, 1000)[:, None] * [0, 1]
    steady, drifting = chains.mixing(draws).rhat
    assert steady < 1.01 < 1.1 < drifting


def test_chains_stuck_at_different_values_do_not_look_mixed():
    result = chains.mixing(np.arange(4.0)[:, None, None] * np.ones((4, 500, 1)))
    assert result.rhat[0] > 2
    assert result.ess_bulk[0] < 10


def test_squared_jump_is_two_for_independent_draws(rng):
    jump = chains.mixing(1e6 * rng.normal(size=(4, 2500, 1))).squared_jump[0]
    assert jump == pytest.approx(2, abs=4 * 2 / np.sqrt(10_000))  # 2 (1 − r), and r has sd 1/√n


def test_only_quantities_that_vary_are_watched():
    columns = [[1, 1 + 2e-16], [0, np.nan], [np.inf, np.inf], [0, np.inf], [1e9, 1e9 + 1]]
    assert chains.varies(np.array(columns).T[None]).tolist() == [False, False, False, True, True]


def test_the_rhat_limit_widens_slowly_with_the_number_of_quantities():
    assert chains.rhat_limit(1, 4) == pytest.approx(1.01)
    assert 1.01 < chains.rhat_limit(10, 4) < chains.rhat_limit(2000, 4) < 1.025


@pytest.mark.parametrize("case", oracle("psis"), ids=lambda case: str(case["target_sd"]))
def test_psis_matches_the_r_package(case):
    result = smooth(np.array(case["log_ratios"]))
    assert result.k_hat == pytest.approx(case["k_hat"], rel=1e-6)
    assert result.importance_ess == pytest.approx(case["smoothed_ess"], rel=1e-6)


def test_too_few_weights_to_have_a_tail_do_not_look_reliable(rng):
    assert {smooth(rng.normal(size=count)).k_hat for count in range(1, 21)} == {np.inf}


# ArviZ rounds the tail's length down, and at these counts there is nothing to round.
@pytest.mark.parametrize("count", [30, 100, 256, 900, 3600])
@pytest.mark.parametrize("spread", [1e-6, 0.1, 1, 30])
def test_psis_matches_arviz(rng, count, spread):
    plain = spread * rng.standard_t(5, count)
    for log_ratios in (plain, -(plain**2) / spread, np.append(plain[3:], [-np.inf] * 3)):
        log_weights, k_hat = array_stats.psislw(-log_ratios)  # it negates its input
        result = smooth(log_ratios)
        assert result.k_hat == pytest.approx(k_hat, rel=1e-9)
        np.testing.assert_allclose(result.weights, np.exp(log_weights), rtol=1e-9, atol=1e-300)


def test_degenerate_weights_never_give_nan(rng):
    equal = smooth(np.full(1000, -7.0))
    assert (equal.k_hat, equal.importance_ess) == (-np.inf, pytest.approx(1000))
    extreme = smooth(rng.normal(0, 1e5, 1000))
    assert extreme.k_hat > 0.7
    assert extreme.importance_ess < 2
    assert smooth(np.full(1000, np.nan))[1:] == (np.inf, 0)
    partly = smooth(np.where(rng.random(1000) < 0.2, -np.inf, rng.normal(0, 0.1, 1000)))
    assert partly.k_hat < 0.7
    assert partly.weights.sum() == pytest.approx(1)
