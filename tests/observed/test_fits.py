"""Observed data and posterior SBC, on the normal model, whose answers are all known."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, ROOT, assert_share, method
from scipy import stats

import sbcflow
from sbcflow.interface.observed import Observed
from sbcflow.observed.comparison import compare_models
from sbcflow.observed.summary import OBSERVED_COLUMNS, Summary
from sbcflow.stats.loo import loo
from sbcflow.workflow.run import remove_outdated

Y = np.array([1.2, 2.0, 0.3, 1.9, 2.5, 0.8, 1.1, -0.2, 1.4, 1.6])
REPLICATE = """
def replicate(rng, truth, data):
    return {"y": rng.normal(truth["mu"], 1, data["N"])}
"""
JOIN = """
def join(observed, new):
    return {"N": observed["N"] + new["N"], "y": np.concatenate([observed["y"], new["y"]])}
"""
WITH_LOG_LIK = """
import numpy as np
from scipy import stats

def fit(rng, data, draws):
    mu = rng.normal(data["y"].sum() / (data["N"] + 1), (data["N"] + 1) ** -0.5, draws)
    return {"mu": mu, "log_lik": stats.norm(mu[:, None]).logpdf(data["y"])}
"""


def write_data(project, name="data.json", y=Y):
    project.write(name, json.dumps({"N": len(y), "y": list(y)}))
    return name


@pytest.fixture
def study(project):
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD + REPLICATE + JOIN)
    project.model["observed"] = write_data(project)
    project.block["simulations"] = 1
    return project


def stored(project):
    return len(list(project.results.glob("store/observed/*/*.fits")))


@pytest.mark.slow
def test_loo_and_predictive_checks_agree_with_their_closed_forms(study):
    observed = Observed(study.use_python(WITH_LOG_LIK, draws=4000).run().results)
    (row,) = observed.summary.itertuples()
    exact = stats.norm((Y.sum() - Y) / 10, 1.1**0.5).logpdf(Y)
    # Each estimate is the reciprocal of a mean of 1 / likelihood, which gives their sum's error.
    mu = stats.norm(Y.sum() / 11, 11**-0.5).ppf((np.arange(10_000) + 0.5) / 10_000)
    error = np.exp(exact - stats.norm(mu[:, None]).logpdf(Y)).sum(axis=1).std() / 4000**0.5
    assert row.elpd_loo == pytest.approx(exact.sum(), abs=4 * error)
    assert row.high_pareto_k == 0

    tails = observed.predictive.set_index(["check", "statistic"])["tail_probability"]
    for check, count, mean, variance in [
        ("prior", 500, 0, 1),
        ("posterior", 1000, mu.mean(), 1 / 11),
    ]:
        chance = stats.norm(mean, (variance + 0.1) ** 0.5).sf(Y.mean())
        error = (chance * (1 - chance) / count) ** 0.5
        assert tails[check, "mean(y)"] == pytest.approx(chance, abs=4 * error)

    tree = observed.fit("m", "a").tree
    assert tree.observed_data["y"].values.tolist() == Y.tolist()
    assert tree.log_likelihood["log_lik"].shape == (1, 4000, 10)
    page = (ROOT / "docs" / "observed.md").read_text()
    for name in ("summary", "seeds", "references", "predictive", "distances", "comparison"):
        table = getattr(observed, name)
        assert [column for column in table.columns[2:] if f"`{column}`" not in page] == []


@pytest.mark.slow
def test_distance_held_out_error_and_reruns(study):
    study.model |= {"held_out": write_data(study, "test.json", [0.0, 3.0, 1.0]), "predictor": "y"}
    study.use_python(method(), bias=1.0).block["algorithms"] = ["a", "exact"]
    observed = Observed(study.run().results)
    biased, exact = observed.summary.itertuples()
    assert biased.wasserstein == pytest.approx(1, abs=2 * biased.wasserstein_noise)
    assert 0 < exact.wasserstein < 2 * exact.wasserstein_noise
    assert list(observed.summary["failed_checks"].fillna("")) == ["Distance", ""]
    residuals = np.array([0, 3, 1]) - Y.sum() / 11
    error = 2 * np.abs(residuals).mean() * (12 / 11 / 1000) ** 0.5
    assert exact.test_squared_error == pytest.approx(np.mean(residuals**2), abs=4 * error)
    assert observed.fit("m", "a").figure("bands").path.exists()
    assert stored(study) == 7  # five seeds of the approximation, `exact` and the reference

    study.block["algorithms"] = "exact"
    study.write(
        "simulator.py", NORMAL + REPLICATE + "def statistics(d): return {'a<b>': d['y'][0]}"
    )
    assert "a<b>" in set(Observed(study.run().results).predictive["statistic"])
    assert "&lt;b&gt;" in (study.results / "observed/m/exact/index.html").read_text()
    assert stored(study) == 7

    with chdir(study.folder):
        fingerprints = study.layout().fingerprints.observed_pages
        write_data(study, y=Y + 1)
        assert study.layout().fingerprints.observed_pages != fingerprints
        for key in ("observed", "held_out", "predictor"):
            del study.model[key]
        remove_outdated(study.layout())
    assert not list(study.results.glob("observed*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("join", "verdict"), [(JOIN, "pass"), ("def join(observed, new): return new", "fail")]
)
def test_posterior_sbc_needs_the_observed_data_in_the_second_fit(study, join, verdict):
    study.write("simulator.py", NORMAL + LOG_LIKELIHOOD + REPLICATE + join)
    study.block |= {"posterior": True, "simulations": 500, "N": None}
    summary = study.run().summary
    assert (summary.model, summary.verdict) == ("m.posterior", verdict)
    truths = study.table("ranks").query("quantity == 'mu'")["truth"]
    assert truths.is_unique
    assert stats.kstest(truths, stats.norm(Y.sum() / 11, 11**-0.5).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_posterior_sbc_under_snakemake_tells_right_from_wrong_and_reuses_its_fits(study):
    study.use_python(method(), 200, bias=1.0)
    study.block |= {"algorithms": ["a", "exact"], "posterior": True, "N": None}
    study.snakemake()
    verdicts = study.table("summary").set_index(["model", "algorithm"])["verdict"].to_dict()
    assert verdicts == {("m.posterior", "a"): "fail", ("m.posterior", "exact"): "pass"}
    assert (study.stored_fits(), stored(study)) == (400, 7)

    ranks = study.table("ranks")
    shutil.rmtree(study.results / "work")  # so that every job runs again, and must find its fits
    study.snakemake()
    assert list(study.results.glob("work/references/m/*.json"))
    assert (study.stored_fits(), stored(study)) == (400, 7)
    assert study.table("ranks").equals(ranks)


def test_posterior_sbc_refuses_truths_from_a_reference_that_fails_its_checks(study):
    study.use_python(method(after="mu[:] = mu[0]")).model["reference"] = "a"
    study.block |= {"algorithms": "exact", "posterior": True, "N": None}
    with pytest.raises(sbcflow.UserError, match="truths from a on m, but it failed its checks"):
        study.run()
    study.use_python(method(), 1001)
    with pytest.raises(sbcflow.UserError, match="needs 1,001 independent truths.* holds 1,000"):
        study.run()


@pytest.mark.slow
def test_a_fit_that_hangs_on_the_observed_data_costs_only_itself(study):
    study.use_python(method("time.sleep(600 * (data['N'] == 10))")).config["timeout"] = 2
    study.block["algorithms"] = ["a", "exact"]
    assert "Cut off after 2 s" in study.snakemake("observed")
    assert list(Observed(study.results).summary["status"]) == ["timeout", "ok"]
    assert "Nothing to be done" in study.snakemake("observed", "--quiet", "host")


@pytest.mark.parametrize(
    ("model", "block", "message"),
    [
        ({"observed": None, "held_out": "data.json"}, {}, "`held_out` needs `observed`"),
        ({"observed": None}, {"posterior": True}, "needs models.m.observed"),
        ({"observed": "simulator.py"}, {}, "simulator.py, line 2: this is not JSON"),
        ({"observed": "nan.json"}, {}, "on nan.json: 'y' holds NaN"),
        ({"held_out": "part.json"}, {}, "it lacks 'y'"),
        ({"predictor": "yy"}, {}, "Did you mean 'y'"),
        ({"reference": "exakt"}, {}, "Did you mean 'exact'"),
        ({"reference": "nuts"}, {}, "nuts needs a program"),
        ({"reference_model": "n"}, {}, "unknown model 'n'"),
        ({"reference": False}, {"posterior": True}, "from a `reference`"),
        ({"simulator": "plain.py"}, {"posterior": True}, "must define replicate"),
        (
            {"simulator": "short.py"},
            {},
            r"shape \(3,\) for each draw, but the data have shape \(10,",
        ),
        ({}, {"posterior": True, "N": 4}, "replicate.. has no argument N"),
    ],
)
def test_a_mistake_is_named(study, model, block, message):
    study.write("nan.json", '{"N": 2, "y": [1, NaN]}')
    study.write("part.json", '{"N": 2}')
    study.write("plain.py", NORMAL)
    study.write("short.py", NORMAL + REPLICATE.replace('data["N"]', "3"))
    study.model |= model
    study.block |= block
    with pytest.raises(sbcflow.UserError, match=message):
        study.run()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "failed"), [("mu[5] = np.nan", "Numbers, Distance"), ("mu *= 1e90", "Distance")]
)
def test_draws_that_cannot_be_measured_fail_the_distance(study, after, failed):
    (row,) = Observed(study.use_python(method(after=after)).run().results).summary.itertuples()
    assert (row.failed_checks, row.wasserstein) == (failed, np.inf)


@pytest.mark.slow
def test_awkward_variables_and_replicates_that_overflow_or_hand_data_back(study):
    study.write(
        "simulator.py",
        """
        import numpy as np

        def simulate(rng, N):
            return {"draw": rng.normal(), "none": []}, {"n": N, "y": rng.normal(size=N)}

        def exact_posterior(rng, data, draws):
            return {"draw": rng.normal(0, 0.1, draws)}

        def replicate(rng, truth, data):
            rng.poisson(1e30 * (truth["draw"] > 1) + len(truth["none"]))
            return {"n": data["n"], "y": np.full(data["n"], truth["draw"])}

        def join(observed, new):
            return observed
        """,
    )
    study.write("data.json", '{"n": 3, "y": [2, 2, 2]}')
    study.model["held_out"] = "data.json"
    study.block |= {"posterior": True, "N": None}
    observed = Observed(study.run().results)
    assert observed.summary["test_squared_error"].item() == pytest.approx(
        4, abs=16 * 0.1 / 1000**0.5
    )
    missing = observed.predictive.groupby("check")["missing"].max()
    assert missing["posterior"] == 0
    assert_share(missing["prior"], 500, stats.norm.sf(1))
    assert set(observed.predictive["statistic"].str[-3:]) == {"(y)"}


def test_a_simulator_that_only_checks_the_prior_must_still_use_its_rng(study):
    study.write("simulator.py", NORMAL.replace("rng.normal()", "np.random.normal()"))
    with pytest.raises(sbcflow.UserError, match="two different results for one seed"):
        study.run_only("observe")


def test_a_model_is_compared_by_a_fit_that_could_be_checked(rng):
    def fit(model, algorithm, verdicts=(), **known):
        row = {"model": model, "algorithm": algorithm, "draws": 1000, "high_pareto_k": 0}
        result = loo(rng.normal(-1, 0.1, (1000, 5)))
        row = dict.fromkeys(OBSERVED_COLUMNS) | row | {"elpd_loo": -5} | known
        return Summary(row, verdicts=dict(verdicts), loo=result._asdict())

    fits = [fit("m", "blind"), fit("m", "far", {"Distance": "fail"}, wasserstein=1)]
    fits += [fit("m", "short", {"R-hat": "fail"}, max_rhat=1.02), fit("n", "blind")]
    chosen = compare_models(fits, "data").set_index("model")["algorithm"].to_dict()
    assert chosen == {"m": "short", "n": "blind"}
