"""What the supervisor makes of hangs, first calls that compile, and other machines."""

import os
import shutil
import signal
import sys
from contextlib import chdir

import pytest
from helpers import NORMAL, POISSON, method

from sbcflow.core.errors import FitFailed, MachineError, UserError
from sbcflow.fit import watch
from sbcflow.models.stan.cmdstan.console import failure_of
from sbcflow.study.batches import batch_name
from sbcflow.workflow import jobs

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def supervised(project, verb):
    """Run the study's one such job as Snakemake would, but from this process."""
    with chdir(project.folder):
        layout = project.layout()
        ((cell, count),) = layout.plan.cells.items()
        sims = batch_name(range(count))
        wildcards = {
            "simulate": ("m", "5", layout.fingerprints.datasets("m", 5), sims),
            "fit": ("m", cell.algorithm, "5", layout.fingerprints.ranks(cell), sims),
        }
        jobs.run_job(layout, lambda: False, verb, *wildcards[verb])


@pytest.mark.slow
def test_a_first_call_that_compiles_is_not_timed(project):
    compiles = "import time\nCOMPILED = []\n" + method(
        "time.sleep(2.5 * (not COMPILED)); COMPILED.append(1)"
    )
    project.use_python(compiles, 3).config["timeout"] = 2
    project.snakemake("tables", cores=1)
    fits = project.table("fits")
    assert (fits.status == "ok").all()
    assert fits.seconds.max() < 2.5


@pytest.mark.slow
def test_a_method_that_hangs_in_its_warm_up_is_cut_off_too(project, monkeypatch):
    monkeypatch.setattr(watch, "_SPARE_SECONDS", 1)
    project.use_python(method("time.sleep(1000)"), 4).run_only("simulate").config["timeout"] = 0.1
    supervised(project, "fit")
    assert project.stored_fits() == 4
    assert project.run().table("fits").status.tolist() == ["timeout"] * 4


@pytest.mark.slow
def test_a_simulation_that_hangs_is_named(project, monkeypatch):
    monkeypatch.setattr(watch, "_SPARE_SECONDS", 2)
    project.write(
        "simulator.py", NORMAL.replace("    return {", "    while mu > 1: pass\n    return {", 1)
    )
    project.config["timeout"] = 0.1
    with pytest.raises(UserError, match=r"N = 5, simulation \d+: .* ran for over 3 s.*`timeout`"):
        supervised(project, "simulate")


@pytest.mark.parametrize("fault", ["np.ones(10**15)", "os.kill(os.getpid(), 9)"])
def test_a_dataset_that_exhausts_the_memory_is_named_with_a_way_on(project, fault):
    project.use_python(method(f"if data['y'][0] > 1: {fault}")).run_only("simulate")
    with pytest.raises(MachineError, match=r"m, a, N = 5, simulation \d+: .*more memory.*accept"):
        supervised(project, "fit")


@pytest.mark.slow
def test_on_macos_jobs_run_in_a_new_python_and_survive_its_kinds_of_crash(project, monkeypatch):
    """The method fails if it finds what a fork would have inherited."""
    before = f"""import sys; assert not hasattr(sys, "is_the_test")
    if data["y"][0] > 0: os.kill(os.getpid(), {int(signal.SIGBUS)})"""
    project.use_python(method(before), 5).run_only("simulate")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "is_the_test", True, raising=False)
        patch.setattr(sys, "platform", "darwin")
        supervised(project, "fit")
    assert project.new_fits() == 0
    messages = project.table("fits").message.str.partition(".")[0]
    assert set(messages) == {"", "Python crashed with SIGBUS"}


def test_a_group_that_cannot_be_signalled_is_still_tidied_up(project, monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError

    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(os, "killpg", refuse)
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    supervised(project, "simulate")
    assert not list(temporary.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    ["echo 'libstdc++.so.6: version not found' >&2; exit 1", "kill -ILL $$", "kill -ABRT $$"],
)
def test_a_program_that_cannot_start_is_not_held_against_the_algorithm(project, ending):
    project.model |= POISSON | {"engine": "cmdstan"}
    project.use(2, method="nuts").run_only("build").run_only("simulate")
    (program,) = project.results.glob("work/programs/*/model")
    shutil.move(program, sound := project.folder / "sound")
    program.write_text(f"#!/bin/sh\n{ending}\n")
    program.chmod(0o755)
    with pytest.raises(MachineError, match="could not start|SIGILL"):
        project.run_only("fit")
    assert project.stored_fits() == 0
    shutil.move(sound, program)
    assert project.run().summary.fits_ok == 2


def test_the_crashes_of_macos_are_the_fits_own_and_a_foreign_instruction_is_not():
    for crash in (signal.SIGBUS, signal.SIGTRAP):
        assert isinstance(failure_of(-crash, "method = sample"), FitFailed)
    assert isinstance(failure_of(-signal.SIGILL, "method = sample"), MachineError)
