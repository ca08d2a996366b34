import json
import runpy
import subprocess
from contextlib import chdir

import pytest
from helpers import ROOT
from jsonschema import Draft202012Validator

from sbcflow.config.read import read_config
from sbcflow.core.errors import UserError
from sbcflow.models.stan.cmdstan.install import cmdstan_folder
from sbcflow.study.checks import check_study
from sbcflow.study.layout import Layout

STUDY = """\
name: study
models:
  m:
    simulator: simulator.py
algorithms:
  low_tol: {method: advi, tol_rel_obj: 1e-3}
grid:
  - {models: m, algorithms: [exact], N: 5, simulations: 20}
"""


def plan_of(project, text, encoding="utf-8"):
    (project.folder / "study.yaml").write_bytes(text.encode(encoding))
    with chdir(project.folder):
        layout = Layout(read_config(project.folder / "study.yaml"))
        check_study(layout)
    return layout.plan


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name:", "nme:", "unknown key 'nme'. Did you mean 'name'"),
        ("simulator:", "simulater:", "models.m: unknown key 'simulater'. Did you mean 'simulator'"),
        ("N: 5", "n: 5", r"grid\[1\]: unknown key 'n'. Did you mean 'N'"),
        ("tol_rel_obj", "tol_rel", "algorithms.low_tol: unknown key.*Did you mean 'tol_rel_obj'"),
        ("method: advi", "method: avdi", "Did you mean 'advi'"),
        ("method: advi", "method: fullrank", "write 'method: advi' and 'algorithm: fullrank'"),
        ("method: advi", "method: advi, algorithm: full-rank", "Did you mean 'fullrank'"),
        ("method: advi", "method: advi, draws: 50", "gives 50 draws, but rank_draws is 99"),
        ("method: advi, ", "", "needs a method"),
        ("1e-3", "-1", "low_tol.tol_rel_obj: should be greater than 0, but is -1"),
        ("[exact]", "[mean_field]", r"grid\[1\].algorithms: .*Did you mean 'meanfield'"),
        ("[exact]", "[optimizing]", "unknown algorithm 'optimizing'"),
        ("[exact]", "[nuts]", "models.m: nuts needs a program, under one of the keys stan, pymc"),
        ("models: m", "models: M", "unknown model 'M'. Did you mean 'm'"),
        ("simulator.py", "gone.py", "no file 'gone.py'"),
        ("name: study", "name: ../elsewhere", "cannot name a folder"),
        ("  m:", "  m/..:", "cannot name a folder"),
        ("name: study", "name: a\nname: b", 'line 2: found duplicate key "name"'),
        ("name: study", "name: [", "line 3"),
        ("name: study\n", "", "name: this key is required"),
        ("name: study", "name: s\nbatch_size: 0", "must be 'auto' or a whole number"),
        ("simulations: 20", "simulations: 1e12", "less than or equal to 10000000"),
        ("N: 5, simulations: 20", "N: [1, 2], simulations: 9e6", "the limit is 10,000,000"),
    ],
)
def test_a_mistake_gets_a_short_message(project, old, new, message):
    with pytest.raises(UserError, match=message) as error:
        plan_of(project, STUDY.replace(old, new))
    assert len(str(error.value).splitlines()) <= 2


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_encoding_that_snakemake_cannot_read_is_refused(project, encoding):
    with pytest.raises(UserError, match="study.yaml: it is not text in UTF-8"):
        plan_of(project, STUDY + "# é", encoding)


def test_a_file_from_windows_reads_the_same(project):
    plan = plan_of(project, STUDY.replace("\n", "\r\n") + "timeout:\r\n# é", "utf-8-sig")
    assert plan.resolved_config() == plan_of(project, STUDY).resolved_config()
    assert plan.algorithms["low_tol"].settings.tol_rel_obj == 0.001


def test_a_cell_in_two_blocks_gets_the_larger_number(project):
    plan = plan_of(project, STUDY + "  - {models: m, algorithms: exact, N: [5, 6], simulations: 9}")
    assert plan.cells == {("m", "exact", 5): 20, ("m", "exact", 6): 9}


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_a_bundled_study_is_valid_and_survives_being_written_for_its_jobs(path):
    with chdir(ROOT):
        layout = Layout(read_config(path))
        check_study(layout)
        plan = layout.plan
        assert Layout(plan.resolved_config()).fingerprints.report == layout.fingerprints.report
    if path.name == "config.yaml":
        assert (len(plan.cells), sum(plan.cells.values())) == (12, 6110)


@pytest.mark.parametrize("path", sorted(ROOT.glob("stan/**/*.stan")), ids=lambda path: path.name)
def test_a_bundled_program_is_valid_stan(path):
    subprocess.run([cmdstan_folder() / "bin" / "stanc", "--info", path], check=True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_a_bundled_study_and_no_unknown_key(path):
    validator = Draft202012Validator(json.loads((ROOT / "workflow/config.schema.json").read_text()))
    validator.validate(read_config(path))
    assert not validator.is_valid(read_config(path) | {"algorithms": {"a": {"tol": 1}}})


def test_the_generated_schema_and_reference_are_current():
    for name, text in runpy.run_path(ROOT / "scripts/config_reference.py")["files"]().items():
        assert (ROOT / name).read_text() == text, "./run python scripts/config_reference.py"
