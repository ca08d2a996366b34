"""File systems, CmdStan folders, editors and systems that are unlike the developers' own."""

import codecs
import errno
import json
import os
import re
import subprocess
import sys
from contextlib import chdir
from unittest.mock import AsyncMock

import numpy as np
import pytest
from helpers import POISSON, ROOT, density_of
from packaging.requirements import Requirement

from sbcflow.config.study import ModelEntry
from sbcflow.core import toolchain
from sbcflow.core.errors import UserError
from sbcflow.core.locks import locked
from sbcflow.models.stan.cmdstan.build import declarations
from sbcflow.models.stan.cmdstan.install import cmdstan_folder
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.workflow.warm import warm_process

# It builds a shared file slowly, as CmdStan does its main object, and notes each time that it does.
MAKEFILE = """
CMDSTAN_VERSION := 2.39.0
CMDSTAN_MAIN_O = main$(STAN_THREADS).o
$(CMDSTAN_MAIN_O):
\techo $@ >>built.txt; sleep 2; touch $@
%: %.stan $(CMDSTAN_MAIN_O)
\tprintf '#!/bin/sh\\nexit 0\\n' >$@; chmod +x $@
"""
BUILD = """
import pathlib, sys
from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.cmdstan.program import Program
Program(ModelEntry.model_validate_json(sys.argv[1]), pathlib.Path(sys.argv[2])).make()
"""


@pytest.fixture
def quick_cmdstan(tmp_path, monkeypatch):
    """A CmdStan with the real stanc and no C++, and an empty cache."""
    (folder := tmp_path / "cmdstan").mkdir()
    (folder / "bin").symlink_to(cmdstan_folder() / "bin")
    (folder / "makefile").write_text(MAKEFILE)
    monkeypatch.setenv("CMDSTAN", str(folder))
    monkeypatch.setenv("SBCFLOW_CACHE", str(tmp_path / "cache"))
    return folder


def test_a_lock_is_refused_to_a_second_holder(tmp_path):
    with (
        locked(tmp_path / "lock"),
        pytest.raises(BlockingIOError),
        locked(tmp_path / "lock", wait=False),
    ):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_run_goes_on_where_there_are_no_locks(project, monkeypatch, code):
    without = f"import fcntl\ndef flock(*_): raise OSError({code}, 'no locks')\nfcntl.flock = flock"
    project.write("site/sitecustomize.py", without)
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=os.pathsep)
    project.model |= POISSON
    project.use(2, method="laplace").snakemake("fits")
    assert project.stored_fits() == 2 + 2  # on each engine


def test_every_lock_is_taken_by_the_one_helper():
    users = [path.name for path in ROOT.glob("src/**/*.py") if "flock" in path.read_text()]
    assert users == ["locks.py"]


@pytest.mark.slow
def test_two_first_builds_make_cmdstans_shared_files_once(quick_cmdstan, tmp_path):
    builds = []
    for name in ("poisson", "regression"):
        model = POISSON | {"stan": str(ROOT / "stan" / f"{name}.stan")}
        model["cpp_options"] = {"STAN_THREADS": True}
        command = [sys.executable, "-c", BUILD, json.dumps(model), tmp_path / name]
        builds.append(subprocess.Popen(command))
    assert [build.wait(120) for build in builds] == [0, 0]
    assert (quick_cmdstan / "built.txt").read_text() == "maintrue.o\n"


def test_a_cached_program_that_is_cut_short_is_compiled_again(quick_cmdstan, tmp_path):
    (quick_cmdstan / "main.o").touch()
    Program(ModelEntry(**POISSON), tmp_path / "first").make()
    (cached,) = tmp_path.glob("cache/programs/*/model")
    cached.write_bytes(b"")
    (second := Program(ModelEntry(**POISSON), tmp_path / "second")).make()
    assert second.path.read_text() == "#!/bin/sh\nexit 0\n"


def test_included_files_may_start_with_a_byte_order_mark(tmp_path):
    (folder := tmp_path / "stan").mkdir()
    (folder / "parts").mkdir()
    (folder / "parts" / "a.stan").write_bytes(codecs.BOM_UTF8 + b"#include ../shared.stan\n")
    (tmp_path / "shared.stan").write_bytes(codecs.BOM_UTF8 + b"parameters { real mu; }\r\n")
    density = density_of(folder, '#include "parts/a.stan"\nmodel { target += -mu^2; }')
    assert density.log_density(np.array([3.0])) == -9
    model = ModelEntry(**POISSON | {"stan": str(folder / "program.stan")})
    assert list(declarations(model)["parameters"]) == ["mu"]

    (tmp_path / "shared.stan").write_bytes(codecs.BOM_UTF8 + b"parameters { real mu }")
    with pytest.raises(UserError, match=f"{tmp_path / 'shared.stan'}', line 1"):
        declarations(model)


def test_jobs_start_cold_on_macos(project, monkeypatch):
    layout = project.layout()
    monkeypatch.setattr(sys, "platform", "darwin")
    with chdir(project.folder):
        layout.work.mkdir(parents=True)
        with warm_process(layout.config, []):
            assert not list(layout.work.iterdir())
            assert not project.processes()


def test_an_installer_is_pinned_for_python_3_9():
    pins = map(Requirement, re.findall(r"(?m)^[^#\n]+", (ROOT / "envs/bootstrap.txt").read_text()))
    on_old_python = [
        p for p in pins if not p.marker or p.marker.evaluate({"python_version": "3.9"})
    ]
    (rattler,) = (pin for pin in on_old_python if pin.name == "py-rattler")
    assert "0.25.0" in rattler.specifier  # later releases need Python 3.10


def test_the_installer_uses_nothing_deprecated(tmp_path, monkeypatch):
    import rattler

    solve = AsyncMock()
    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", AsyncMock())
    toolchain.install(ROOT / "envs", ["cmdstan"], tmp_path)  # a warning would be an error
    assert solve.call_args.kwargs["constraints"]
