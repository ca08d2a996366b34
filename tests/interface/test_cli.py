import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import POISSON, ROOT, STAN, method

from sbcflow.core.errors import UserError
from sbcflow.interface.init import init
from sbcflow.interface.launch import command, laid_out
from sbcflow.interface.strict import reasons_to_fail
from sbcflow.models.stan.cmdstan import install as cmdstan


def sbcflow(folder, *arguments):
    """The exit status and all output."""
    start = [sys.executable, "-m", "sbcflow", *arguments]
    run = subprocess.run(start, cwd=folder, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in run.stderr, run.stderr
    return run.returncode, run.stdout + run.stderr


@pytest.mark.slow
def test_a_skeleton_filled_in_passes_the_check(tmp_path):
    assert sbcflow(tmp_path, "init", "mon étude", "--stan", POISSON["stan"])[0] == 0
    folder = tmp_path / "mon étude"
    code, output = sbcflow(folder, "check", "study.yaml")
    assert (code, "simulation 0: 'lambda' is still `...`" in output) == (1, True)

    skeleton = (folder / "simulator.py").read_text()
    assert "y = ...  # array[N] int<lower=0> y" in skeleton
    filled = skeleton.replace("lambda_ = ...", "lambda_ = rng.gamma(15, 1 / 5)")
    (folder / "simulator.py").write_text(filled.replace("y = ...", "y = rng.poisson(lambda_, N)"))
    code, output = sbcflow(folder, "check", "study.yaml")
    assert code == 0
    assert re.search(r"(?s)nuts, N = 20: ok in .*meanfield.*all 400 fits take about \d", output)
    assert not list((folder / "results").iterdir())


@pytest.mark.slow
def test_the_check_gives_each_cell_its_line_though_one_has_no_usable_fit(project):
    project.use_python(method("raise ValueError('no luck')")).block["algorithms"] = ["a", "exact"]
    project.command()
    code, output = sbcflow(project.folder, "check", "study.yaml")
    assert code == 1
    assert re.search(r"(?s)a, N = 5: failed in .*no luck.*exact, N = 5: ok in", output)


def test_a_skeleton_has_a_line_for_every_declaration(tmp_path):
    init(tmp_path, STAN / "shapes.stan", examples=False)
    skeleton = (tmp_path / "simulator.py").read_text()
    compile(skeleton, "simulator.py", "exec")
    assert "pairs = ...  # array[2] tuple(real, vector[2]) pairs\n" in skeleton
    assert skeleton.count("= ...  # ") == 8


def test_init_never_overwrites(tmp_path):
    (tmp_path / "simulator.py").write_text("mine")
    with pytest.raises(UserError, match="simulator.py exists"):
        init(tmp_path, None, examples=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_the_examples_are_whole_studies(tmp_path, monkeypatch):
    init(tmp_path, None, examples=True)
    monkeypatch.chdir(tmp_path)
    assert all(laid_out(path).plan.fitted for path in tmp_path.glob("config/*.yaml"))
    code, output = sbcflow(tmp_path, "run", "config/faults.yaml", "--dry-run")
    assert (code, bool(re.search(r"compile +8\n", output))) == (0, True)


@pytest.mark.slow
def test_strict_decides_the_exit_status(project):
    project.use_python(method(), 100, bias=1).command()
    code, output = sbcflow(project.folder, "run", "--strict", "study.yaml", "tables", "-c", "1")
    assert (code, "Strict: m, a, N = 5 fails" in output) == (1, True)
    assert sbcflow(project.folder, "run", "study.yaml", "tables")[0] == 0
    project.use(method="exact").command()
    assert sbcflow(project.folder, "run", "study.yaml", "tables", "--strict")[0] == 0


def test_strict_corrects_across_cells_but_forgives_no_trouble():
    cells = {"model": "m", "algorithm": [*"abcd"], "N": 1, "doubts": np.nan}
    summary = pd.DataFrame(cells | {"p_value": [0.02, 0.5, 0.6, 0.7]})
    assert reasons_to_fail(summary, 0.05) == []
    assert len(reasons_to_fail(summary[:2], 0.05)) == 1
    assert len(reasons_to_fail(summary.assign(doubts=["too few", None, None, None]), 0.05)) == 1


def test_all_cores_unless_told_otherwise():
    assert "all" in command("s.yaml", ["tables"])
    assert "all" not in command("s.yaml", ["-c4"]) + command("s.yaml", ["--cores=4"])


@pytest.mark.parametrize("words", [["--profile", "slurm"], ["--profile=slurm"]])
@pytest.mark.parametrize("variable", ["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"])
def test_the_bundled_slurm_profile_gives_way_to_the_sites(tmp_path, monkeypatch, words, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, str(tmp_path / "site"))
    (tmp_path / "slurm").mkdir()  # a folder of logs is no profile
    assert str(ROOT / "workflow/profiles/slurm") in " ".join(command("s.yaml", words))
    (tmp_path / "slurm").rmdir()
    (profile := tmp_path / "site" / "snakemake" / "slurm").mkdir(parents=True)
    (profile / "config.yaml").write_text("executor: slurm")
    assert command("s.yaml", words)[-2 - len(words) : -2] == words


def test_the_users_own_cmdstan_is_used_unless_it_is_too_old(tmp_path, monkeypatch):
    for version in ("2.9.0", "2.37.0", "2.100.0"):
        folder = tmp_path / ".cmdstan" / f"cmdstan-{version}"
        (folder / "bin").mkdir(parents=True)
        (folder / "bin" / "stanc").touch()
        (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CMDSTAN")
    cmdstan.activate()
    assert os.environ["CMDSTAN"] == str(folder)
    monkeypatch.setenv("CMDSTAN", str(folder.with_name("cmdstan-2.9.0")))
    with pytest.raises(UserError, match="needs 2.37 or later"):
        cmdstan.activate()
