"""A check that cannot tell is inconclusive, and never passes."""

import numpy as np
import pytest

from sbcflow.algorithms import METHODS
from sbcflow.fit.checks import checks_of
from sbcflow.fit.derived import agree
from sbcflow.fit.findings import overall
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.models.draws import Draws
from sbcflow.observed.distances import distance_check, measure_distance
from sbcflow.observed.reference import Reference
from sbcflow.observed.scores import loo_check, loo_columns
from sbcflow.report.tree import summary_table
from sbcflow.stats.loo import Loo


def fit_of(draws, sampler=None, log_ratios=None, **diagnostics):
    names = ("x", "y")[: draws.shape[-1]]
    draws = Draws(names, draws, "", sampler or {}, diagnostics, log_ratios=log_ratios)
    return Fit("ok", "", 1, diagnostics, draws=draws)


def health_of(fit, method="python"):
    return Health(fit.draws, METHODS[method])


def verdicts(fit, method="python"):
    return {check.name: check.verdict for check in checks_of(health_of(fit, method))}


def distance_of(draws, reference, rng):
    reference = Reference.of("exact", fit_of(reference), METHODS["exact"])
    return measure_distance(health_of(fit_of(draws)), reference, ["x", "y"], rng).check


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("python", {"Accuracy": "inconclusive"}),
        ("svgd", {"Accuracy": "inconclusive"}),
        ("exact", {"Accuracy": "inconclusive"}),
        ("ensemble", {"Convergence": "pass", "Accuracy": "inconclusive"}),
        ("nested", {"Convergence": "pass"}),
    ],
)
def test_only_a_method_with_a_test_of_convergence_passes_one(rng, method, expected):
    assert verdicts(fit_of(rng.normal(size=(1000, 1))), method) == expected


def test_a_fit_with_no_checks_does_not_pass():
    assert overall([]) == "inconclusive"


@pytest.mark.parametrize(
    ("k_hat", "count", "verdict"),
    [
        (0.6, 1000, "pass"),
        (0.6, 100, "inconclusive"),
        (np.nan, 1000, "inconclusive"),
        (np.inf, 1000, "fail"),
    ],
)
def test_k_hat_passes_only_if_the_draws_can_vouch_for_it(rng, k_hat, count, verdict):
    fit = fit_of(rng.normal(size=(count, 1)), log_ratios=np.zeros(count), k_hat=k_hat)
    assert verdicts(fit, "flow") == {"k-hat": verdict}


def test_sampler_statistics_that_are_nan_are_inconclusive(rng):
    sampler = dict.fromkeys(["diverging", "energy"], np.full((4, 1000), np.nan))
    found = verdicts(fit_of(rng.normal(size=(4, 1000, 1)), sampler))
    assert (found["Divergences"], found["E-BFMI"]) == ("inconclusive", "inconclusive")


def test_draws_that_are_no_numbers_fail_but_padding_does_not(rng):
    draws = rng.normal(size=(1000, 2))
    assert verdicts(fit_of(draws * np.nan))["Numbers"] == "fail"
    assert verdicts(fit_of(np.where(draws > 2, np.inf, draws)))["Numbers"] == "fail"
    assert "Numbers" not in verdicts(fit_of(draws * [1, np.nan]))


def test_a_pareto_k_that_is_nan_counts_as_high():
    result = Loo(np.full(3, -1.0), np.array([0.1, np.nan, 0.2]), np.zeros(3))
    assert loo_columns(result, 4000)["high_pareto_k"] == 1
    assert loo_check(result, 4000, [], is_corrected=False).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("distance", "noise", "verdict"),
    [(0.3, 0.16, "pass"), (0.33, 0.16, "fail"), (0.1, 0.17, "inconclusive"), (1.3, 0.6, "fail")],
)
def test_a_distance_passes_only_if_it_could_have_seen_half_an_sd(distance, noise, verdict):
    assert distance_check(distance, noise).verdict == verdict


def test_copies_count_as_copies_in_the_mcse_the_ess_and_the_distance(rng):
    draws = np.repeat(rng.normal(size=(20, 1)), 50, axis=0)
    health = health_of(fit_of(draws))
    assert health.effective_draws == 20
    mcse = summary_table(health, ["x"])["mcse_mean"].item()
    assert mcse == pytest.approx(draws.std(ddof=1) / 20**0.5)
    assert verdicts(fit_of(draws))["ESS"] == "fail"
    assert distance_of(draws, rng.normal(size=(20_000, 1)), rng).verdict == "inconclusive"


def test_resampled_draws_are_worth_no_more_than_their_weights(rng):
    health = health_of(fit_of(rng.normal(size=(1000, 1)), importance_ess=21), "pathfinder")
    assert health.effective_draws == pytest.approx(1 / (1 / 1000 + 1 / 21))


def test_a_quantity_that_the_reference_cannot_measure_leaves_the_distance_inconclusive(rng):
    draws, reference = rng.normal(size=(1000, 2)), rng.normal(size=(20_000, 2))
    for partial in (reference[:, :1], reference * [1, np.nan], reference * [1, 0]):
        assert distance_of(draws, partial, rng).verdict == "inconclusive"
    assert distance_of(draws * [1, 0], reference * [1, 0], rng).verdict == "pass"


def test_a_reference_needs_checks_that_could_tell_unless_it_is_the_users_own(rng):
    fit = fit_of(rng.normal(size=(1000, 1)))
    methods = ("exact", "python", "nested", "ensemble", "svgd", "pathfinder")
    refused = [name for name in methods if Reference.of(name, fit, METHODS[name]).trouble]
    assert refused == ["ensemble", "svgd", "pathfinder"]
    unknown = fit_of(fit.draws.values, k_hat=np.nan)
    assert "could not tell" in Reference.of("flow", unknown, METHODS["flow"]).trouble


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_nothing_depends_on_the_units(rng, unit):
    draws = rng.normal(size=(1, 1000, 1)).cumsum(axis=1)
    plain, scaled = (summary_table(health_of(fit_of(draws * u)), ["x"]) for u in (1, unit))
    assert scaled["mcse_mean"].item() / unit == pytest.approx(plain["mcse_mean"].item())
    assert scaled["r_hat"].item() == pytest.approx(plain["r_hat"].item(), rel=1e-3)
    values = unit * np.array([1.0, 2.0])
    assert agree(values, values * (1 + 1e-9))
    assert not agree(values, values[::-1])
