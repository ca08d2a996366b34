import json
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pytest
from helpers import POISSON, ROOT, method

import sbcflow
from sbcflow.algorithms import METHODS
from sbcflow.fit.checks import checks_of
from sbcflow.fit.health import Health
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.csv_files import Output
from sbcflow.observed.distances import measure_distance


def inspect(project, *arguments, **options):
    with chdir(project.folder):
        return sbcflow.inspect(project.config, *arguments, **options)


def page(fit):
    return (fit.folder / "index.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "entry"),
    [
        ("cmdstan", {"method": "nuts", "inits": {"lambda": 2}}),
        ("cmdstan", {"method": "laplace", "inits": {"lambda": 2}}),
        ("auto", {"method": "nuts"}),
        ("auto", {"method": "laplace", "inits": {"lambda": 2}, "jacobian": False}),
    ],
)
def test_the_worst_fit_is_repeated_with_its_ranks_and_by_its_command(project, engine, entry):
    project.model |= POISSON | {"engine": engine}
    ranks = project.use(6, **entry).run().table("ranks")
    fit = inspect(project, "m", "a")
    worst = ranks[ranks["quantity"] == project.summary.worst_quantity].set_index("sim")
    distance, sim = (worst["rank"] - 49.5).abs(), int(fit.folder.name)
    assert distance[sim] == distance.max()
    assert "All 3 ranks are the same as the stored ones" in page(fit)
    assert fit.tree.truth["lambda"] == ranks.query("sim == @sim")["truth"].iloc[0]
    assert fit.figure("pairs").path.exists()
    assert ("E-BFMI" in page(fit)) == (entry["method"] == "nuts")

    moved = fit.folder.rename(project.folder / "else where")
    subprocess.run(["sh", moved / "command.sh"], check=True, capture_output=True)
    last = max(moved.glob("*.csv"), key=lambda path: (path.stat().st_mtime_ns, path))
    drawn = type(fit)(moved).tree.posterior["lambda"].values[-1]
    again = Output(last, last).table().column("lambda")[-len(drawn) :]
    np.testing.assert_allclose(again, drawn, rtol=1e-9 if engine == "auto" else 0)


@pytest.mark.slow
def test_a_fit_of_several_parameters_is_found_to_be_the_same(project):
    project.model["simulator"] = str(ROOT / "scripts/simulators/pairs.py")
    project.block |= {"N": 3, "simulations": 2}
    assert "ranks are the same" in page(inspect(project.run(), "m", "exact", sim=1))


@pytest.mark.slow
def test_a_method_that_ignores_its_seed_is_found_out(project):
    project.use_python(method("rng = np.random.default_rng()"), 2).run()
    assert "differs from the stored one" in page(inspect(project, "m", "a", sim=1))


@pytest.mark.slow
def test_a_fit_that_nothing_can_check_is_shown_as_no_pass(project):
    project.write("study.yaml", json.dumps(project.use_python(method(), scale=0.2).config))
    command = [sys.executable, "-m", "sbcflow", "inspect", "study.yaml", "--sim", "1"]
    command += ["--model", "m", "--algorithm", "a"]
    printed = subprocess.check_output(command, cwd=project.folder, text=True)
    (shown,) = (path.read_text() for path in project.results.glob("inspect/**/index.html"))
    assert "INCONCLUSIVE  Accuracy" in printed
    assert " pass " not in printed
    assert '<span class="pass">' not in shown
    assert "passes its own checks" not in shown


@pytest.mark.slow
def test_a_fit_that_hangs_still_leaves_its_page_and_data(project):
    project.use_python(method("time.sleep(600)")).config["timeout"] = 1
    fit = inspect(project, "m", "a", sim=3)
    assert "Cut off after 1 s" in page(fit)
    assert (fit.folder / "data.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give --N, one of 5, 6"),
        ({"N": 7}, "unknown N '7'"),
        ({"N": 5}, "Run the study first, or give --sim"),
        ({"N": 5, "sim": 20}, "the simulations 0 to 19"),
    ],
)
def test_a_fit_that_is_not_there_is_named(project, options, message):
    project.block["N"] = [5, 6]
    with pytest.raises(sbcflow.UserError, match=message):
        inspect(project, "m", "exact", **options)


def test_each_check_fails_for_its_own_fault(rng):
    def failed(draws, **changes):
        zeros = np.zeros(draws.shape[:2])
        sampler = {"diverging": zeros, "reached_max_treedepth": zeros}
        sampler |= {"energy": rng.normal(size=zeros.shape)} | changes
        checks = checks_of(Health(Draws(("x",), draws, sampler=sampler), METHODS["python"]))
        assert all(bool(check.remedy) != check.passed for check in checks)
        return {check.name for check in checks if not check.passed}

    good, once = rng.normal(size=(4, 2000, 1)), np.arange(8000).reshape(4, -1) == 5
    assert failed(good) == set()
    assert failed(good, diverging=once) == {"Divergences"}
    assert failed(good, reached_max_treedepth=once) == {"Tree depth"}
    assert failed(good, energy=good[..., 0].cumsum(axis=1)) == {"E-BFMI"}
    assert failed(good + 9 * np.arange(4)[:, None, None]) == {"R-hat", "ESS", "ESS per iteration"}
    assert failed(good * 0) == {"ESS"}


@pytest.mark.parametrize(("k_hat", "is_given"), [(0.3, True), (0.6, False), (np.inf, False)])
def test_bounds_are_withheld_where_k_hat_says_that_they_cannot_be_estimated(rng, k_hat, is_given):
    draws = rng.normal(size=(1000, 1))
    fitted = Draws(("x",), draws, diagnostics={"k_hat": k_hat}, log_ratios=0.1 * draws[:, 0])
    _, table, notes, _ = measure_distance(Health(fitted, METHODS["python"]), None, ["x"], rng)
    assert table["mean_bound"].notna().all() == is_given
    assert any("withheld" in note for note in notes) != is_given
