"""Studies that name no simulator, and `sbcflow compare`."""

import json
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from helpers import POISSON, ROOT

import sbcflow
from sbcflow.core.errors import UserError
from sbcflow.interface import launch
from sbcflow.interface.derived_study import DerivedStudy
from sbcflow.interface.init import init
from sbcflow.interface.observed import Observed
from sbcflow.models.stan.derive.derivation import StanDerivation
from sbcflow.simulate.simulation import read_simulations

HMM = ROOT / "stan" / "hmm_poisson.stan"
COUNTS = {"N": 6, "y": [3, 1, 4, 2, 6, 3]}
FLAT = """data {
  int N;
  vector[N] x;
  real y[N];
}
parameters {
  real alpha;
  real beta;
  real<lower=0> sigma;
}
model {
  y ~ normal(alpha + beta * x, sigma);
}
"""


def _regression():
    rng = np.random.default_rng(1)
    x = rng.normal(3, 1, 200)
    return {"N": 200, "x": x, "y": rng.normal(1 + 2 * x, 1)}


@pytest.fixture
def counts(project):
    """The Poisson program with observed data and no simulator, and only its model check."""
    project.write("observed.json", json.dumps(COUNTS))
    project.model.clear()
    project.model |= {"stan": POISSON["stan"], "observed": "observed.json"}
    project.block |= {"algorithms": "laplace", "simulations": 1}
    del project.block["N"]
    project.config["model_check"] = 300
    return project


def _model_check(project):
    project.run_only("build", "simulate", "check_engine", "fit", "unused", "judge_models")
    (row,) = project.table("model_check").itertuples()
    return row


@pytest.mark.slow
def test_a_derived_simulator_passes_and_says_what_it_cannot_find(counts):
    check = _model_check(counts)
    assert check.verdict == "pass"
    assert "cannot find a bug in the model" in check.reading
    counts.run_only("aggregate")
    assert set(counts.table("ranks")["quantity"]) == {"lambda", "log_likelihood", "log_density"}


@pytest.mark.slow
def test_a_wrong_derivation_fails_its_check_and_takes_the_blame(counts, monkeypatch):
    def wrong(_, rng, data):
        return {"lambda": rng.gamma(30, 1 / 5)}

    monkeypatch.setattr(StanDerivation, "draw_parameters", wrong)
    check = _model_check(counts)
    assert check.verdict == "fail"
    assert "a fault of sbcflow, and not of the model" in check.reading


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        "def replicate(rng, truth, data): return {'y': rng.poisson(2 * truth['lambda'], 6)}",
        "def simulate(rng, data): return {'lambda': 5 + rng.random()}, {'y': rng.poisson(2, 6)}",
    ],
)
def test_a_users_function_takes_the_place_of_the_derived_one(counts, function):
    counts.write("functions.py", function)
    counts.model["functions"] = "functions.py"
    check = _model_check(counts)
    assert check.verdict == "fail"
    assert "sbcflow" not in check.reading


@pytest.mark.slow
def test_a_derived_program_can_be_taken_over(counts):
    counts.snakemake("derived")
    written = counts.results / "derived" / "m" / "prior.stan"
    counts.model["taken_over"] = str(written)
    with pytest.raises(UserError, match="a run writes over the files"):
        counts.layout()
    counts.write("prior.stan", written.read_text().replace("gamma_rng(15, 5)", "gamma_rng(30, 5)"))
    counts.model["taken_over"] = "prior.stan"
    check = _model_check(counts)
    assert check.verdict == "fail"
    assert "sbcflow" not in check.reading


def test_prior_sbc_names_the_improper_parameter(counts):
    counts.write("flat.stan", FLAT)
    counts.write("observed.json", json.dumps(_regression(), default=np.ndarray.tolist))
    counts.model["stan"] = "flat.stan"
    with pytest.raises(UserError, match=r"line 7 has the parameter `alpha`.* improper.*posterior"):
        counts.run_only("simulate")


def test_outcomes_outside_their_bounds_are_drawn_again_and_counted(counts):
    code = Path(POISSON["stan"]).read_text().replace("int<lower=0> y", "int<lower=0, upper=6> y")
    counts.write("bounded.stan", code)
    counts.model["stan"], counts.config["model_check"] = "bounded.stan", 60
    counts.run_only("simulate")
    (file,) = counts.results.glob("work/datasets/m/*/*/*.jsonl")
    simulations = list(read_simulations(file, range(60), range(60)))
    assert max(each.data["y"].max() for each in simulations) == 6
    assert sum(each.redraws for each in simulations) > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda project: project.block.update(N=5), "has the sizes of its data: leave out N"),
        (lambda project: project.model.pop("observed"), "give a `simulator`; or"),
        (lambda project: project.model.update(options={"a": 1}), "takes no `options`"),
        (lambda project: project.model.update(taken_over="simulator.py"), "prior.stan, replicate"),
    ],
)
def test_a_config_that_does_not_suit_a_derived_simulator_is_refused(counts, change, message):
    change(counts)
    with pytest.raises(UserError, match=message):
        counts.layout()


