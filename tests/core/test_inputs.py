"""A fit is reused only if all that the user's code read for it is as it was."""

import json
import os
import shutil
import sys
import time
from contextlib import chdir

import h5py
import pandas as pd
import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, POISSON, Project, method

from sbcflow.core import hooks, inputs
from sbcflow.core.errors import UserError
from sbcflow.study import fingerprints
from sbcflow.study.layout import Layout

pytestmark = pytest.mark.slow

BESIDE = "from pathlib import Path\nSCALE = float(Path(__file__).with_name('w.txt').read_text())\n"


def scaled_by(expression):
    return "import glob, subprocess\nfrom pathlib import Path\n" + method(f"scale = {expression}")


def assert_an_edit_is_seen(project, edit):
    """Before the edit the method is right, and after it five times too narrow."""
    assert project.run().summary.verdict != "fail"
    before = project.ranks_fingerprint()
    assert (project.new_fits(), project.ranks_fingerprint()) == (0, before)
    edit()
    assert project.ranks_fingerprint() != before
    assert (project.new_fits(), project.summary.verdict) == (20, "fail")


def test_two_methods_with_one_code_read_each_their_own_file(project):
    for name, scale in {"good": "1", "bad": "0.2"}.items():
        project.write(f"{name}/fit.py", BESIDE + method("scale = SCALE"))
        project.write(f"{name}/w.txt", scale)
        project.config["algorithms"][name] = {"method": "python", "file": f"{name}/fit.py"}
    project.block["algorithms"] = ["good", "bad"]
    assert project.run().table("summary").verdict.tolist() == ["inconclusive", "fail"]


def test_a_simulator_that_moves_beside_another_file_gives_other_results(project):
    spoilt = NORMAL.replace('(data["N"] + 1) ** -0.5', 'SCALE * (data["N"] + 1) ** -0.5')
    for name, scale in {"good": "1", "bad": "0.2"}.items():
        project.write(f"{name}/simulator.py", BESIDE + spoilt)
        project.write(f"{name}/w.txt", scale)
    project.model["simulator"] = "good/simulator.py"
    assert_an_edit_is_seen(project, lambda: project.model.update(simulator="bad/simulator.py"))


@pytest.mark.parametrize(
    "name", ["w.txt", ".cache/w.txt", "my-packages/w.txt", "results/w.txt", "results/study/w.txt"]
)
def test_no_file_is_left_out_for_its_path_or_its_age(project, name):
    project.write(name, "1")
    os.utime(project.folder / name, (time.time() + 1e6,) * 2)
    project.use_python(scaled_by(f"float(Path({name!r}).read_text())"))
    assert_an_edit_is_seen(project, lambda: project.write(name, "0.2"))


@pytest.mark.parametrize(
    "latest",
    [
        "max(Path('saved').glob('*.txt'))",
        "max(glob.glob('saved/*'))",
        "'saved/' + max(os.listdir('saved'))",
        "'saved/2.txt' if os.path.exists('saved/2.txt') else 'saved/1.txt'",
        "'saved/2.txt' if os.access('saved/2.txt', os.R_OK) else 'saved/1.txt'",
        "next(p for p in map(Path, ['saved/2.txt', 'saved/1.txt']) if p.is_file())",
    ],
)
def test_a_file_that_was_not_there_before_is_seen(project, latest):
    project.write("saved/1.txt", "1")
    project.use_python(scaled_by(f"np.loadtxt({latest})"))
    assert_an_edit_is_seen(project, lambda: project.write("saved/2.txt", "0.2"))


def test_the_newest_file_and_the_target_of_a_link_are_seen(project):
    for name, scale in {"a": "0.2", "b": "1"}.items():
        project.write(name, scale)
    os.utime(project.folder / "a", (0, 0))
    project.use_python(scaled_by("np.loadtxt(max('ab', key=os.path.getmtime))"))
    assert_an_edit_is_seen(project, lambda: os.utime(project.folder / "b", (-1, -1)))

    (link := project.folder / "latest").symlink_to("b")
    project.use_python(scaled_by("np.loadtxt(Path('latest').resolve())"))
    assert_an_edit_is_seen(project, lambda: (link.unlink(), link.symlink_to("a")))


