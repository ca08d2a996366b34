"""Stan's algorithms in stanli, against the same in CmdStan, and the check that compares the two."""

import numpy as np
import pytest
from helpers import POISSON, ROOT, STAN, edited_for_stanli

from sbcflow.algorithms import resolve
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import EngineFailed, FitFailed, UserError
from sbcflow.models.stan.model import StanModel
from sbcflow.models.stan.stanli import library
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.slowness import slowness

COUNTS = {"N": 3, "y": np.array([1, 4, 2])}
REGRESSION = {"stan": str(ROOT / "stan/regression.stan")}
POINTS = {"N": 4, "K": 2, "X": np.array([[1, 0.5], [1, -1], [1, 2], [1, 0]]), "y": np.arange(4.0)}
PREDICTING = {"stan": str(STAN / "counts.stan")}
COVARIATE = COUNTS | {"x": np.array([-1, 0.5, 1]), "centres": 1}
SCORED = {"stan": str(STAN / "scored.stan")}
POSITIVE = {"N": 2, "y": np.array([0.5, 2]), "form": 0, "limit": 1e9}
INITS = {"beta": [0.1, 0.2], "sigma": 1.5, "unknown": 1}
# Rounding grows along a chain, so the two are the same only over a short one.
SHORT = {"method": "nuts", "chains": 2, "iter_warmup": 30, "iter_sampling": 50}


def both(folder, entry, data, settings):
    """The model bound to the data in stanli and in CmdStan, and the algorithm."""
    algorithm = resolve("a", settings, 9)
    model = StanModel(ModelEntry(**POISSON | entry), folder)
    model.program.make()
    fast = model.on_fast_engine(algorithm.settings)
    assert (fast.engine, fast.trusted) == ("stanli", model)
    return fast.bind(data, folder), model.bind(data, folder), algorithm


def run(bound, algorithm, seed=3):
    return bound.run(algorithm.method_name, algorithm.settings, 100, seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        SHORT,
        SHORT | {"thin": 3, "adapt_delta": 0.9, "max_treedepth": 2, "inits": 0.5},
        SHORT | {"threads": 2, "chains": 3, "metric": "unit_e", "step_size": 0.1, "inits": 0},
        SHORT | {"adapt_engaged": False, "step_size": 0.2, "inv_metric": [0.5, 0.3, 0.1]},
        SHORT | {"inv_metric": [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 0.2]]},
        {"method": "advi"},
        {"method": "advi", "algorithm": "fullrank", "grad_samples": 3, "adapt_iter": 20},
        {"method": "advi", "adapt_engaged": False, "eta": 0.2, "iter": 150, "inits": INITS},
        {"method": "advi", "tol_rel_obj": 0.1, "eval_elbo": 30, "elbo_samples": 7, "inits": 1},
        {"method": "laplace"},
        {"method": "laplace", "jacobian": False, "inits": INITS},
        {"method": "laplace", "opt_args": {"iter": 3, "require_converged": False, "init_alpha": 1}},
        {"method": "laplace", "opt_args": {"tol_obj": 0.1, "history_size": 1}},
        {"method": "laplace", "opt_args": {"tol_rel_obj": 1e13}},
        {"method": "laplace", "opt_args": {"tol_rel_grad": 1e14}},
        {"method": "laplace", "opt_args": {"tol_grad": 0.5}},
        {"method": "laplace", "opt_args": {"tol_param": 0.05}},
        {"method": "pathfinder", "num_paths": 1},
        {"method": "pathfinder", "num_paths": 1, "num_elbo_draws": 5, "max_lbfgs_iters": 4},
        {"method": "pathfinder", "num_paths": 1, "history_size": 2, "inits": INITS},
    ],
    ids=str,
)
def test_each_setting_gives_cmdstans_draws_and_diagnostics(tmp_path, settings):
    fast, trusted, algorithm = both(tmp_path, REGRESSION, POINTS, settings)
    ours, theirs = run(fast, algorithm), run(trusted, algorithm)
    assert (ours.names, ours.trouble) == (theirs.names, theirs.trouble)
    np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-5, atol=1e-7)
    assert ours.diagnostics.get("gradients") == theirs.diagnostics.get("gradients")
    for name, values in theirs.sampler.items():
        np.testing.assert_allclose(ours.sampler[name], values, rtol=1e-5, atol=1e-7)
    if theirs.find_log_ratios:  # weights are known only up to a constant
        assert np.ptp(ours.find_log_ratios() - theirs.find_log_ratios()) < 1e-4
    # The truth's density must be on the scale of those that the method had at hand.
    at_hand = ours.find_log_density().ravel()
    np.testing.assert_allclose(at_hand, fast.log_density(ours.names, ours.rows, 3), atol=1e-9)
    assert np.ptp(at_hand - trusted.log_density(ours.names, ours.rows, 3)) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SHORT, {"method": "advi"}, {"method": "laplace"}], ids=str)
