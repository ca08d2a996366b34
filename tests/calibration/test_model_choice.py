"""Whole `between` blocks and binary quantities, with Python methods whose errors are known."""

import json
import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from helpers import assert_share
from scipy import stats

import sbcflow
from sbcflow.core.errors import UserError
from sbcflow.workflow.batch import Batch

SIMULATOR = """
def simulate(rng, N, sd):
    mu = rng.normal(0, sd)
    return {"mu": mu}, {"N": N, "y": rng.normal(mu, 1, N)}
"""
EVIDENCE = """
import numpy as np

def fit(rng, data, draws, model, power=1.0, lacking=0.0, fails_over=np.inf):
    mean, sd = data["y"].mean(), {"null": 0, "full": 1, "wide": 4}[model]
    if mean > fails_over:
        raise ValueError("too large")
    variance = sd**2 + 1 / data["N"]
    exact = -(mean**2) / variance / 2 - np.log(variance) / 2
    return {"log_evidence": power * exact - lacking * (model == "null"), "log_evidence_sd": 0.03}
"""


@pytest.fixture
def between(project):
    project.write("simulator.py", SIMULATOR)
    sds = {"null": 0, "full": 1, "wide": 4}
    project.config["models"] = {
        name: {"simulator": "simulator.py", "options": {"sd": sd}} for name, sd in sds.items()
    }
    del project.block["models"]
    project.block["between"] = ["null", "full"]
    return project


def judged(project, simulations=300, **settings):
    (row,) = project.use_python(EVIDENCE, simulations, **settings).run().table(
        "model_choice"
    ).itertuples()  # fmt: skip
    return row


def test_exact_evidences_pass_and_every_model_is_fitted_to_the_same_data(between):
    row = judged(between)
    assert (row.between, row.N, row.verdict, row.simulations_ok) == ("null+full", 5, "pass", 300)
    assert re.search(r"off by a factor under [12]\.\d", row.reading)
    evidences = between.table("evidences")
    assert np.allclose(evidences.groupby("sim")[["probability", "is_true"]].sum(), 1)
    assert_share(evidences.query("model == 'full'").is_true.sum(), 300, 0.5)
    with chdir(between.folder):
        layout = between.layout()
        batches = (Batch(layout, cell, range(300)) for cell in layout.plan.fitted)
        np.testing.assert_equal(*([s.data for s in batch.simulations()] for batch in batches))
    between.block["simulations"] = 310
    assert between.new_fits() == 20


def test_a_missing_constant_fails_and_the_reading_says_which_model_gains(between):
    row = judged(between, lacking=1.5)
    assert row.verdict == "fail"
    said, true = re.match(
        r"favours full: where it says (\d+)%, that model is true (\d+)% of the time", row.reading
    ).groups()
    assert int(said) > int(true)


def test_evidence_that_ignores_the_data_does_not_pass(between):
    row = judged(between, power=0)
    assert row.verdict == "inconclusive"
    assert "not seen to move the probabilities" in row.reading


def test_models_that_the_data_always_tell_apart_give_no_pass(between):
    between.block |= {"between": ["null", "wide"], "N": 2000}
    row = judged(between, 100)
    assert row.verdict == "inconclusive"
    assert "lower N" in row.reading


def test_three_models_are_each_tested(between):
    between.block["between"] = ["wide", "full", "null"]
    assert judged(between).verdict == "pass"
    assert judged(between, lacking=-1.5).reading.startswith("favours null")


def test_datasets_that_only_one_model_refuses_leave_exact_evidences_passing(between):
    between.write("picky.py", SIMULATOR + "def accept(data): return abs(data['y'].mean()) > 0.5")
    between.config["models"]["full"]["simulator"] = "picky.py"
    row = judged(between, 600)
    assert row.verdict == "pass"
    assert "of the datasets drawn were refused" in row.reading
    kept = [2 * stats.norm.sf(0.5 / np.sqrt(variance + 1 / 5)) for variance in (0, 1)]
    is_full = between.table("evidences").query("model == 'full'").is_true
    assert_share(is_full.sum(), 600, kept[1] / sum(kept))


def test_fits_that_fail_on_one_models_data_are_no_false_alarm_and_no_pass(between):
    row = judged(between, 600, fails_over=0.5)
    assert (row.verdict, row.doubts) == (
        "inconclusive",
        "a fit failed in over 10% of the simulations",
    )
    assert "The first failure of null" in row.reading


