"""Whole cells, fitted by Python methods whose errors are known."""

import re

import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, assert_share, method
from scipy import stats

STICKY = """
import numpy as np
import xarray as xr
from scipy.signal import lfilter

def fit(rng, data, draws, rho):
    noise = rng.normal(size=(2, draws // 2))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    weight = data["N"] + 1
    mu = data["y"].sum() / weight + lfilter([1], [1, -rho], noise) / np.sqrt(weight)
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), mu)})})
"""


def test_an_exact_sampler_passes_and_the_reading_says_what_could_be_missed(project):
    summary = project.use(400, method="exact").run().summary
    assert (summary.verdict, summary.fits_ok, summary.fits_failed) == ("pass", 400, 0)
    assert re.search(r"400 of 400 datasets.*missed a bias under 0\.\d+ sd", summary.reading)
    assert "unused data" not in summary.reading
    mu = project.table("calibration").set_index("quantity").loc["mu"]
    assert mu.z_mean == pytest.approx(0, abs=4 / 400**0.5)
    assert mu.z_sd == pytest.approx(1.015, abs=4 / 800**0.5)  # a t with 98 degrees of freedom
    assert mu.contraction == pytest.approx(5 / 6, abs=4 * (2 / 400) ** 0.5 / 6)


def test_a_posterior_moved_up_is_too_high(project):
    summary = project.use_python(method(), 200, bias=1).run().summary
    assert (summary.verdict, project.shapes["mu"]) == ("fail", "too high")
    assert summary.reading.startswith("too high for mu: the truth is below the median in")
    mu = project.table("calibration").set_index("quantity").loc["mu"]
    assert mu.z_mean == pytest.approx(1, abs=4 / 200**0.5)
    assert mu.vsbc_p < 1e-6


def test_a_halved_sd_is_too_narrow(project):
    summary = project.use_python(method(), 500, scale=0.5).run().summary
    hits, trials = project.coverage("mu", 0.9)
    assert_share(hits, trials, 2 * stats.norm.cdf(stats.norm.ppf(0.95) / 2) - 1)
    assert summary.reading.startswith(
        f"too narrow for mu: 90% intervals cover {hits / trials:.0%} ("
    )
    assert summary.within_tolerance == "no"
    assert (
        project.table("coverage").query("quantity == 'mu' and width == 0.9").estimate.item()
        == hits / trials
    )


def test_few_simulations_can_fail_but_cannot_pass(project):
    assert project.use(99, method="exact").run().summary.verdict == "inconclusive"
    assert project.use_python(method(), 10, bias=5).run().summary.verdict == "fail"


def test_a_collapsed_fit_is_ranked_and_counts_against_the_algorithm(project):
    summary = project.use_python(method(after="mu[:] = mu.mean()"), 50).run().summary
    assert (summary.verdict, project.shapes["mu"]) == ("fail", "too narrow")
    assert summary.fits_not_converged == 50
    assert "Collapsed: 1 of 1000" in project.table("fits").message[0]


def test_sorted_draws_are_not_thinned_into_a_bias(project):
    assert project.use_python(method(after="mu.sort()"), 150).run().summary.verdict == "pass"


def test_nan_draws_are_counted_and_shown_and_never_ranked(project):
    project.use_python(method(after="mu[0] = np.nan if data['y'][0] > 0 else mu[0]"), 250, draws=99)
    summary, ranks = project.run().summary, project.table("ranks").query("quantity == 'mu'")
    assert (ranks["rank"].isna() == (ranks.nan_draws == 1)).all()
    assert summary.verdict == "inconclusive"
    assert (
        f"mu is NaN, and so not ranked, in {ranks.nan_draws.sum()} of 250 fits" in summary.reading
    )


def test_the_prior_as_posterior_fails_by_the_likelihood_and_without_one_never_passes(project):
    project.use_python(method(after="mu = rng.normal(size=draws)"), 150).run()
    assert project.shapes == {"log_likelihood": "too low", "mu": "ok"}
    assert "suspect unused data" in project.summary.reading

    project.write("simulator.py", NORMAL)
    assert project.run().summary.verdict == "inconclusive"
    assert "not seen to move the posterior" in project.summary.reading

    summary = project.use(method="exact").run().summary
    assert summary.verdict == "pass"
    assert "unused data would go unnoticed" in summary.reading


def test_a_quantity_of_the_data_does_not_pass_for_a_posterior_that_moved(project):
    extra = (
        "def quantities(params, data):\n    return {'sum': params['mu'] + 9 * data['y'].sum()}\n"
    )
    project.write("simulator.py", NORMAL + extra)
    project.use_python(method(after="mu = rng.normal(size=draws)"), 150).run()
    assert "not seen to move the posterior" in project.summary.doubts
    # Halves by that quantity are halves by the data, in which the prior is plainly off.
    assert project.shapes == {"sum": "uneven", "mu": "ok"}