def test_random_generated_quantities_are_cmdstans_too(tmp_path, settings):
    fast, trusted, algorithm = both(tmp_path, PREDICTING, COVARIATE, settings)
    np.testing.assert_allclose(run(fast, algorithm).values, run(trusted, algorithm).values, 1e-5)
    ours, theirs = (bound.variables_at({"a": 1.0, "b": 0.5}, 7) for bound in (fast, trusted))
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1])


@pytest.mark.slow
def test_what_stanli_would_get_wrong_is_handed_over(tmp_path):
    fast, _, algorithm = both(tmp_path, SCORED, POSITIVE | {"limit": 0.0}, SHORT)
    with pytest.raises(EngineFailed, match="loses a whole draw"):
        run(fast, algorithm)
    fast, _, algorithm = both(tmp_path, REGRESSION, POINTS, SHORT | {"inv_metric": [1.0]})
    with pytest.raises(EngineFailed, match="inv_metric"):
        run(fast, algorithm)
    fast, _, algorithm = both(tmp_path, REGRESSION, POINTS, SHORT | {"inits": {"sigma": 1}})
    with pytest.raises(EngineFailed, match="leave out beta"):
        run(fast, algorithm)


@pytest.mark.slow
def test_an_algorithm_that_gives_up_does_so_on_both_engines(tmp_path):
    settings = {"method": "advi", "adapt_engaged": False, "eta": 1e6}
    *bounds, algorithm = both(tmp_path, REGRESSION, POINTS, settings)
    for bound in bounds:
        with pytest.raises(FitFailed, match="dropped evaluations"):
            run(bound, algorithm)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "data", "settings", "edit", "cause"),
    [
        ({}, COUNTS, {"method": "advi"}, ("model {", "model { target += 0.01;"), "its constants"),
        ({}, COUNTS, {"method": "nuts"}, ("15, 5", "15, 5.001"), "the gradient for lambda"),
        # No random start comes near the truth of 20.
        ({}, COUNTS, {"method": "nuts"}, ("y ~", "target += lambda > 19; y ~"), "log density"),
        (
            {},
            COUNTS,
            {"method": "laplace", "jacobian": False},
            ("model {", "model { target += log(lambda);"),
            "the gradient for lambda",
        ),
        (PREDICTING, COVARIATE, SHORT, ("_rng(eta)", "_rng(eta + 1)"), r"y_rep\[\d\] is"),
        (PREDICTING, COVARIATE, SHORT, ("y_rep", "y_new"), "only one of them has"),
    ],
)
def test_the_check_finds_a_planted_fault(tmp_path, entry, data, settings, edit, cause):
    truth = {"lambda": 20.0}
    assert both(tmp_path, entry, data, settings)[0].check_engine(truth, 1)
    with edited_for_stanli(*edit), pytest.raises(EngineFailed, match=f"not match CmdStan.*{cause}"):
        both(tmp_path, entry, data, settings)[0].check_engine(truth, 1)


