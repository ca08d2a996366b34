import sys

import hypothesis
import numpy as np
import pytest
from apart import run_apart
from helpers import Project

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-slurm", action="store_true", help="never leave the cluster out")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("apart"):
        return None
    run_apart(pyfuncitem)
    return True


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Project(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
