"""The user's own slips are named as such, and are never held against an algorithm."""

import json
from functools import partial

import numpy as np
import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, POISSON, method
from scipy import signal, stats

import sbcflow
from sbcflow.core.errors import UserError
from sbcflow.models.stan.constraints import check_constraints

RATE = "def simulate(rng, N):\n    rate = rng.gamma(15, 1 / 5)\n"


def refused(project, message):
    with pytest.raises(UserError, match=message):
        project.run()
    assert project.stored_fits() == 0


@pytest.mark.parametrize(
    "draws",
    [
        "mu = data['y'].sum() / 6 + np.random.default_rng(3).normal(size=draws) * sd",
        "mu = np.random.default_rng(0).normal(data['y'].sum() / 6, sd, 100).round(2)",
        "rng.normal(); mu = np.random.default_rng(0).normal(data['y'].sum() / 6, sd, draws)",
        "np.random.seed(0); mu = np.random.normal(data['y'].sum() / 6, sd, draws)",
    ],
)
def test_a_method_with_a_fixed_seed_is_refused(project, draws):
    source = method(after=draws).replace("mu = rng.normal", "mu = np.random.normal")
    refused(project.use_python(source), "algorithm a ignores `rng`")


def test_an_exact_posterior_with_a_fixed_seed_is_refused(project):
    fixed = NORMAL.replace('{"mu": rng.normal(data', '{"mu": np.random.default_rng(1).normal(data')
    project.write("simulator.py", fixed)
    refused(project, "algorithm exact ignores `rng`")


@pytest.mark.parametrize(
    "noise",
    [
        "stats.norm.ppf((np.arange(draws) + 0.5) / draws)",
        "stats.norm.ppf(stats.qmc.Halton(1, scramble=False).random(draws + 1)[1:, 0])",
        "np.random.normal(size=draws)",
        "np.random.default_rng(hash(data['y'][0]) % 2**32).normal(size=draws)",
    ],
)
@pytest.mark.slow
def test_a_method_may_ignore_rng_if_its_noise_is_not_shared(project, noise):
    source = f"""
    import numpy as np
    from scipy import stats
    def fit(rng, data, draws):
        return {{"mu": data["y"].sum() / 6 + {noise} / 6**0.5}}
    """
    first = project.use_python(source, 100).run().table("ranks")
    assert project.summary.verdict == "pass"
    project.write("method.py", (project.folder / "method.py").read_text() + "\nAGAIN = 1")
    assert project.run().table("ranks").equals(first)


def test_a_failing_method_that_ignores_rng_is_told_so(project):
    source = (
        "import numpy as np\ndef fit(rng, data, draws): return {'mu': np.linspace(5, 6, draws)}"
    )
    assert "ignores `rng`" in project.use_python(source).run().summary.reading


@pytest.mark.parametrize("design", ["np.random.normal()", "np.random.default_rng().normal()"])
@pytest.mark.parametrize("place", ["simulator.py", "design.py"])
def test_a_design_drawn_as_the_file_loads_is_refused(project, design, place):
    shifted = NORMAL.replace('"N": N,', '"N": N, "x": X,')
    project.write("design.py", f"import numpy as np\nX = {design}\n")
    opening = (
        "from design import X" if place == "design.py" else f"import numpy as np\nX = {design}"
    )
    project.write("simulator.py", opening + shifted)
    refused(project, "draws random numbers as it loads")


def test_a_design_drawn_as_a_module_elsewhere_loads_is_refused(project, tmp_path_factory):
    (library := tmp_path_factory.mktemp("library") / "far_design.py").write_text(
        "import numpy as np\nX = np.random.default_rng().normal()"
    )
    opening = f"import sys\nsys.path.append({str(library.parent)!r})\nfrom far_design import X"
    project.write("simulator.py", opening + NORMAL.replace('"N": N,', '"N": N, "x": X,'))
    refused(project, "draws random numbers as it loads")