def test_an_environment_variable_is_seen_and_its_value_is_not_stored(project, monkeypatch):
    project.use_python(scaled_by("float(os.environ.get('MY_SCALE', 1))"))
    assert_an_edit_is_seen(project, lambda: monkeypatch.setenv("MY_SCALE", "0.2000123"))
    assert not any("2000123" in log.read_text() for log in project.results.rglob("inputs/*.jsonl"))


@pytest.mark.parametrize(
    "whole",
    [
        "{k: v for k, v in os.environ.items() if k.startswith('MY_')}",
        "{k: os.environ[k] for k in os.environ}",
        "{**os.environ}",
        "os.environ.copy()",
        "(os.environ | {})",
    ],
)
def test_an_environment_read_whole_counts_without_the_variables_of_a_session(
    project, monkeypatch, whole
):
    monkeypatch.setenv("OLDPWD", "/before")
    project.use_python(scaled_by(f"float({whole}.get('MY_SCALE', 1))")).run()
    for name in ("OLDPWD", "SHLVL", "SSH_TTY", "TMUX_PANE", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "7")
    assert project.new_fits() == 0
    assert_an_edit_is_seen(project, lambda: monkeypatch.setenv("MY_SCALE", "0.2"))


def test_jobs_that_pass_on_the_environment_are_not_run_again(project, monkeypatch):
    project.use_python(method("__import__('subprocess').run('true', env={**os.environ})"))
    project.snakemake("tables")
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert "Nothing to be done" in project.snakemake("tables")
    monkeypatch.setenv("MY_SCALE", "0.2")
    project.snakemake("tables")
    assert project.stored_fits() == 40


def write_scale(path, scale):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["s"] = [scale]
    else:
        pd.DataFrame({"s": [scale]}).to_parquet(path)


LIBRARIES = "import h5py, pandas as pd, pyarrow as pa, pyarrow.parquet as pq\n"


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("w.parquet", "pd.read_parquet('w.parquet')"),
        ("results/study/w.parquet", "pd.read_parquet('results/study/w.parquet')"),
        ("w.parquet", "pq.read_table('w.parquet').to_pydict()"),
        ("w.h5", "h5py.File('w.h5')"),
        ("w.h5", "h5py.File(Path('w.h5'), 'a')"),
    ],
)
def test_a_file_that_a_library_opens_in_c_is_seen(project, name, table):
    project.write(name, "")
    write_scale(project.folder / name, 1.0)
    project.use_python(LIBRARIES + scaled_by(f"{table}['s'][0]"))
    assert_an_edit_is_seen(project, lambda: write_scale(project.folder / name, 0.2))


@pytest.mark.parametrize(
    "command",
    [
        "['sh', Path('bin/my sampler')]",
        "['sh', 'my sampler'], cwd='bin'",
        "'sh \"bin/my sampler\" 2> log; date +%N >> log', shell=True",
        "['my sampler']",
    ],
)
def test_a_file_that_a_command_names_is_seen(project, monkeypatch, command):
    project.write("bin/my sampler", "#!/bin/sh\necho 1")
    (project.folder / "bin/my sampler").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=os.pathsep)
    project.use_python(scaled_by(f"float(subprocess.check_output({command}))"))
    assert_an_edit_is_seen(project, lambda: project.write("bin/my sampler", "#!/bin/sh\necho 0.2"))


