"""Results folders that are another study's, the user's own, read-only or damaged."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import POISSON, ROOT, method

from sbcflow.core.errors import MachineError, UserError
from sbcflow.interface.launch import laid_out
from sbcflow.simulate.simulation import read_simulations
from sbcflow.study.damaged import remove_damaged
from sbcflow.study.owner import DICT_PREFIX, Owner

NOTE = "held the tables of a different study"


@pytest.fixture
def claim(project, monkeypatch, capsys):
    """Save the study in a file, begin a run of that, and return what was said."""
    monkeypatch.chdir(project.folder)

    def claim(name, *others):
        project.write(name, json.dumps(project.config))
        owner = Owner(project.layout(), [Path(name), *others])
        owner.require_free()
        owner.claim()
        return capsys.readouterr().err

    return claim


@pytest.mark.slow
def test_a_second_study_with_the_same_name_is_refused_until_the_first_is_gone(project):
    project.snakemake("tables")
    tables = (project.results / "summary.csv").read_bytes()
    project.write("second.yaml", json.dumps(project.config | {"seed": 2}))
    second = [*project.command("tables")[:-1], "second.yaml"]

    refused = subprocess.run(second, cwd=project.folder, capture_output=True, text=True)
    assert (refused.returncode, "holds the results of study.yaml" in refused.stderr) == (1, True)
    assert (project.results / "summary.csv").read_bytes() == tables

    (project.folder / "study.yaml").unlink()
    allowed = subprocess.run(second, cwd=project.folder, capture_output=True, text=True)
    assert (allowed.returncode, NOTE in allowed.stderr) == (0, True)


def test_the_same_study_edited_renamed_or_strict_goes_on_in_silence(project, claim):
    project.run()
    assert claim("a.yaml") == ""  # the folder had no owner, as those of the first release
    os.unlink("a.yaml")
    assert claim("b.yaml") == ""
    project.config["seed"] = 2
    assert claim("b.yaml", ROOT / "workflow" / "strict.yaml") == ""
    assert claim("b.yaml") == ""


def test_a_file_that_has_taken_another_name_gives_up_the_folder(project, claim):
    claim("a.yaml")
    project.run().write("a.yaml", json.dumps(project.config | {"name": "other"}))
    project.config["seed"] = 2
    assert NOTE in claim("b.yaml")


def test_a_dict_goes_on_with_a_note_and_never_owns_the_folder(project, claim):
    claim("a.yaml")
    project.run().config["seed"] = 2
    assert NOTE in claim(f"{DICT_PREFIX}1.json")
    project.run().config["seed"] = 1
    with pytest.raises(UserError, match="holds the results of a.yaml"):
        claim("b.yaml")
    assert NOTE in claim("a.yaml")


def test_a_copy_of_the_whole_project_has_its_own_results(project, claim, tmp_path_factory):
    claim("a.yaml")
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(project.folder, copy, dirs_exist_ok=True)
    project.folder = copy
    os.chdir(copy)
    assert claim("a.yaml") == ""


def test_names_that_differ_only_in_case_share_no_folder(project, claim):
    claim("a.yaml")
    project.results.with_name("Study").symlink_to("study")  # as a file system that ignores case
    project.config["name"] = "Study"
    with pytest.raises(UserError, match="holds the results of a.yaml"):
        claim("b.yaml")
    project.config["algorithms"]["Exact"] = {"method": "exact"}
    project.block["algorithms"] = ["exact", "Exact"]
    with pytest.raises(UserError, match="differ only in case"):
        claim("a.yaml")


@pytest.mark.parametrize("name", ["summary.csv", "figures/a/N1/mine.png", "observed/data.csv"])
def test_a_folder_of_the_users_own_is_left_alone(project, monkeypatch, name):
    monkeypatch.chdir(project.folder)
    project.write(f"results/study/{name}", "mine")
    project.command()
    with pytest.raises(UserError, match="which sbcflow did not write"):
        laid_out(Path("study.yaml"))
    assert [path.read_text() for path in project.results.rglob("*.*")] == ["mine"]


@pytest.mark.slow
def test_a_users_files_that_are_in_nobodys_way_stay(project):
    for name in ("run.log", ".notes.draft", "report.html"):
        project.write(f"results/study/{name}", "mine")
    assert "holds report.html, which sbcflow did not" in project.snakemake(succeeds=False)
    (project.results / "report.html").unlink()
    project.snakemake("datasets")
    assert {(project.results / name).read_text() for name in ("run.log", ".notes.draft")} == {
        "mine"
    }


@pytest.mark.slow
def test_read_only_results_are_shown_if_current_and_otherwise_named(project):
    def run():
        # Root may write anywhere, until it gives up that right.
        drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        command = [*(drop if os.geteuid() == 0 else []), *project.command("tables")]
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)

    def assert_refused():
        done = run()
        assert done.returncode == 1
        assert " is read-only, and the run must write there" in done.stderr.splitlines()[-1]

    project.snakemake("tables")
    subprocess.run(["chmod", "-R", "a-w", project.folder / "results"], check=True)
    try:
        assert "results/study/summary.csv" in run().stdout
        project.config["seed"] = 2
        assert_refused()
        project.config["name"] = "new"
        assert_refused()
    finally:
        subprocess.run(["chmod", "-R", "u+w", project.folder / "results"], check=True)


def cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))


@pytest.mark.slow
def test_every_working_file_that_is_cut_short_is_made_again(project):
    project.write("observed.json", json.dumps({"N": 3, "y": [2, 3, 4]}))
    project.model |= POISSON | {"observed": "observed.json"}
    project.config["algorithms"] = {"narrow": {"method": "python", "file": "method.py"}}
    project.write("method.py", method(after="return {'lambda': 3 + mu / 1000}"))
    project.block |= {"algorithms": ["narrow", "laplace"], "simulations": 60}
    project.config["stop_early"] = True
    project.snakemake("tables", cores=1)
    ranks, observed, stored = (
        project.table("ranks"),
        project.table("observed"),
        project.stored_fits(),
    )
    assert list(project.results.rglob("stopped-after"))

    for path in [*project.results.glob("work/**/*"), *project.results.rglob("measured.json")]:
        if path.is_file():
            cut(path, 0.5)
    (project.results / "summary.csv").write_bytes(b"")
    project.snakemake("tables", cores=1)
    assert project.table("ranks").equals(ranks)
    assert project.table("observed").equals(observed)
    assert project.stored_fits() == stored


@pytest.mark.parametrize("lines", [0, 7, 20])
def test_datasets_are_kept_only_if_the_last_is_there(project, monkeypatch, lines):
    monkeypatch.chdir(project.folder)
    project.block["N"] = 2000  # lines longer than what is read at once
    (path,) = project.run().results.glob("work/datasets/**/*.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))
    remove_damaged(project.layout())
    assert path.exists() == (lines == 20)


def test_datasets_damaged_in_the_middle_are_named_and_removed(project):
    (path,) = project.run().results.glob("work/datasets/**/*.jsonl")
    path.write_bytes(b"\0" * 10 + path.read_bytes()[10:])
    with pytest.raises(MachineError, match="0-19.jsonl was damaged, and is removed"):
        list(read_simulations(path, range(20), range(20)))
    assert not path.exists()