def test_a_simulator_may_use_a_pool_of_processes(project):
    opening = "import pickle\ndef same(z): return z\n"
    sent = NORMAL.replace("rng.normal()", "pickle.loads(pickle.dumps(same))(rng.normal())")
    project.write("simulator.py", opening + sent)
    assert project.run().summary.fits_ok == 20


def test_a_design_with_a_seed_of_its_own_is_allowed(project):
    opening = "import numpy as np\nnp.random.seed(1)\nX = np.random.normal()"
    project.write("simulator.py", opening + NORMAL.replace('"N": N,', '"N": N, "x": X,'))
    assert project.run().summary.fits_ok == 20


@pytest.fixture
def poisson(project):
    def with_simulator(ending):
        project.write("simulator.py", RATE + ending)
        project.model["stan"] = POISSON["stan"]
        return project.use(method="laplace")

    return with_simulator


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("{'counts': rng.poisson(rate, 3)}", "do not vary: y would .* no data named counts"),
        ("{}", "do not vary: y would be taken from `data`"),
    ],
)
@pytest.mark.slow
def test_real_data_that_would_be_fitted_every_time_are_refused(poisson, data, message):
    project = poisson(f"    return {{'lambda': rate}}, {data}")
    project.write("real.json", '{"N": 3, "y": [1, 4, 2]}')
    project.model["data"] = "real.json"
    refused(project, message)


def test_a_misnamed_outcome_is_found_though_a_covariate_varies(project):
    project.write(
        "m.stan",
        "data { real x; real y; } parameters { real b; } model { b ~ std_normal();"
        " target += normal_lpdf(y | b * x, 1); }",
    )
    project.write("real.json", '{"x": 1.0, "y": 2.0}')
    project.write(
        "simulator.py",
        "def simulate(rng, N): return {'b': rng.normal()}, dict(x=rng.normal(), Y=rng.normal())",
    )
    project.model |= {"stan": "m.stan", "data": "real.json"}
    with pytest.raises(UserError, match="y would be the same .* no data named Y"):
        project.use(method="laplace").run_only("simulate")


@pytest.mark.parametrize(
    "likelihood",
    [
        "parameters { real b; } model { x ~ normal(b, 1); y ~ normal(b, 1); }",
        "transformed data { vector[N] l; for (n in 1:N) l[n] = log(y[n]); vector[N] z = l / 2; }"
        " parameters { real b; } model { z ~ normal(b * x, 1); }",
    ],
)
def test_a_forgotten_outcome_is_found_though_other_data_vary(project, likelihood):
    project.write("m.stan", "data { int N; real x; vector[N] y; }" + likelihood)
    project.write("real.json", '{"N": 2, "y": [2.0, 1.5]}')
    project.write(
        "simulator.py",
        "def simulate(rng, N, data): return {'b': rng.normal()}, data | dict(x=rng.normal())",
    )
    project.model |= {"stan": "m.stan", "data": "real.json"}
    with pytest.raises(UserError, match="y would be taken from `data`.*`outcomes`"):
        project.use(method="laplace").run_only("simulate")
    project.model["outcomes"] = "x"
    project.run_only("simulate")


def test_a_model_with_no_program_is_held_to_the_outcomes_that_it_lists(project):
    project.write("simulator.py", NORMAL.replace('"y": rng', '"obs": rng'))
    project.write("real.json", '{"y": [2.0, 1.5]}')
    project.model |= {"data": "real.json", "outcomes": "y"}
    refused(project, "y would be the same in every dataset")
    project.model["outcomes"] = "ys"
    refused(project, "outcomes: .*'ys'")


@pytest.mark.slow
def test_further_data_and_rare_events_are_no_slip(poisson):
    project = poisson("    return {'lambda': rate}, dict(N=1, y=[int(rng.random() < 0.1)], z=rate)")
    assert project.run().summary.fits_ok == 20


@pytest.mark.parametrize("size", ["11", "N"])
def test_several_sizes_that_give_the_same_datasets_are_refused(project, size):
    project.write(
        "simulator.py", NORMAL.replace('"N": N', f'"N": {size}').replace("1, N)", "1, 11)")
    )
    assert project.run().summary.fits_ok == 20
    project.block["N"] = [20, 2000]
    with pytest.raises(UserError, match="N = 2000 and N = 20 give the same datasets"):
        project.run()