def test_the_times_of_a_scanned_folder_are_seen(project):
    for name, scale in {"saved/best": "1", "saved/last": "1"}.items():
        project.write(name, scale)
    os.utime(project.folder / "saved/best", (0, 0))
    newest = "max(os.scandir('saved'), key=lambda entry: entry.stat().st_mtime)"
    project.use_python(scaled_by(f"np.loadtxt({newest}.path)"))
    assert_an_edit_is_seen(project, lambda: project.write("saved/best", "0.2"))


OPTIONAL = """
import importlib, sys
sys.path.append("appended")
def optional():
    try:
        return importlib.import_module("fastlib").SCALE
    except ImportError:
        return 1
""" + method("scale = optional()")


@pytest.mark.parametrize("first", ["a", "empty"])
def test_pythonpath_counts_only_if_an_import_finds_another_file(project, monkeypatch, first):
    def search(*names):
        folders = [str(project.folder / name) for name in names]
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))
        sys.path[:] = [*folders, *installed]

    installed = list(sys.path)
    project.write("a/fastlib.py", "SCALE = 1")
    project.write("b/fastlib.py", "SCALE = 0.2")
    project.write("beside.py", "")
    search(first)
    project.use_python("import beside" + OPTIONAL).run()
    search("other", ".", first)
    assert project.new_fits() == 0
    assert_an_edit_is_seen(project, lambda: search("b", "a"))


def test_a_module_that_appears_in_a_folder_that_the_code_added_is_seen(project):
    project.write("appended/other.py", "")
    project.use_python(OPTIONAL.replace('"appended"', repr(str(project.folder / "appended"))))
    assert_an_edit_is_seen(project, lambda: project.write("appended/fastlib.py", "SCALE = 0.2"))


@pytest.mark.parametrize(
    "saves",
    [
        "np.save('best.npy', data['y']); np.load('best.npy')",
        "np.savetxt('new', data['y']); os.replace('new', 'best'); np.loadtxt('best')",
        "pd.DataFrame(data).to_parquet('best'); pd.read_parquet('best')",
        "h5py.File('best', 'w').create_dataset('y', data=data['y']); h5py.File('best').close()",
        "pd.DataFrame(data).to_csv('log', mode='a')",
        "pq.write_table(pa.table({'y': data['y']}), 'log')",
    ],
)
def test_a_file_that_each_fit_writes_before_any_read_is_not_an_input(project, saves):
    project.config["batch_size"] = 10
    project.use_python(LIBRARIES + method(saves)).run()
    assert (project.summary.fits_ok, project.new_fits()) == (20, 0)


@pytest.mark.parametrize(
    "is_trained",
    [
        "os.path.exists('done')",
        "os.path.exists('results/study/done')",
        "glob.glob('don?')",
    ],
)
def test_a_file_that_only_the_first_run_writes_is_an_input(project, is_trained):
    trains = "[Path(name).write_text('1') for name in ('w', 'done', 'results/study/done')]"
    project.use_python(scaled_by(f"({is_trained} or {trains}) and np.loadtxt('w')"))
    assert_an_edit_is_seen(project, lambda: project.write("w", "0.2"))


def test_what_another_program_reads_is_declared_as_depends(project):
    project.write("weights/deep/w.txt", "1")
    source = scaled_by("float(subprocess.check_output('cat weights/*/w.txt', shell=True))")
    project.use_python(source, depends="weights")
    assert_an_edit_is_seen(project, lambda: project.write("weights/deep/w.txt", "0.2"))

    project.write("weights/deep/w.txt", "1")
    project.use_python(source).model["depends"] = ["weights/deep/w.txt"]
    assert_an_edit_is_seen(project, lambda: project.write("weights/deep/w.txt", "0.2"))


def test_a_module_that_the_simulator_imported_first_counts_for_the_method_too(project):
    project.write("shared.py", "SCALE = 1")
    project.write("simulator.py", "import shared" + NORMAL)
    project.write("own/fit.py", scaled_by("__import__('shared').SCALE"))
    project.use(method="python", file="own/fit.py")
    assert_an_edit_is_seen(project, lambda: project.write("shared.py", "SCALE = 0.2"))


