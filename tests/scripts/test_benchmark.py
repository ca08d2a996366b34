"""The benchmark's floor does the work of the study's own fits."""

import importlib
import subprocess
from contextlib import chdir

import numpy as np
import pytest
from helpers import POISSON, ROOT

from sbcflow.models.stan.cmdstan.csv_files import Output
from sbcflow.workflow.batch import Batch


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "draws"),
    [
        ({"method": "advi", "tol_rel_obj": 0.001}, 1001),  # with the row of the mean
        ({"method": "laplace", "jacobian": False}, 1000),
        ({"method": "nuts"}, 4000),
    ],
)
def test_the_floor_makes_the_draws_that_the_study_ranked(project, monkeypatch, entry, draws):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    benchmark = importlib.import_module("benchmark_floor")
    project.model |= POISSON
    layout = project.use(1, **entry).run().layout()
    with chdir(project.folder):
        batch = Batch(layout, *layout.plan.cells, range(1))
        kept = batch.fitter.find(batch.fitter.fingerprint(*batch.simulations())).values[1:, 0]
        *_, (commands, files) = benchmark.tries(layout, project.folder)
        assert benchmark.floor(layout)[1] == project.table("fits").retries.sum()
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    outputs = [Output(file, file) for file in files if "mode" not in file.name]
    bare = np.concatenate([output.table().column("lambda") for output in outputs])
    assert len(bare) == draws
    assert np.isclose(kept[:, None], bare, rtol=1e-5, atol=0).any(axis=1).all()
