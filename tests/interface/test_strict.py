"""`--strict` gives one verdict on a whole study, within `alpha` and only from current tables."""

import subprocess
import sys
from contextlib import chdir

import pytest
from helpers import ROOT, assert_share, method

import sbcflow
from sbcflow.core.errors import UserError

sys.path.append(str(ROOT / "scripts"))
import error_rates


def strict(project, *arguments):
    project.command()
    command = [sys.executable, "-m", "sbcflow", "run", "study.yaml", "--strict", *arguments]
    run = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert "Traceback" not in run.stderr
    return run.returncode, run.stderr


@pytest.mark.slow
def test_cells_that_stop_early_fail_the_study(project):
    project.config |= {"stop_early": True, "alpha": 0.05}
    project.use_python(method(), 1000, bias=0.3).block |= {
        "algorithms": ["exact", "a"],
        "N": [5, 9],
    }
    status, said = strict(project, "tables")
    stopped = project.table("summary").query("algorithm == 'a'")
    assert stopped.stopped_early.all()
    assert (status, said.count("Strict: m, a")) == (1, 2)


@pytest.mark.slow
def test_no_verdict_comes_from_outdated_tables(project):
    project.use_python(method(), 100)
    assert strict(project, "tables")[0] == 0
    project.write("method.py", method("scale = 0.2"))
    for arguments in (["-np"], ["--list-rules"], ["--until", "simulate"]):
        status, said = strict(project, *arguments)
        assert (status, "every cell passes" in said) == (1, False)
    with chdir(project.folder), pytest.raises(UserError, match="did not make a current"):
        sbcflow.run("study.yaml", "datasets")


@pytest.mark.slow
@pytest.mark.parametrize("cells", [2, 20])
def test_a_small_bias_in_one_cell_is_caught(cells):
    assert all(error_rates.strict_fails(cells, 0.3, number) for number in range(5))


@pytest.mark.slow
def test_false_alarms_stay_within_alpha():
    alarms = sum(error_rates.strict_fails(2, 0, number, simulations=200) for number in range(300))
    assert_share(max(alarms, 15), 300, 0.05)  # there may be fewer, since the stop spends less