def test_each_model_keeps_its_own_fixed_data(between):
    for name, scale in {"null": 1, "full": 2}.items():
        between.write(f"{name}.json", json.dumps({"scale": scale}))
        between.config["models"][name]["data"] = f"{name}.json"
    source = "def fit(rng, data, draws): return {'log_evidence': float(data['scale'])}"
    evidences = between.use_python(source, 10).run().table("evidences")
    assert list(evidences.log_evidence) == [1, 2] * 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"between": ["null"]}, "two or more models"),
        ({"between": ["null", "null"]}, "each named once"),
        ({"between": ["null", "ful"]}, r"grid\[1\].between: .*full"),
        ({"models": "null"}, "either `models`, or `between`"),
        ({"simulations": "auto"}, "not auto"),
        ({"posterior": True}, "leave out `posterior`"),
        ({"algorithms": "nuts"}, "nuts gives no evidence. These methods do: .*bridge"),
        ({"algorithms": "bridge"}, "models.null: bridge needs"),
    ],
)
def test_a_block_that_cannot_run_is_refused(between, change, message):
    between.block |= change
    with pytest.raises(UserError, match=message):
        between.layout()


def test_a_method_that_returns_no_evidence_is_told_so(between):
    between.use_python("def fit(rng, data, draws): return {'mu': rng.normal(size=draws)}")
    with pytest.raises(UserError, match="gave no log_evidence"):
        between.run()


def test_models_of_different_data_are_refused(between):
    between.use_python(EVIDENCE)
    for name, y in {"null": [1, 2], "full": [1, 3]}.items():
        between.write(f"{name}.json", json.dumps({"N": 2, "y": y}))
        between.config["models"][name]["observed"] = f"{name}.json"
    with pytest.raises(UserError, match="different observed y"):
        between.layout()
    between.config["models"]["null"]["outcomes"] = "y"
    between.config["models"]["full"]["outcomes"] = "z"
    with pytest.raises(UserError, match="null models y, but full models z"):
        between.layout()


@pytest.mark.slow
def test_a_run_gives_the_observed_bayes_factor_whatever_the_batches(between):
    between.write("observed.json", json.dumps({"N": 4, "y": [1, 1, 1, 1]}))
    for entry in between.config["models"].values():
        entry["observed"] = "observed.json"
    between.use_python(EVIDENCE, 40, lacking=3).config |= {"stop_early": True, "batch_size": 15}
    assert "On the observed data: The Bayes factor for full over null" in between.snakemake()
    results = sbcflow.load(between.results)
    (row,) = results.model_choice.itertuples()
    exact = stats.norm.logpdf(1, 0, 1.25**0.5) - stats.norm.logpdf(1, 0, 0.5)
    assert row.log_bayes_factor == pytest.approx(exact + 3)
    assert row.log_bayes_factor_sd == pytest.approx(0.03 * 2**0.5)
    assert "Do not rely on this" in row.observed_reading
    assert "favours full" in repr(results)
    assert len(results.figure("model_choice").axes) == 1
    assert "Favours full" in (between.results / "report.html").read_text()

    between.config |= {"name": "whole", "batch_size": "auto"}
    between.results = between.results.with_name("whole")
    pd.testing.assert_frame_equal(between.run().table("evidences"), results.evidences)


def indicator(rng, spoil, simulations=400):
    chance = rng.beta(0.3, 0.3, simulations)
    truth = {"included": (rng.random(simulations) < chance).astype(int)}
    draws = {"included": (rng.random((simulations, 99)) < spoil(chance)[:, None]).astype(int)}
    return sbcflow.from_draws(truth, draws, alpha=0.001)


def test_a_right_indicator_passes_although_some_truths_are_in_none_of_the_draws(rng):
    results = indicator(rng, lambda chance: chance, 3000)
    assert (results.ranks["ties"] == 0).any()
    assert results.summary.verdict.item() == "pass"
    assert results.calibration.p_probabilities.notna().all()


def test_an_indicator_that_is_too_sure_fails_and_is_not_within_tolerance(rng):
    results = indicator(rng, lambda p: p**3 / (p**3 + (1 - p) ** 3))
    (row,) = results.summary.itertuples()
    assert re.match(r"too sure for included: where it says \d+%, it is 1 \d+% of", row.reading)
    assert (row.verdict, row.good_enough) == ("fail", False)
    assert results.figure("probabilities").axes[0].get_title() == "included\ntoo sure"


def test_a_quantity_whose_draws_are_not_all_binary_has_only_its_ranks_tested(rng):
    truth, draws = rng.integers(2, size=200), rng.integers(2, size=(200, 99))
    draws[7, 0] = 2
    results = sbcflow.from_draws({"count": truth}, {"count": draws})
    assert results.calibration.p_probabilities.isna().all()
