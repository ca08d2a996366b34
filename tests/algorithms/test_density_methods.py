"""The methods that work on a log density in Python, on posteriors that are known exactly."""

import runpy

import numpy as np
import pytest
from helpers import POISSON, ROOT, density_of
from scipy import stats

from sbcflow.algorithms import METHODS
from sbcflow.algorithms.method import Problem
from sbcflow.algorithms.shared.layers import Flow, autoregressive, sinh_arcsinh
from sbcflow.core.errors import FitFailed
from sbcflow.models.hamiltonian import Chain
from sbcflow.models.opening import open_program
from sbcflow.stats import chains, importance

NAMES = ["ehmc", "nested", "svgd", "renyi", "flow", "ensemble"]
GAUSSIAN = """data { int D; vector[D] m; matrix[D, D] L; } parameters { vector[D] x; }
model { target += multi_normal_cholesky_lpdf(x | m, L) + 3; }"""
CORRELATION = np.full((3, 3), 0.8) + 0.2 * np.eye(3)


@pytest.fixture
def fit(tmp_path):
    def run(name, code, data=None, **given):
        (path := tmp_path / "program.stan").write_text(code)
        method, model = METHODS[name], open_program(path)
        settings = method.settings(**given)
        draws = settings.fixed_draws() or settings.default_draws()
        return method.fit(Problem(model.bind(data or {}, tmp_path), draws, None), settings, 1)

    return run


def gaussian(scales=(1, 1, 1), means=(1, -2, 3)):
    factor = np.diag(scales) @ np.linalg.cholesky(CORRELATION)
    return GAUSSIAN, {"D": 3, "m": np.array(means), "L": factor}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("scales", "means"), [((1, 1, 1), (1, -2, 3)), ((1e-3, 1, 1e4), (5, -30, 3e4))]
)
def test_a_gaussian_is_recovered_whatever_its_scales(fit, name, scales, means):
    family = {"family": "fullrank"} if name == "renyi" else {}
    posterior = fit(name, *gaussian(scales, means), **family)
    standard = (posterior.values.reshape(-1, 3) - means) / scales
    assert not posterior.trouble
    if name == "ensemble":  # a rise of 1e-5 is left at 0.005 sd
        assert np.abs(standard).max() < 0.02
        return
    # Four standard errors of 500 independent draws, which each method should at least be worth.
    np.testing.assert_allclose(standard.mean(axis=0), 0, atol=4 / 500**0.5)
    np.testing.assert_allclose(np.cov(standard.T), CORRELATION, atol=4 * (2 / 500) ** 0.5)
    if posterior.find_log_ratios:
        assert importance.smooth(posterior.find_log_ratios()).importance_ess > 900
    if name == "nested":
        found = posterior.diagnostics
        assert found["log_integral"] == pytest.approx(3, abs=4 * found["log_evidence_sd"])
        assert found["log_evidence_sd"] < 0.3


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_a_location_and_a_scale_far_from_the_start_are_found(fit, rng, name, scale):
    code = """data { vector[50] y; } parameters { real mu; real<lower=0> sigma; }
    model { y ~ normal(mu, sigma); target += -log(sigma); }"""
    y = scale * rng.normal(50, 1, 50)
    mu, sigma = fit(name, code, {"y": y}).values.reshape(-1, 2).T
    assert mu.mean() == pytest.approx(y.mean(), abs=4 * stats.sem(y) / 500**0.5)
    # The posterior sd of sigma is a tenth of it, and its mode, median and mean lie within 3%.
    assert np.median(sigma) == pytest.approx(y.std(ddof=1), rel=0.03)


def test_renyi_widens_as_alpha_falls_and_is_mean_field_at_one(fit):
    fits = [fit("renyi", *gaussian(), alpha=alpha, draws=4000) for alpha in (2, 1, 0.5, 0)]
    widths = np.array([posterior.values.std(axis=0).mean() for posterior in fits])
    assert (widths[1:] / widths[:-1] > 1.05).all()
    assert widths[1] == pytest.approx(np.linalg.inv(CORRELATION)[0, 0] ** -0.5, rel=0.05)


def test_a_flow_bends_where_no_normal_can(fit):
    code = "parameters { real a; real b; } model { a ~ normal(0, 1); b ~ normal(a^2 / 2, 0.5); }"
    flow, normal = fit("flow", code), fit("renyi", code, family="fullrank", alpha=1)
    assert flow.find_log_ratios().var() < normal.find_log_ratios().var() / 4


