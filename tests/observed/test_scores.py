"""Scores on observed data are given only where they mean something, and the pages say why not."""

import json

import numpy as np
import pytest
from helpers import NORMAL, STAN, method
from scipy import stats

from sbcflow.interface.observed import Observed
from sbcflow.observed.normalisation import total_mass

Y = [3.3, 7.4, 1.3, 6.7, 12.2, 2.2, 3.0, 0.8, 4.1, 5.0]
MU = stats.norm(np.log(Y).sum() / 11, 11**-0.5)
LOGNORMAL = """
import numpy as np

def simulate(rng, N):
    mu = rng.normal()
    return {"mu": mu}, {"N": N, "y": rng.lognormal(mu, 1, N), "form": 0, "limit": 99}

def exact_posterior(rng, data, draws):
    size = data["N"] + 1
    return {"mu": rng.normal(np.log(data["y"]).sum() / size, size**-0.5, draws)}
"""
WITH_LOG_LIK = """
import numpy as np

def fit(rng, data, draws, spoil=0, scale=1):
    size = data["N"] + 1
    mu = rng.normal(data["y"].sum() / size, scale * size**-0.5, draws)
    log_lik = -0.5 * (data["y"] - mu[:, None]) ** 2
    log_lik[7, 2] += float(spoil)
    return {"mu": mu, "log_lik": log_lik}
"""


def data_file(project, name, **more):
    project.write(f"{name}.json", json.dumps({"N": 10, "y": Y, "form": 0, "limit": 99} | more))
    return f"{name}.json"


def lognormal_models(project, algorithm="exact", **switches):
    """A model of each name, whose observed data have these switches."""
    project.write("simulator.py", LOGNORMAL)
    model = {"stan": str(STAN / "scored.stan"), "simulator": "simulator.py"}
    project.config["models"] = {
        name: model | {"observed": data_file(project, name, **values)}
        for name, values in switches.items()
    }
    project.block |= {"models": list(switches), "algorithms": algorithm, "simulations": 1}
    return project


def page(project, *place):
    return project.results.joinpath("observed", *place, "index.html").read_text()


@pytest.fixture
def study(project):
    project.model["observed"] = data_file(project, "data")
    project.block["simulations"] = 1
    return project


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["nuts", "exact"])
def test_draws_at_which_stan_throws_give_no_score_and_stans_reason(project, algorithm):
    switches = {"whole": {}, "some": {"limit": MU.median()}, "none": {"limit": -99}}
    observed = Observed(lognormal_models(project, algorithm, **switches).run().results)
    whole, *truncated = observed.summary.itertuples()
    assert np.isfinite(whole.elpd_loo)
    for row in truncated:
        assert np.isnan([row.elpd_loo, row.p_loo]).all()
        assert (row.checks, row.failed_checks) == ("fail", "log_lik, Replicates")
        assert "mu is past the limit" in row.message
        assert "mu is past the limit" in page(project, row.model, algorithm)
    assert observed.comparison.empty

    checks = observed.predictive.query("check == 'posterior' and model != 'whole'")
    assert checks["tail_probability"].isna().all()
    missing = checks.groupby("model")["missing"].max()
    assert missing["none"] == 1000
    assert 0 < missing["some"] < 1000
    mu = observed.fit("some", algorithm).tree.posterior["mu"].values
    assert f"NaN in {np.sum(mu > MU.median()):,} of {mu.size:,} draws" in truncated[0].message


@pytest.mark.slow
def test_held_out_data_at_which_stan_throws_give_no_score(project):
    lognormal_models(project, m={}).config["models"]["m"] |= {
        "held_out": data_file(project, "test", limit=MU.ppf(0.9))
    }
    (row,) = Observed(project.run().results).summary.itertuples()
    assert np.isfinite(row.elpd_loo)
    assert np.isnan([row.test_log_likelihood, row.test_squared_error]).all()
    assert row.failed_checks == "Held-out scores"
    assert "mu is past the limit" in row.message


@pytest.mark.slow
@pytest.mark.parametrize("value", ["nan", "inf"])
def test_one_bad_log_lik_from_python_gives_no_score(study, value):
    study.use_python(WITH_LOG_LIK, spoil=value)
    (row,) = Observed(study.run().results).summary.itertuples()
    assert np.isnan(row.elpd_loo)
    assert row.failed_checks == "log_lik"