def test_a_cache_that_the_code_fills_outdates_nothing_until_someone_else_changes_it(project):
    fills = """
    import subprocess
    from pathlib import Path
    Path("cache").mkdir(exist_ok=True)
    if not Path("cache/a").exists():
        Path("cache/a").write_text("1")
    if not list(Path("cache").glob("b")):
        Path("cache/b").write_text("1")
    if not Path("built").exists():
        subprocess.run("echo 1 > built", shell=True)
    """.replace("\n    ", "\n")
    project.use_python(fills + scaled_by("np.loadtxt('cache/a') * np.loadtxt('built')"))
    assert_an_edit_is_seen(project, lambda: project.write("cache/a", "0.2"))


@pytest.fixture
def library(project, tmp_path_factory, monkeypatch):
    """A module `mine` among the installed packages."""
    site = tmp_path_factory.mktemp("site-packages")
    for module in (hooks, inputs):
        monkeypatch.setattr(module, "SITE_FOLDERS", (*inputs.SITE_FOLDERS, f"{site}/"))
    monkeypatch.syspath_prepend(site)
    project.use_python("import mine\n" + method("scale = mine.scale()"))
    return site / "mine.py"


def test_an_installed_package_that_changes_is_seen(project, library):
    library.write_text("def scale(): return 1")
    assert_an_edit_is_seen(project, lambda: library.write_text("def scale(): return 0.2"))


def test_a_library_that_reads_the_environment_whole_counts_its_own_variables(
    project, library, monkeypatch
):
    library.write_text("import os\ndef scale(): return float(os.environ.copy().get('MINE_S', 1))")
    project.run()
    monkeypatch.setenv("UNRELATED", "1")
    assert project.new_fits() == 0
    assert_an_edit_is_seen(project, lambda: monkeypatch.setenv("MINE_S", "0.2"))


def test_a_library_may_keep_a_cache_that_others_add_to(project, library):
    library.write_text(
        "import os, tempfile\n"
        "def scale():\n"
        "    os.makedirs('cache', exist_ok=True)\n"
        "    if len(os.listdir('cache')) < 3: tempfile.mkdtemp(dir='cache')\n"
        "    return 1"
    )
    project.run().write("cache/of-another-project", "")
    assert project.new_fits() == 0


def test_a_copy_of_a_study_is_reused_unless_either_place_has_changed(project, tmp_path_factory):
    project.write("w.txt", "1")
    project.use_python(scaled_by(f"np.loadtxt({str(project.folder / 'w.txt')!r})")).run()
    copy = Project(tmp_path_factory.mktemp("copy"))
    shutil.copytree(project.folder, copy.folder, dirs_exist_ok=True)
    copy.config, copy.block = project.config, project.block
    assert_an_edit_is_seen(copy, lambda: project.write("w.txt", "0.2"))


def test_a_fit_whose_log_is_lost_is_made_again(project):
    project.use_python(method()).run()
    shutil.rmtree(project.results / "store" / "inputs")
    assert project.new_fits() == 20


def test_a_file_edited_while_the_fits_run_gives_no_tables(project):
    project.write("w.txt", "1")
    project.use_python(scaled_by("np.loadtxt('w.txt')")).snakemake("fits")
    project.write("w.txt", "0.2")
    with chdir(project.folder):
        frozen = Layout(project.config, is_frozen=True)
        assert frozen.fingerprints.tables
        assert frozen.inputs.edited_files() == ["w.txt"]
    assert "too narrow" in project.snakemake("tables")
    assert "Job stats" not in project.snakemake("tables")


def test_failures_that_may_come_of_the_set_up_are_tried_again(project, monkeypatch):
    project.use_python(method("os.environ['MY_LICENCE']")).snakemake("fits")
    monkeypatch.setenv("MY_LICENCE", "yes")
    project.snakemake("tables")
    assert project.summary.fits_ok == 20