def test_a_flows_determinant_and_gradient_agree_with_finite_differences(rng):
    order = np.arange(3.0)
    flow = Flow(
        [sinh_arcsinh(3), autoregressive(order, 4, rng), autoregressive(order[::-1], 4, rng)]
    )
    weights, x = flow.start + rng.normal(0, 0.3, len(flow.start)), rng.normal(size=(5, 3))

    def differences(function, at):
        return (
            np.array([function(at + h) - function(at - h) for h in 1e-6 * np.eye(len(at))]) / 2e-6
        )

    def objective(weights):
        mapped, log_determinant, _ = flow(weights, x)
        return np.sin(mapped).sum() + log_determinant.sum()

    mapped, log_determinant, back = flow(weights, x)
    np.testing.assert_allclose(back(np.cos(mapped)), differences(objective, weights), atol=1e-6)
    jacobian = differences(lambda point: flow(weights, point[None])[0][0], x[0])
    assert log_determinant[0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


TWO_MODES = """parameters { real x; }
model { target += log_mix(0.25, normal_lpdf(x | -2, 0.1), normal_lpdf(x | 2, 0.1)); }"""


@pytest.mark.slow
def test_nested_weighs_two_modes_and_an_ensemble_only_finds_them(fit):
    nested = fit("nested", TWO_MODES, nlive=300, draws=1000)
    # The share of the first batch's live points in each mode is about binomial.
    assert (nested.values < 0).mean() == pytest.approx(0.25, abs=4 * (0.25 * 0.75 / 300) ** 0.5)
    assert set(fit("ensemble", TWO_MODES).values.round(2).flat) == {-2, 2}


def test_nested_gives_no_evidence_when_cut_short(fit):
    cut = fit("nested", *gaussian(), maxcall=300)
    assert "log_integral" not in cut.diagnostics
    assert cut.trouble == "Nested sampling reached maxcall."


def test_ehmc_measures_half_an_orbit_and_that_does_not_change_its_proposal(tmp_path):
    code = "parameters { vector[200] x; } model { x ~ std_normal(); }"
    start = np.random.default_rng(0).normal(size=200)
    plain, exploring = (
        Chain(density_of(tmp_path, code), start, np.random.default_rng(1)) for _ in range(2)
    )
    plain.move(0.05, 7)
    assert exploring.move(0.05, 7, 1000).steps_to_u_turn * 0.05 == pytest.approx(np.pi, abs=0.3)
    np.testing.assert_equal(plain.point, exploring.point)
    assert (plain.point != start).all()


def test_ehmc_is_exact_beside_a_wall_and_reports_hitting_it(fit):
    code = 'parameters { real x; } model { if (x < 0) reject("wall"); x ~ normal(0, 1); }'
    posterior = fit("ehmc", code)
    error = chains.mixing(posterior.values).relative_mcse[0] * stats.halfnorm.std()
    assert posterior.values.mean() == pytest.approx(stats.halfnorm.mean(), abs=4 * error)
    assert posterior.sampler["diverging"].any()


@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_cannot_start_is_a_failed_fit(fit, name):
    with pytest.raises(FitFailed, match="never"):
        fit(name, 'parameters { real x; } model { reject("never"); }')


def test_an_ensemble_says_when_there_is_no_optimum(fit):
    code = "parameters { real a; real b; } model { a ~ normal(0, 3); b ~ normal(0, exp(a)); }"
    assert "searches found no optimum" in fit("ensemble", code, iter=5).trouble


@pytest.mark.slow
def test_importance_resampling_counts_its_densities(project):
    project.model |= POISSON
    fits = project.use(2, method="renyi", psis=True).run().table("fits")
    assert (fits.densities - fits.gradients == 4000).all()
    assert fits.converged.all()


def test_the_neural_linear_model_has_the_exact_posterior_of_its_last_layer(tmp_path, rng):
    simulator = runpy.run_path(ROOT / "scripts/simulators/neural_network.py")
    data = simulator["simulate"](rng, 12, {"width": 3, "gain": 2, "noise": 0.4})[1]
    density = density_of(tmp_path, (ROOT / "stan/neural_network.stan").read_text(), data)
    draws = runpy.run_path(ROOT / "scripts/methods/neural_linear.py")["fit"](
        rng, data, 2000, density
    )
    assert np.ptp(draws["slope"], axis=0).max() == 0
    # The simulator and the program are the same network.
    probed = simulator["expected"](draws, data | {"x": [-1.5, 1.5, 0]})["y"]
    np.testing.assert_allclose(probed, np.column_stack([draws["f_outside"], draws["f_gap"]]))
    np.testing.assert_allclose(
        np.diff(simulator["log_likelihood"](draws, data)), np.diff(draws["log_lik"].sum(axis=1))
    )
    # Stein's identity for each of the last layer's four parameters.
    points = np.column_stack([draws[name] for name in ("slope", "shift", "weight", "bias")])
    last, slopes = points[:, 6:], density.gradients_at(points)[1][:, 6:]
    for zero in (slopes, slopes * (last - last.mean(axis=0)) + 1):
        assert (np.abs(zero.mean(axis=0)) < 4 * stats.sem(zero)).all()