@pytest.mark.slow
def test_models_are_compared_only_if_their_log_lik_are_on_one_scale(project):
    names = ("lognormal", "exponential", "no_jacobian")
    switches = {name: {"form": form} for form, name in enumerate(names)}
    observed = Observed(lognormal_models(project, **switches).run().results)
    assert list(observed.summary["normalised"]) == ["yes", "yes", "no"]
    assert set(observed.comparison["model"]) == {"lognormal", "exponential"}
    assert "no_jacobian, since its log_lik does not integrate to 1" in page(project)

    lognormal_models(project, lognormal={}, no_constant={"form": 3})
    assert Observed(project.run().results).comparison.empty


@pytest.mark.slow
def test_a_comparison_whose_scale_could_not_be_checked_says_so(study):
    study.config["models"]["n"] = study.model
    study.use_python(WITH_LOG_LIK).block["models"] = ["m", "n"]
    comparison = Observed(study.run().results).comparison
    assert list(comparison["normalised"].isna()) == [True, True]
    assert "could not be shown to integrate to 1" in page(study)


@pytest.mark.parametrize(
    "family",
    [
        *(stats.norm(1e6, 1e-3), stats.cauchy(), stats.expon(), stats.gamma(0.5)),
        *(stats.lognorm(2), stats.beta(0.7, 3), stats.uniform(), stats.bernoulli(0.1)),
        *(stats.poisson(3), stats.poisson(1e5), stats.nbinom(0.5, 0.001)),
    ],
    ids=lambda family: family.dist.name,
)
def test_a_density_integrates_to_one_wherever_the_last_observation_lies(family):
    is_discrete = hasattr(family.dist, "pmf")
    density = family.pmf if is_discrete else family.pdf
    for level in (0.001, 0.2, 0.5, 0.999):
        values = family.ppf([*np.linspace(0.05, 0.95, 10), level])
        mass = total_mass(
            lambda y: np.nan_to_num(density(y), posinf=0), values, is_discrete=is_discrete
        )
        assert mass == pytest.approx(1, abs=0.1)  # within this, a log_lik counts as normalised


def test_the_integral_finds_a_second_peak_and_a_narrow_one():
    def mixture(y):
        return stats.norm([0, 100], 0.5).pdf(y).mean()

    values = np.array([0.1, 99.5, -0.4, 100.2, 0.3])
    assert total_mass(mixture, values, is_discrete=False) == pytest.approx(1, abs=0.1)
    narrow = stats.norm(0.3002, 1e-4).pdf
    assert total_mass(narrow, values, is_discrete=False) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "inconclusive"),
    [
        (False, "Accuracy, LOO"),
        ("a", "Distance, Accuracy, LOO"),
        ("stuck", "Distance, Accuracy, LOO"),
    ],
)
def test_draws_that_nothing_could_check_pass_nowhere(study, reference, inconclusive):
    study.write("stuck.py", method(after="mu[:] = mu[0]"))
    study.config["algorithms"]["stuck"] = {"method": "python", "file": "stuck.py"}
    study.use_python(WITH_LOG_LIK, scale=0.01).model["reference"] = reference
    observed = Observed(study.run().results)
    (row,) = observed.summary.itertuples()
    assert (row.checks, row.inconclusive_checks) == ("inconclusive", inconclusive)
    summary = (study.results / "observed" / "summary.txt").read_text()
    assert f"inconclusive: {inconclusive}\n" in summary
    assert inconclusive in repr(observed)
    assert inconclusive in page(study)
    assert '<span class="pass">' not in page(study, "m", "a")


TABLE = """
def replicate(rng, truth, data):
    return {"table": rng.normal(truth["mu"], 1, data["table"].shape)}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("functions", "x", "table", "reason"),
    [
        (TABLE, (10,), (10, 3), None),
        (TABLE, (10,), (20, 10), None),
        (TABLE, (10, 3), (10, 3), None),
        (TABLE, (4,), (10, 3), "x has shape (4,), and table has shape (10, 3)"),
        (TABLE, (), (10,), "x has shape ()"),
        ("", (10,), (10,), "they need `replicate`"),
    ],
    ids=["columns", "rows", "elements", "mismatch", "scalar", "no replicates"],
)
def test_bands_are_drawn_or_the_page_says_why_not(study, rng, functions, x, table, reason):
    study.write("simulator.py", NORMAL + functions)
    data_file(study, "data", x=rng.normal(size=x).tolist(), table=rng.normal(size=table).tolist())
    study.model["predictor"] = "x"
    folder = Observed(study.run().results).fit("m", "exact").folder
    assert (folder / "bands.png").exists() == (reason is None)
    assert (reason or "Predictive bands") in page(study, "m", "exact")