@pytest.mark.parametrize(
    ("entry", "settings", "lack"),
    [
        ({}, {"method": "pathfinder"}, "num_paths: 1"),
        ({}, {"method": "laplace", "opt_args": {"algorithm": "newton"}}, "not newton"),
        ({}, {"method": "nuts", "adapt_init_phase": 20}, "adapt_init_phase"),
        ({}, {"method": "nuts", "threads_per_chain": 2}, "threads_per_chain"),
        ({"cpp_options": {"stan_threads": True}}, {"method": "advi", "threads": 2}, "threads"),
        ({"cpp_options": {"STAN_OPENCL": True}}, {"method": "nuts"}, "STAN_OPENCL"),
        ({"user_header": str(STAN / "thrice.hpp")}, {"method": "advi"}, "user_header"),
    ],
)
def test_what_stanli_lacks_goes_to_cmdstan_or_is_refused(project, entry, settings, lack):
    project.model |= POISSON | entry
    plan = project.use(**settings).layout().plan
    assert plan.fitting(*plan.cells).engine == "cmdstan"
    project.model["engine"] = "stanli"
    with pytest.raises(UserError, match=f"models.m.engine, for a: stanli cannot run this.*{lack}"):
        project.layout()


def test_the_options_have_the_layout_of_the_library():
    """Each default is CmdStan's, so a field in the wrong place would show."""
    search = {"init_alpha": 1e-3, "tol_obj": 1e-12, "tol_rel_obj": 1e4, "tol_rel_grad": 1e7}
    start = {"seed": 1, "chain_id": 1, "init_radius": 2, "init": None}
    for options, defaults in {
        library.SampleOptions: start | {"chains": 4, "delta": 0.8, "max_depth": 10, "thin": 1},
        library.VariationalOptions: start | {"iter": 10_000, "adapt_iter": 50, "eval_elbo": 100},
        library.OptimizeOptions: start | search | {"iter": 2000, "history_size": 5},
        library.PathfinderOptions: start | search | {"num_elbo_draws": 25, "history_size": 5},
        library.FixedParamOptions: start | {"samples": 1000},
    }.items():
        assert {name: getattr(options(), name) for name in defaults} == defaults
    with pytest.raises(AttributeError):
        library.SampleOptions(iterations=3)


def test_a_program_of_thousands_of_scalar_steps_is_left_to_cmdstan(tmp_path):
    (tmp_path / "walk.stan").write_text("""data { int N; } parameters { real a; }
    model { real x = 0; for (n in 1 : N) { x = log_sum_exp({x, a * n, lgamma(n + a * a)}); }
    target += -x; }""")
    model = StanModel(ModelEntry(**POISSON | {"stan": str(tmp_path / "walk.stan")}), tmp_path)
    short, long = (model.bind({"N": size}, tmp_path).stanli for size in (20, 5000))
    assert slowness(short, Form.AS_WRITTEN, 1) == ""
    assert "separate operations" in slowness(long, Form.AS_WRITTEN, 1)
    fast = model.on_fast_engine(resolve("nuts", {}, 9).settings)
    with pytest.raises(EngineFailed, match="would be no faster"):
        fast.bind({"N": 5000}, tmp_path).check_engine({}, 1)


@pytest.mark.slow
def test_advi_refuses_the_same_points_of_the_hidden_markov_model_on_both_engines(tmp_path):
    """Its search for a step size goes where numbers underflow, and each refusal takes a draw."""
    entry, rng = {"stan": str(ROOT / "stan/hmm_poisson.stan")}, np.random.default_rng(1)
    for seed in range(10):
        data = {"N": 50, "y": rng.poisson(np.where(rng.random(50) < 0.5, 0.2, 8))}
        fast, trusted, algorithm = both(tmp_path, entry, data, {"method": "advi"})
        ours, theirs = (run(bound, algorithm, seed) for bound in (fast, trusted))
        assert ours.names == theirs.names
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-3)


@pytest.mark.slow
def test_without_the_jacobian_each_draw_is_weighed_at_its_own_point(tmp_path):
    """Stan writes an array of matrices in another order than it unconstrains it."""
    data = {"N": 2, "K": 2, "directions": 0, "y": np.array([3.0, 4]), "limit": 1e9}
    entry, settings = {"stan": str(STAN / "constrained.stan")}, {"jacobian": False}
    fast, trusted, algorithm = both(tmp_path, entry, data, {"method": "laplace"} | settings)
    ours, theirs = run(fast, algorithm), run(trusted, algorithm)
    assert ours.names == theirs.names
    assert np.ptp(ours.find_log_ratios() - theirs.find_log_ratios()) < 1e-3