@pytest.mark.parametrize(("scale", "is_wide"), [(1, False), (10_000, True)])
def test_a_very_wide_prior_is_left_to_posterior_sbc(tmp_path, scale, is_wide):
    priors = f"model {{ alpha ~ normal(0, {scale}); beta ~ std_normal(); sigma ~ exponential(1);"
    (tmp_path / "m.stan").write_text(FLAT.replace("model {", priors))
    (tmp_path / "d.json").write_text(json.dumps(_regression(), default=np.ndarray.tolist))
    study = DerivedStudy(tmp_path / "m.stan", tmp_path / "d.json")
    assert ("so wide" in study.against_prior_sbc) == is_wide
    assert not study.against_posterior_sbc


def test_init_derives_the_simulator_or_says_why_not(tmp_path):
    (tmp_path / "data.json").write_text(json.dumps(COUNTS))
    with chdir(tmp_path):
        init(Path("derived"), Path(POISSON["stan"]), Path("data.json"), examples=False)
        said = init(Path("skeleton"), HMM, Path("data.json"), examples=False)
    assert [path.name for path in (tmp_path / "derived").iterdir()] == ["study.yaml"]
    with chdir(tmp_path / "derived"):
        plan = launch.laid_out(Path("study.yaml")).plan
    assert {cell.model for cell in plan.cells} == {"study", "study.posterior"}
    assert "No simulator can be derived" in said
    assert "hmm_poisson.stan, line " in said
    assert (tmp_path / "skeleton" / "simulator.py").exists()


@pytest.mark.slow
def test_compare_goes_from_a_flat_regression_to_verdicts(tmp_path, capsys):
    (tmp_path / "flat.stan").write_text(FLAT)
    with chdir(tmp_path):
        results = sbcflow.compare("flat.stan", _regression(), algorithms="meanfield,laplace")
    said = capsys.readouterr().out
    stages = ["On the observed data", "Posterior SBC", "What to use", "There is no prior SBC"]
    assert sorted(stages, key=said.index) == stages
    summary = results.summary.set_index("algorithm")
    assert summary.loc["meanfield", "verdict"] == "fail"
    assert summary.loc["meanfield", "fits_ok"] < 200
    assert summary.loc["laplace", "p_value"] > 0.001
    assert list(results.model_check["verdict"]) == ["pass"]

    # The program has neither y_rep nor log_lik. Its errors' sd is 1, which gives this elpd.
    laplace = results.observed.fit("flat", "laplace").tree
    assert laplace["posterior_predictive"]["y"].shape[-1] == 200
    (elpd,) = results.observed.summary.query("algorithm == 'laplace'")["elpd_loo"]
    assert abs(elpd + 100 * (1 + np.log(2 * np.pi))) < 4 * np.sqrt(200 / 2)
    written = {path.name for path in (tmp_path / "results/flat/derived/flat").glob("*.stan")}
    assert written == {"replicate.stan", "log_lik.stan", "joined.stan"}

    # The study that it leaves is an ordinary one, and is not written over once it is edited.
    study = tmp_path / "flat.yaml"
    run = subprocess.run(
        ["sbcflow", "run", study.name], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Nothing to be done" in run.stderr
    study.write_text(edited := study.read_text().replace("seed: 1", "seed: 2"))
    with chdir(tmp_path), pytest.raises(UserError, match="has your own writing in it"):
        sbcflow.compare("flat.stan", _regression())
    assert study.read_text() == edited


@pytest.mark.slow
def test_compare_answers_on_the_data_of_a_program_that_cannot_be_derived(tmp_path, capsys):
    with chdir(tmp_path):
        answer = sbcflow.compare(HMM, COUNTS, algorithms=["laplace"])
    said = " ".join(capsys.readouterr().out.split())
    assert isinstance(answer, Observed)
    assert "On the observed data" in said
    assert "There is no posterior SBC" in said
    assert "Define replicate(rng, truth, data)" in said


@pytest.mark.slow
def test_held_out_data_are_refused_if_the_program_would_centre_them_anew(counts):
    code = FLAT.replace(
        "parameters {", "transformed data { vector[N] c = x - mean(x); } parameters {"
    )
    counts.write("centred.stan", code.replace("beta * x", "beta * c"))
    for name in ("observed.json", "held_out.json"):
        counts.write(name, json.dumps(_regression(), default=np.ndarray.tolist))
    counts.model |= {"stan": "centred.stan", "held_out": "held_out.json", "reference": False}
    with pytest.raises(UserError, match="log-likelihood of one observation depends on the later"):
        counts.run_only("build", "observe")
