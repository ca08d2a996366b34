"""Each method's log evidence, on conjugate models that are written with `~`."""

import runpy
from contextlib import chdir

import numpy as np
import pytest
from helpers import STAN, edited_for_stanli
from scipy import stats

from sbcflow.core.errors import UserError
from sbcflow.workflow.batch import Batch

pytestmark = pytest.mark.slow
CLOSED_FORM = runpy.run_path(str(STAN / "conjugate.py"))["log_evidence"]
KINDS = {"bounded": {"A": 2}, "positive": {"B": 2}, "simplex": {"C": 1}, "unbounded": {"D": 3}}
EVERY_KIND = {"A": 1, "B": 1, "C": 1, "D": 1}


def errors_and_sds(project, sizes, simulations, *, between=False, **entry):
    project.use_program("conjugate", **sizes).use(simulations, **entry)
    del project.block["N"]
    if between:
        project.config["models"]["same"] = project.model
        project.block["between"] = [project.block.pop("models"), "same"]
    fits = project.run().table("fits")
    assert (fits.status == "ok").all(), fits.message.iloc[0]
    with chdir(project.folder):
        layout = project.layout()
        batches = [Batch(layout, cell, range(simulations)) for cell in layout.plan.fitted]
        exact = [CLOSED_FORM(each.data) for batch in batches for each in batch.simulations()]
    return fits.log_evidence.to_numpy() - exact, fits.log_evidence_sd.to_numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_bridge_sampling_matches_the_closed_form_within_its_stated_error(project, kind):
    errors, sds = errors_and_sds(project, KINDS[kind], 60, method="bridge", iter_warmup=200)
    z = errors / sds
    print(f"{kind}: sd {np.median(sds):.4f}, z has mean {z.mean():.2f} and sd {z.std():.2f}")
    assert sds.max() < 0.02
    assert abs(z.mean()) < 4 / np.sqrt(len(z))
    low, high = stats.chi2.interval(1 - 1e-4, len(z))
    assert low < z @ z < high


@pytest.mark.parametrize(
    "entry",
    [
        {"method": "advi", "algorithm": "fullrank"},
        {"method": "laplace", "psis": True},
        {"method": "pathfinder", "num_paths": 1},
        {"method": "renyi"},
        {"method": "flow"},
    ],
    ids=lambda entry: entry["method"],
)
def test_importance_sampling_from_an_approximation_has_every_constant(project, entry):
    errors, sds = errors_and_sds(project, EVERY_KIND, 3, between=True, **entry)
    # Heavy tails make single errors unreliable. A missing constant would be in all of them.
    assert np.median(np.abs(errors) / sds) < 3
    assert np.median(sds) < 0.15


def test_laplaces_formula_is_exact_for_a_normal_posterior(project):
    errors, sds = errors_and_sds(project, {"D": 3}, 3, between=True, method="laplace")
    assert np.abs(errors).max() < 1e-6
    assert np.isnan(sds).all()


def test_nested_sampling_needs_no_rewritten_program(project):
    errors, sds = errors_and_sds(project, {"A": 1, "D": 1}, 2, method="nested", draws=100)
    assert (np.abs(errors) < 4 * sds).all()
    assert sds.max() < 0.25


USES_THE_DENSITY = """
import numpy as np

def fit(rng, data, draws, density):
    grid = np.linspace(-15, 15, 601)
    values = [density.log_density(np.array([x])) for x in grid]
    return {"log_evidence": np.logaddexp.reduce(values) + np.log(grid[1] - grid[0])}
"""


def test_a_users_integral_of_the_density_gets_the_constants_too(project):
    project.write("method.py", USES_THE_DENSITY)
    entry = {"method": "python", "file": "method.py"}
    errors, _ = errors_and_sds(project, {"D": 1}, 2, between=True, **entry)
    assert np.abs(errors).max() < 1e-6


def test_constants_that_are_not_cmdstans_are_refused(project):
    with (
        edited_for_stanli("target += normal_lpdf(y", "target += 0.5 + normal_lpdf(y", always=False),
        pytest.raises(UserError, match="does not match CmdStan: the log density with its const"),
    ):
        errors_and_sds(project, {"D": 1}, 2, between=True, method="laplace")
