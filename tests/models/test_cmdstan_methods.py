"""Stan's algorithms on real CmdStan, against the Poisson model's exact posterior."""

import inspect
from contextlib import chdir

import cmdstanpy
import numpy as np
import pytest
from helpers import POISSON, assert_share
from scipy import stats

from sbcflow.algorithms import BUILT_IN, METHODS
from sbcflow.config.grid import Cell
from sbcflow.config.stan_settings import Optimizer
from sbcflow.workflow.batch import Batch


@pytest.fixture
def poisson(project):
    project.model |= POISSON
    project.block["N"] = 20
    return project


# A method that has no built-in name must be given an entry here.
REGISTRY = BUILT_IN | {"python": {"method": "python", "file": "method.py"}}
CONJUGATE = """
def fit(rng, data, draws):
    return {"lambda": rng.gamma(15 + data["y"].sum(), 1 / (5 + data["N"]), draws)}
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", REGISTRY)
def test_every_algorithm_is_near_the_exact_posterior_and_repeats_for_its_seed(poisson, name):
    assert {entry["method"] for entry in REGISTRY.values()} == set(METHODS)
    poisson.write("method.py", CONJUGATE)
    ranks = poisson.use(10, **REGISTRY[name]).run().table("ranks")
    assert set(ranks.quantity) == {"lambda", "log_likelihood", "log_density"}
    assert (ranks.max_rank == 99).all()
    fits = poisson.table("fits")
    assert (fits.seconds > 0).all()
    has_density = name in ("meanfield", "fullrank", "laplace", "pathfinder", "renyi", "flow")
    assert (fits.k_hat.notna() == has_density).all()
    with chdir(poisson.folder):
        batch = Batch(poisson.layout(), Cell("m", "a", 20), range(10))
        simulations = list(batch.simulations())
        needs_density = batch.fitter.fitting.algorithm.needs_density
        fingerprint = batch.fitter.fingerprint(simulations[3])
        again = batch.fitter.make(simulations[3], fingerprint)
        stored = batch.fitter.find(fingerprint)
    np.testing.assert_equal(again.values, stored.values)
    if name == "nuts" or needs_density:
        assert ((fits.gradients > 0) & (fits.densities >= fits.gradients)).all()

    shapes = np.array([15 + simulation.data["y"].sum() for simulation in simulations])
    exact, rates = stats.gamma(shapes, scale=1 / 25), ranks.query("quantity == 'lambda'")
    # Room for ADVI's own error; a draw on the wrong scale or of the wrong dataset is far beyond it.
    assert np.median(np.abs(rates["mean"] - exact.mean()) / exact.std()) < 0.75
    low, high = (0, 0.01) if name == "ensemble" else (0.7, 1.4)  # every start finds the one mode
    assert low <= np.median(rates.sd / exact.std()) < high
    # With its Jacobian, the density of log(lambda) is lambda^shape exp(−25 lambda).
    rate, density = again.values[:, 0], again.values[:, again.names.index("log_density")]
    assert np.ptp(density - (shapes[3] * np.log(rate) - 25 * rate)) < 1e-10


@pytest.mark.parametrize(
    ("method", "functions"),
    [
        ("nuts", ["sample"]),
        ("advi", ["variational"]),
        ("pathfinder", ["pathfinder"]),
        ("laplace", ["laplace_sample", "optimize"]),
    ],
)
def test_each_of_cmdstanpys_arguments_is_a_setting_or_is_managed(method, functions):
    managed = {"self", "data", "seed", "chain_ids", "mode", "timeout", "sig_figs", "refresh"}
    managed |= {"output_dir", "time_fmt", "force_one_process_per_chain", "fixed_param"}
    offered = {
        *METHODS[method].settings.model_fields,
        *(Optimizer.model_fields if method == "laplace" else ()),
    }
    for function in functions:
        arguments = inspect.signature(getattr(cmdstanpy.CmdStanModel, function)).parameters
        wanted = {name for name in arguments if not name.startswith(("save_", "show_"))}
        assert wanted - managed <= offered


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("nuts", {"chains": 1, "thin": 2, "iter_warmup": 200, "metric": "dense_e", "inits": 0.5}),
        (
            "nuts",
            {"adapt_engaged": False, "iter_warmup": 0, "step_size": 0.5, "inv_metric": [0.02]},
        ),
        ("advi", {"adapt_engaged": False, "eta": 0.5, "grad_samples": 5, "inits": {"lambda": 3}}),
        ("laplace", {"opt_args": {"algorithm": "newton"}, "jacobian": False}),
        ("laplace", {"opt_args": {"tol_rel_grad": 1e15}, "draws": 200}),
        ("pathfinder", {"num_paths": 1, "num_single_draws": 150}),
        ("pathfinder", {"calculate_lp": False, "history_size": 2}),
    ],
)
def test_settings_reach_stan(poisson, method, settings):
    default = poisson.use(2, method=method).run().table("ranks")
    changed = poisson.use(2, method=method, **settings).run().table("ranks")
    assert poisson.summary.fits_ok == 2
    assert (changed["mean"] != default["mean"]).all()


@pytest.mark.slow
def test_nuts_records_its_diagnostics_and_threads_change_no_draw(poisson):
    serial = poisson.use(5, method="nuts").run().table("ranks")
    fits = poisson.table("fits")
    assert fits.converged.all()
    assert ((fits.longest_chain_seconds > 0) & (fits.longest_chain_seconds < fits.seconds)).all()
    assert (fits[["divergences", "at_max_treedepth"]] == 0).all(axis=None)
    assert (fits.gradients > 8000).all()  # at least one for each iteration, warm-up included
    np.testing.assert_allclose(fits.ess_per_gradient * fits.gradients, fits.min_ess_bulk)
    np.testing.assert_allclose(fits.ess_per_iteration * 4000, fits.min_ess_bulk)
    assert (fits.min_ebfmi > 0.5).all()
    assert poisson.use(5, method="nuts", threads=2).run().table("ranks").equals(serial)


@pytest.mark.slow
def test_sticky_nuts_is_run_longer_unless_its_length_is_set(poisson):
    sticky = {"adapt_engaged": False, "step_size": 0.01, "max_treedepth": 1, "inits": {"lambda": 3}}
    fits = poisson.use(2, method="nuts", **sticky).run().table("fits")
    assert fits.lengthened.all()
    assert (fits.at_max_treedepth == 9 * 4000).all()
    fits = poisson.use(2, method="nuts", iter_sampling=1000, **sticky).run().table("fits")
    assert (fits.too_short & ~fits.lengthened & ~fits.converged).all()


@pytest.mark.slow
def test_advi_at_its_cap_is_ranked_and_not_converged(poisson):
    summary = poisson.use(5, method="advi", iter=150, tol_rel_obj=1e-9).run().summary
    assert (summary.fits_ok, summary.fits_not_converged) == (5, 5)
    assert poisson.table("ranks")["rank"].notna().sum() == 15


@pytest.mark.slow
def test_pathfinder_with_more_draws_than_asked_or_copies_of_few_keeps_max_rank(poisson):
    poisson.use(2, method="pathfinder", psis_resample=False).run()
    assert (poisson.table("fits").distinct_draws == 4000).all()
    assert poisson.table("ranks")["rank"].between(0, 99).all()

    summary = poisson.use(2, method="pathfinder", num_single_draws=10).run().summary
    fits = poisson.table("fits")
    assert (fits.distinct_draws <= 40).all()
    assert fits.message.str.startswith("Collapsed").all()
    assert (summary.fits_ok, summary.fits_not_converged) == (2, 2)
    assert (poisson.table("ranks").max_rank == 99).all()


@pytest.mark.slow
def test_importance_weights_use_the_jacobian(poisson):
    # With no data, the mode without the Jacobian is 14/5, and the posterior mean is 3 ± √15 / 5.
    poisson.block["N"] = 0
    entry = {"method": "laplace", "jacobian": False, "psis": True}
    means = poisson.use(30, **entry).run().table("ranks").query("quantity == 'lambda'")["mean"]
    error = 15**0.5 / 5 * np.sqrt((1 / 99 + 1 / poisson.table("fits").importance_ess.min()) / 30)
    assert means.mean() == pytest.approx(3, abs=4 * error)


@pytest.mark.slow
def test_resampling_from_too_few_draws_is_flagged(poisson):
    fits = poisson.use(3, method="laplace", psis=True, draws=100).run().table("fits")
    assert not fits.converged.any()
    assert fits.message.str.contains("effective draws: too few").all()


@pytest.mark.slow
def test_advi_with_psis_is_calibrated(poisson):
    poisson.block["N"] = 100
    assert poisson.use(300, method="advi", psis=True).run().summary.median_k_hat < 0.7
    assert_share(*poisson.coverage("lambda", 0.8), 0.8)
    assert poisson.summary.verdict == "pass"
