"""The keys and settings of PyMC and NumPyro, none of which needs a model to be run."""

import importlib.util
import json
import subprocess
import sys

import pytest
from helpers import POISSON

from sbcflow.core.errors import UserError
from sbcflow.models.opening import program_key


@pytest.fixture
def study(project):
    project.write("in_pymc.py", "import pymc\nmodel = 1 / 0")
    project.write("in_numpyro.py", "import numpyro\nmodel = 1 / 0")
    project.model["pymc"] = "in_pymc.py"
    project.config["models"]["n"] = {"numpyro": "in_numpyro.py", "simulator": "simulator.py"}
    return project


def test_one_name_has_each_librarys_own_settings(study):
    study.use(method="advi", algorithm="fullrank", psis=True).block["models"] = ["m", "n"]
    plan = study.layout().plan
    of_pymc, of_numpyro = (plan.fitting(cell).algorithm.settings for cell in plan.cells)
    assert (of_pymc.obj_n_mc, of_pymc.algorithm) == (1, "fullrank")
    assert (of_numpyro.num_particles, of_numpyro.psis) == (1, True)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("m", {"adapt_delta": 0.9}, "a on a PyMC model: .*unknown key 'adapt_delta'"),
        ("n", {"target_accept": 0.9}, "a on a NumPyro model: .*Did you mean 'target_accept_prob'"),
        ("m", {"inits": "pathfinder"}, "can start from pathfinder, and only Stan's"),
    ],
)
def test_a_setting_that_the_library_lacks_is_refused_by_name(study, model, settings, message):
    study.use(method="nuts", **settings).block["models"] = model
    with pytest.raises(UserError, match=message):
        study.layout()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"numpyro": "in_numpyro.py"}, "give `pymc` or `numpyro`, not both"),
        ({"cpp_options": {"STAN_THREADS": True}}, "`cpp_options` is for Stan"),
        ({"engine": "stanli"}, "`engine` needs `stan`"),
    ],
)
def test_keys_of_another_library_are_refused(study, more, message):
    study.model |= more
    with pytest.raises(UserError, match=message):
        study.layout()


@pytest.mark.parametrize(
    ("model", "method", "missing", "extra"),
    [
        ("m", "nuts", "pymc", "pymc"),
        ("m", "laplace", "pymc_extras", "pymc"),
        ("n", "pathfinder", "blackjax", "numpyro"),
    ],
)
def test_a_missing_extra_gets_its_command(study, monkeypatch, model, method, missing, extra):
    find = importlib.util.find_spec
    monkeypatch.delitem(sys.modules, missing, raising=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == missing else find(n))
    study.block |= {"models": model, "algorithms": method}
    with pytest.raises(UserError, match=rf'{method} on a .* pip install "sbcflow\[{extra}\]"'):
        study.layout()


def test_a_files_library_is_known_by_its_imports(study):
    study.write("both.py", "import numpyro\nfrom bambi import Model")
    files = ("in_pymc.py", "in_numpyro.py", "both.py", "model.stan")
    assert [program_key(study.folder / f) for f in files] == ["pymc", "numpyro", "pymc", "stan"]
    with pytest.raises(UserError, match="imports none of pymc, bambi, numpyro"):
        program_key(study.folder / "simulator.py")


@pytest.mark.slow
def test_planning_and_every_job_import_no_library(study):
    study.config["models"]["s"] = POISSON
    study.block |= {"models": ["m", "n", "s"], "algorithms": "nuts"}
    code = f"""
import importlib, json, sys
from sbcflow.interface import cli, compare
from sbcflow.study.checks import check_study
from sbcflow.study.layout import Layout
from sbcflow.workflow import jobs
for module in jobs.MODULES.values():
    importlib.import_module(f"sbcflow.workflow.jobs.{{module}}")
check_study(Layout(json.loads({json.dumps(study.config)!r})))
# ArviZ lists jax and numpyro there without loading them.
print(sorted({{"pymc", "pytensor", "bambi", "numpyro.handlers", "jaxlib"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=study.folder) == b"[]\n"