def test_a_size_that_is_a_number_of_trials_counts_as_used(project):
    project.write("simulator.py", NORMAL.replace("rng.normal(mu, 1, N)", "rng.binomial(N, 0.5, 1)"))
    project.block["N"] = [1, 2]
    assert len(project.run().table("summary")) == 2


@pytest.mark.slow
def test_a_truth_outside_its_bound_is_named_before_any_fit(poisson):
    project = poisson("    return {'lambda': rate - 3}, {'N': N, 'y': rng.poisson(rate, N)}")
    refused(project, r"simulation \d+: true lambda is -0\.\d+, but is declared lower=0")


@pytest.mark.slow
def test_a_truth_that_is_never_drawn_is_named(poisson):
    project = poisson("    return {'lambda': 3.0}, {'N': N, 'y': rng.poisson(3, N)}")
    refused(project, "true lambda is the same in every simulation")

    project.write("simulator.py", NORMAL.replace("rng.normal()", "3.0"))
    del project.model["stan"]
    reading = project.use(method="exact").run().summary.reading
    assert reading.startswith("the truth is the same in every simulation")


@pytest.mark.parametrize(
    ("declaration", "good", "bad", "message"),
    [
        ("vector<lower=0, upper=1>[2] x", [0, 1], [0.5, 1.5], r"x\[2\] is 1.5, .* upper=1"),
        ("array[2] real<upper=min(y)> x", [0, 2], [0, 2.5], r"upper=min\(y\)"),
        ("real<lower=a, upper=1 - a> x", 0.6, 0.8, "upper=1 - a"),
        ("vector<lower=y>[2] x", [2, 3], [3, 2], r"x\[2\] is 2"),
        ("real<lower=-1e-20> x", 0, -1e-19, "lower=-1e-20"),
        ("array[1] simplex[2] x", [[0.333333, 0.666666]], [[1, 2]], "does not sum to 1"),
        ("ordered[2] x", [1, 2], [2, 1], "not in rising order"),
        ("sum_to_zero_vector[2] x", [1e9, -1e9], [1e-9, 1e-9], "does not sum to 0"),
        ("cholesky_factor_cov[2] x", [[1, 0], [1, 1]], [[1, 1], [0, 1]], "not lower triangular"),
        ("corr_matrix[2] x", np.eye(2), 2 * np.eye(2), "ones on its diagonal"),
    ],
)
def test_truths_are_held_to_their_declarations(declaration, good, bad, message):
    def check(value):
        check_constraints(
            {"x": np.array(value), "a": 0.3}, {"y": np.array([2, 3])}, {"x": {"text": declaration}}
        )

    check(good)
    with pytest.raises(UserError, match=message):
        check(bad)


@pytest.fixture
def shares(project):
    return partial(project.use_program, "shares")


@pytest.mark.slow
def test_a_bound_that_only_stan_can_work_out_is_held_to_as_well(shares):
    with pytest.raises(UserError, match="lies outside a bound that the Stan program declares"):
        shares(floor=-5).use(method="laplace").run()


@pytest.mark.slow
def test_an_outcome_that_rounds_to_its_bound_is_named(shares):
    failed = shares(precision=0.01).use(method="advi").run().table("fits").query("status != 'ok'")
    assert len(failed)
    assert failed.message.str.contains(r"y\[\d\] = [01] exactly.*Check the prior").all()
    assert not failed.message.str.contains("::|/tmp|Exception").any()


@pytest.mark.slow
def test_stans_reason_for_a_nan_is_shown(shares):
    reading = shares(digits=6).use(method="laplace").run().summary.reading
    assert "is NaN" in reading
    assert "not a valid simplex" in reading

    project = shares(horizon=21).use(5, method="nuts", chains=1, iter_sampling=200)
    assert "poisson_log_rng: Log rate parameter is" in project.run().summary.reading
    message = project.use(method="laplace").run().table("fits").message.max()
    assert "poisson_log_rng" in message
    assert "Hessian" not in message