def test_nothing_left_to_test_is_inconclusive(project):
    project.write(
        "simulator.py",
        """
        def simulate(rng, N): return {"one": 1.0}, {"y": rng.normal()}
        def exact_posterior(rng, data, draws): return {"one": [1.0] * draws}
        """,
    )
    summary = project.use(100, method="exact").run().summary
    assert (summary.verdict, project.shapes) == ("inconclusive", {"one": "constant"})
    assert "nothing was left to test" in summary.reading


def test_over_a_tenth_of_fits_failed_is_inconclusive(project):
    summary = project.use_python(method("assert data['y'][0] < 1, 'too big'"), 200).run().summary
    assert summary.fits_ok >= 100
    assert summary.verdict == "inconclusive"
    assert f"{summary.fits_ok} of 200 fits are usable" in summary.reading
    message = project.table("fits").query("status == 'failed'").message.iloc[0]
    assert re.search(r"AssertionError: too big\n  method.py, line 6, in fit.*truth: mu = ", message)
    assert "sbcflow" not in message


def test_sticky_chains_are_run_longer(project):
    summary = project.use_python(STICKY, 100, rho=0.95).run().summary
    fits = project.table("fits")
    assert summary.verdict == "pass"
    assert summary.fits_lengthened == 100
    assert ((fits.seconds_added > 0) & (fits.seconds_added < fits.seconds)).all()


def test_sticky_chains_of_a_set_length_read_as_not_mixing(project):
    summary = project.use_python(STICKY, 300, rho=0.95, draws=100).run().summary
    assert (summary.verdict, summary.fits_lengthened) == ("fail", 0)
    assert summary.reading.startswith("the sampler did not mix")


def test_among_many_quantities_the_worst_comes_first(project):
    project.write(
        "simulator.py",
        """
        def simulate(rng, N):
            return {"x": rng.normal(size=N)}, {"N": N}
        def exact_posterior(rng, data, draws):
            x = rng.normal(size=(draws, data["N"]))
            x[:, 1233] += 2
            return {"x": x}
        """,
    )
    project.block |= {"N": 2000, "simulations": 30}
    assert project.run().summary.worst_quantity == "x[1234]"
    assert [name for name, shape in project.shapes.items() if shape != "ok"] == ["x[1234]"]


def test_early_stopping_keeps_a_correct_cell_whole_and_stops_a_wrong_one(project):
    project.config["stop_early"] = True
    summary = project.use(300, method="exact").run().summary
    assert (summary.verdict, summary.fits_ok, summary.stopped_early) == ("pass", 300, False)
    smallest, of_halves = project.table("calibration")[["p_value", "p_halves"]].min()
    assert summary.p_value == pytest.approx(min(2 * smallest / 0.8 / 0.9, of_halves), rel=1e-6)

    summary = project.use_python(method(), 1000, scale=0.3).run().summary
    assert (summary.verdict, summary.stopped_early) == ("fail", True)
    assert summary.p_value < 0.001
    assert project.stored_fits() - 300 == summary.fits_ok == len(project.table("fits")) < 50


@pytest.mark.parametrize("useless", ["np.nan", "-np.inf"])
def test_a_likelihood_that_is_seldom_of_use_does_not_earn_the_prior_a_pass(project, useless):
    spoilt = LOG_LIKELIHOOD.rstrip() + f" + ({useless} if data['y'][0] < 3 else 0)"
    project.write("simulator.py", NORMAL + spoilt)
    project.use_python(method(after="mu = rng.normal(size=draws)"), 150).run()
    assert project.summary.verdict == "inconclusive"
    assert "not seen to move the posterior" in project.summary.reading


def test_a_constant_in_single_precision_still_ties(project):
    project.write("simulator.py", NORMAL.replace('{"mu": mu}', '{"mu": mu, "c": 0.1}'))
    after = "return {'mu': mu.astype('f4'), 'c': np.full(draws, 0.1, 'f4')}"
    assert project.use_python(method(after=after)).run().shapes == {"mu": "ok", "c": "constant"}


def test_chains_that_are_rightly_sure_of_a_whole_number_are_not_too_short(project):
    project.write("simulator.py", "def simulate(rng, N): return 2 * [{'k': rng.integers(9)}]")
    source = """
    import numpy as np, xarray as xr
    def fit(rng, data, draws):
        posterior = xr.Dataset({"k": (("chain", "draw"), np.full((2, draws), data["k"]))})
        stats = xr.Dataset({"step": ("chain", [1.0, 2.0])})
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})
    """
    assert project.use_python(source).run().summary.fits_too_short == 0
