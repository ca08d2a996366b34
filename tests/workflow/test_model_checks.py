"""The model check within whole studies, and through each interface."""

import subprocess
import sys
from contextlib import chdir

import pytest
from helpers import POISSON, ROOT, edited_for_stanli

import sbcflow

pytestmark = pytest.mark.slow

SCALE_AS_RATE = """
def simulate(rng, N):
    rate = rng.gamma(15, 5)
    return {"lambda": rate}, {"N": N, "y": rng.poisson(rate, N)}
"""
DISAGREE = "the program and the simulator disagree: lambda is drawn downwards"


@pytest.fixture
def poisson(project):
    project.model |= POISSON
    project.config["model_check"] = True
    return project.use(100, method="laplace")


@pytest.fixture
def buggy(poisson):
    poisson.write("simulator.py", SCALE_AS_RATE)
    poisson.model["simulator"] = "simulator.py"
    return poisson


def command(project, *arguments):
    project.command()  # it writes the study's file
    words = [sys.executable, "-m", "sbcflow", *arguments]
    run = subprocess.run(words, cwd=project.folder, capture_output=True, text=True, timeout=300)
    return run.returncode, " ".join((run.stdout + run.stderr).split())


def test_a_failed_check_heads_the_terminal_the_report_and_each_cell(buggy):
    code, output = command(buggy, "run", "study.yaml", "--strict")
    assert code == 1
    assert "m, N = 5 fails its model check" in output
    assert output.index(DISAGREE) < output.index("usable fits")
    (check,) = buggy.table("model_check").itertuples()
    assert (check.verdict, check.worst_quantity, check.simulations) == ("fail", "lambda", 20)
    assert "line 10, `lambda ~ gamma(15, 5)`" in check.reading
    assert buggy.summary.reading.startswith(DISAGREE)
    page = (buggy.results / "report.html").read_text()
    assert page.index(DISAGREE) < page.index('class="grid"')
    assert "none, until the model is mended" in page


def test_the_check_alone_is_a_target_whose_fits_are_kept(poisson):
    code, output = command(poisson, "run", "study.yaml", "model_check")
    assert (code, "the program and the simulator agree" in output) == (0, True)
    assert not (poisson.results / "summary.csv").exists()
    assert poisson.stored_fits() == 200
    assert "Nothing to be done" in poisson.snakemake("model_check")
    assert poisson.new_fits() == 100 + 3
    assert sbcflow.load(poisson.results).model_check.verdict.tolist() == ["pass"]
    poisson.config["model_check"] = False
    assert "simulator agree" not in poisson.snakemake("tables")
    assert not (poisson.results / "model_check.csv").exists()


def test_on_the_centered_schools_the_model_passes_and_the_failure_is_the_samplers(project):
    project.model |= {"stan": str(ROOT / "stan/eight_schools_centered.stan")}
    project.model |= {"simulator": str(ROOT / "scripts/simulators/eight_schools.py")}
    project.config["model_check"] = True
    project.use(100, method="advi").block["N"] = 8
    summary = project.run().summary
    assert (project.table("model_check").verdict[0], summary.verdict) == ("pass", "fail")
    assert "The model passed its check, so this error is the algorithm's" in summary.reading


def test_cmdstan_makes_the_check_where_stanli_does_not_match(poisson):
    with edited_for_stanli("15, 5", "150, 5"):
        (check,) = poisson.run().table("model_check").itertuples()
    assert (check.verdict, check.engine, check.simulations) == ("pass", "cmdstan", 200)


def test_in_cmdstan_bugs_unused_data_and_stuck_chains_are_found_too(buggy):
    buggy.model["engine"] = "cmdstan"
    assert buggy.use(2, method="laplace").run().table("model_check").reading[0].startswith(DISAGREE)
    buggy.config["model_check"] = 10
    buggy.use_program("trouble", trouble=7)
    assert buggy.run().summary.reading.startswith("the program never uses y, nor any other")
    buggy.use_program("constrained")
    assert "cannot start the unit_vector u" in buggy.run().table("model_check").reading[0]


def test_a_cell_cannot_pass_on_a_program_that_leaves_data_out(project):
    project.model |= POISSON | {
        "simulator": "simulator.py",
        "stan": str(ROOT / "stan/faults/pairs_skips_first.stan"),
    }
    source = (ROOT / "scripts/simulators/pairs.py").read_text()
    project.write("simulator.py", source.replace("def log_likelihood", "def other"))
    project.config["model_check"] = True
    summary = project.use(100, method="laplace").run().summary
    assert summary.verdict == "inconclusive"
    assert summary.reading.startswith("the program never uses y[1,1] to y[1,2].")
    project.model["unused"] = "y"
    assert (project.new_fits(), project.summary.verdict) == (0, "pass")


def test_the_command_names_a_bug_before_it_compiles_and_then_confirms_it(buggy):
    code, output = command(buggy, "check", "study.yaml")
    first, confirmed = output.split("Compiling")
    assert (code, DISAGREE in first, DISAGREE in confirmed) == (1, True, True)
    assert not list(buggy.folder.glob("results/*"))


def test_a_users_test_needs_only_the_call(buggy):
    with chdir(buggy.folder):
        with pytest.raises(AssertionError, match="lambda is drawn downwards"):
            sbcflow.check(buggy.config)
        buggy.model |= POISSON
        assert sbcflow.check(buggy.config).verdict.tolist() == ["pass"]