@pytest.mark.parametrize(
    ("fault", "is_tried_again"),
    [
        ("raise ValueError", True),  # no fit worked
        ("if data['y'][0] > 0: raise ConnectionError", True),
        ("if data['y'][0] > 0: raise ValueError", False),
    ],
)
def test_a_failure_is_kept_only_if_it_can_be_put_down_to_the_dataset(
    project, fault, is_tried_again
):
    before = project.use_python(method(fault)).ranks_fingerprint()
    failed = project.run().summary.fits_failed
    assert (project.ranks_fingerprint() != before) == is_tried_again
    assert project.new_fits() == (failed if is_tried_again else 0)
    assert failed


@pytest.mark.parametrize(
    ("package", "outdated"),
    [("stanli", {"nested", "ehmc"}), ("dynesty", {"nested"}), ("matplotlib", set())],
)
def test_another_version_of_a_package_outdates_the_fits_that_it_made(
    project, monkeypatch, package, outdated
):
    project.model |= POISSON
    project.block["algorithms"] = ["nuts", "nested", "ehmc"]

    def of_cells():
        layout = project.layout()
        fittings = {cell.algorithm: layout.plan.fitting(cell) for cell in layout.plan.cells}
        return {(name, layout.fingerprints.cell(each)) for name, each in fittings.items()}

    before = of_cells()
    upgraded = lambda name: "99" if name == package else inputs.package_version(name)  # noqa: E731
    monkeypatch.setattr(fingerprints, "package_version", upgraded)
    assert {name for name, _ in of_cells() - before} == outdated


def test_the_packages_that_a_method_imports_count_and_are_named(project, monkeypatch):
    project.use_python("import jinja2\n" + method()).snakemake("tables")
    versions = json.loads((project.results / "provenance.json").read_text())["versions"]
    assert versions["jinja2"] == inputs.package_version("jinja2")
    monkeypatch.setattr(inputs, "package_version", lambda name: versions[name] + ".1")
    assert project.new_fits() == 20


def test_a_timeout_added_to_a_finished_study_gives_what_a_fresh_run_would(project):
    third = project.layout().plan.seeds("m", 5, 2).rng("simulate")
    slow = third.normal(third.normal(), 1)
    project.use_python(method(f"time.sleep(2.5 * (data['y'][0] == {slow}))"), 4)
    assert project.run().summary.fits_ok == 4
    project.config["timeout"] = 2
    project.snakemake("tables", cores=1)
    assert project.table("fits").status.tolist() == ["ok", "ok", "timeout", "ok"]


def test_a_method_may_change_folder_and_use_a_pool_of_new_pythons(project):
    project.write("own/w.txt", "1")
    source = """
    import multiprocessing, os
    os.chdir("own")

    def read(name):
        with open(name) as file:
            return float(file.read())

    POOL = []
    def scale_from_a_worker():
        if not POOL:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                POOL.append(pool.apply(read, ["w.txt"]))
        os.chdir("/")
        return POOL[0]
    """.replace("\n    ", "\n")
    project.use_python(source + method("scale = scale_from_a_worker()"))
    assert "inconclusive" in project.snakemake("tables", cores=1)
    project.write("own/w.txt", "0.2")
    assert "too narrow" in project.snakemake("tables", cores=1)
    assert not list(project.folder.rglob("__pycache__"))


def test_a_log_likelihood_that_reads_a_file_is_ranked_again(project):
    project.write("sign.txt", "1")
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD.rstrip() + " * np.loadtxt('sign.txt')")
    before = project.use_python(method()).run().ranks_fingerprint()
    project.write("sign.txt", "-1")
    assert project.ranks_fingerprint() != before


def test_a_missing_depends_is_named(project):
    with pytest.raises(UserError, match="depends.*no file 'gone'"):
        project.use_python(method(), depends="gone").layout()