@pytest.mark.slow
def test_a_profile_block_writes_nothing_beside_the_users_files(shares):
    project = shares().use(2, method="laplace")
    project.write("profile.csv", "mine")
    before = set(project.folder.iterdir())
    project.run()
    assert (project.folder / "profile.csv").read_text() == "mine"
    assert set(project.folder.iterdir()) - before == {project.folder / "results"}


@pytest.mark.slow
def test_draws_that_stan_rejects_have_no_weight_and_the_rest_keep_theirs(shares):
    project = shares(limit=2.5).use(5, method="laplace", jacobian=False, psis=True)
    fits = project.run().table("fits")
    assert (fits.status == "ok").all()
    assert (fits.importance_ess > 100).all()
    # The log density has a rank only if Stan accepts every draw that was kept.
    assert project.table("ranks").query("quantity == 'log_density'")["rank"].notna().all()


@pytest.mark.slow
def test_a_programs_own_log_lik_earns_no_plain_pass(project):
    project.use_program("trouble")
    reading = project.use(100, method="laplace").run().summary.reading
    assert "own log_lik was ranked, which shares its bugs, so unused data would go" in reading


def test_a_pass_says_that_correlations_were_not_tested(project):
    source = NORMAL.replace('{"mu": mu}', '{"mu": mu, "z": rng.normal()}')
    source = source.replace('return {"mu": rng', 'return {"z": rng.normal(size=draws), "mu": rng')
    project.write("simulator.py", source)
    assert "wrong correlations" in project.use(100, method="exact").run().summary.reading
    project.write("simulator.py", source + LOG_LIKELIHOOD)
    assert "unnoticed" not in project.run().summary.reading


@pytest.mark.parametrize("unit", [1, 1e-15, 1e-300, 1e20])
def test_a_verdict_does_not_depend_on_the_units(project, unit):
    """Some draws of the one parameter repeat, as in a Gibbs sampler, and the other's do not."""
    source = f"""
    import numpy as np
    def simulate(rng, N):
        return {{"small": {unit} * rng.normal(), "z": rng.normal()}}, {{"N": N}}
    def exact_posterior(rng, data, draws):
        small = {unit} * rng.choice(rng.normal(3, 1, 200), draws)
        return {{"small": small, "z": rng.normal(size=draws)}}
    """
    project.write("simulator.py", source)
    assert project.run().shapes == {"small": "too high", "z": "ok"}


@pytest.mark.slow
def test_a_sticky_chain_in_a_dict_is_taken_for_the_chain_that_it_is(project):
    sticky = """from scipy.signal import lfilter
    noise = rng.normal(size=draws) * np.sqrt(1 - 0.99**2) ** np.sign(np.arange(draws))
    mu = data["y"].sum() / 6 + sd * lfilter([1], [1, -0.99], noise)"""
    summary = project.use_python(method(after=sticky), 100).run().summary
    assert (summary.fits_lengthened, summary.verdict != "pass") == (100, True)
    assert "the sampler did not mix" in summary.reading


def test_chains_that_take_turns_in_a_dict_are_told_apart(project):
    sticky = """from scipy.signal import lfilter
    steps = np.sqrt(1 - 0.99**2) ** np.sign(np.arange(draws // 4))
    noise = lfilter([1], [1, -0.99], rng.normal(size=(4, draws // 4)) * steps)
    mu = data["y"].sum() / 6 + sd * noise.T.ravel()"""
    summary = project.use_python(method(after=sticky), 30).run().summary
    assert summary.fits_lengthened == 30
    assert "the sampler did not mix" in summary.reading


@pytest.mark.slow
def test_independent_draws_that_come_grouped_by_mode_are_no_chain(project):
    grouped = "mu = np.concatenate([mu[mu < np.median(mu)], mu[mu >= np.median(mu)]])"
    summary = project.use_python(method(after=grouped), 100).run().summary
    assert (summary.verdict, summary.fits_lengthened) == ("pass", 0)


@pytest.mark.parametrize("copies", ["rng.choice(mu[:10], draws)", "np.repeat(mu[:10], 100)"])
@pytest.mark.slow
def test_ten_distinct_draws_are_named_as_a_collapse(project, copies):
    summary = project.use_python(method(after=f"mu = {copies}"), 300).run().summary
    assert summary.reading.startswith("the draws collapsed in 300 fits, to a median of 10 distinct")


@pytest.mark.slow
def test_a_built_in_name_may_be_given_its_methods_default(project):
    project.model |= POISSON
    project.config["algorithms"] = {"fullrank": {"algorithm": "meanfield"}}
    project.block |= {"algorithms": ["fullrank", "meanfield"], "simulations": 2}
    project.snakemake("tables")
    means = project.table("ranks").groupby("algorithm")["mean"].sum()
    assert means["fullrank"] == means["meanfield"]


@pytest.mark.slow
def test_laplace_runs_on_a_program_whose_parameters_have_no_elements(shares):
    project = shares(K=0).use(100, method="laplace")
    ranks = project.run().table("ranks").query("quantity == 'free'")["rank"]
    assert stats.kstest((ranks + 0.5) / 100, "uniform").pvalue > 0.001


def test_a_sticky_chain_given_as_an_array_reads_as_not_mixing(rng):
    noise = rng.normal(size=(200, 1000)) * np.sqrt(1 - 0.998**2) ** np.sign(np.arange(1000))
    draws = signal.lfilter([1], [1, -0.998], noise)
    summary = sbcflow.from_draws({"mu": rng.normal(size=200)}, {"mu": draws}).summary
    assert summary.reading.item().startswith("the sampler did not mix")


def test_a_pass_of_posterior_sbc_says_that_it_cannot_see_the_prior(project):
    more = """
    def replicate(rng, truth, data): return {"y": rng.normal(truth["mu"], 1, data["N"])}
    def join(observed, new): return {"N": 4, "y": np.concatenate([observed["y"], new["y"]])}
    """
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD + more.replace("    def", "def"))
    project.write("observed.json", '{"N": 2, "y": [0.5, 1.5]}')
    project.model["observed"] = "observed.json"
    project.block |= {"posterior": True, "N": None, "simulations": 100}
    summary = project.run_only("simulate", "fit", "aggregate").summary
    assert summary.verdict == "pass"
    assert "nor of whether the program's prior is the simulator's" in summary.reading


@pytest.mark.slow
def test_the_log_likelihood_group_of_a_data_tree_gives_loo(project):
    tree = """import xarray as xr
    mu = mu.reshape(4, -1)
    pointwise = -0.5 * (data["y"] - mu[..., None]) ** 2 - 0.5 * np.log(2 * np.pi)
    return xr.DataTree.from_dict({
        "posterior": xr.Dataset({"mu": (("chain", "draw"), mu)}),
        "log_likelihood": xr.Dataset({"y": (("chain", "draw", "n"), pointwise)}),
    })"""
    y = np.array([0.1, -0.4, 0.6, 0.2, -0.1])
    project.write("observed.json", json.dumps({"N": 5, "y": y.tolist()}))
    project.model["observed"] = "observed.json"
    project.use_python(method(after=tree), 2, draws=4000).run()
    exact = stats.norm.logpdf(y, (y.sum() - y) / 5, np.sqrt(1 + 1 / 5)).sum()
    # Each term's Monte Carlo error is under 0.005 with 4,000 independent draws.
    assert project.table("observed").elpd_loo.item() == pytest.approx(exact, abs=4 * 5 * 0.005)


@pytest.mark.slow
def test_data_of_another_size_than_the_program_declares_stop_the_run(poisson):
    project = poisson("    return {'lambda': rate}, {'N': N, 'y': rng.poisson(rate, N + 1)}")
    refused(project, r"the data do not match.*variable name=y.*dims declared=\(5\)")
