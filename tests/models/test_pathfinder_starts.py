"""NUTS with `inits: pathfinder`, on both engines."""

import subprocess

import numpy as np
import pytest
from helpers import POISSON, ROOT

from sbcflow.config.stan_settings import NutsSettings
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.csv_files import Output
from sbcflow.models.stan.model import StanModel
from sbcflow.models.stan.pathfinder_starts import evaluations_of_a_path, nuts_from_pathfinder

# The posterior lies far from the random starts, which Stan takes between -2 and 2.
FAR = {"N": 200, "K": 1, "X": np.ones((200, 1)), "y": 14 + np.tile([-1, 1], 100)}
# Each draw takes one leapfrog step, which is too small to leave the start.
STILL = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-9, "max_treedepth": 1}
# L-BFGS has taken 4 gradients after its first iteration, and 6 after its second.
CONSOLE = """
Path [5] : Iter   log prob     ||dx||   ||grad||      alpha     alpha0  # evals   ELBO  Best ELBO
              1 -4.276e+00  6.241e-01  1.049e+00  1.000e+00  1.000e+00       30       -inf -5.1e+00
              2 -4.161e+00  1.895e-01  6.271e-01  6.786e-01  6.786e-01       61-5.100e+100 -4.0e+00
"""
FAILED_SEARCH = "    3 -4.161e+00  1.895e-01  6.271e-01  1.000e-12  1.000e-03  101  nan -4.0e+00"


def test_gradients_are_recovered_from_stans_running_total():
    assert evaluations_of_a_path(CONSOLE) == (6, 50)
    assert evaluations_of_a_path(CONSOLE + FAILED_SEARCH) == (40, 50)


def test_a_failed_path_is_replaced_and_the_paths_are_part_of_the_cost():
    def run_path(path_id):
        if path_id == 3:
            raise FitFailed("no luck")
        return (("mu",), np.array([[path_id + 0.5]])), CONSOLE

    def sample(settings):
        assert settings.inits == [{"mu": 5.5}, {"mu": 4.5}]
        return Draws((), np.empty(0), diagnostics={"gradients": 100, "longest_chain_seconds": 0})

    cost = nuts_from_pathfinder(run_path, sample, NutsSettings(chains=2), ["mu"]).diagnostics
    assert (cost["gradients"], cost["densities"]) == (112, 212)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_each_chain_starts_at_its_own_draw_near_the_mode_on_both_engines(tmp_path, threads):
    model = StanModel(
        ModelEntry(**POISSON | {"stan": str(ROOT / "stan/regression.stan")}), tmp_path
    )
    model.program.make()
    settings = NutsSettings(**STILL, chains=3, threads=threads, inits="pathfinder")
    fast, trusted = model.on_fast_engine(settings).bind(FAR, tmp_path), model.bind(FAR, tmp_path)
    fast.keep_script(None)
    ours, theirs = (bound.run("nuts", settings, 3, seed=3) for bound in (fast, trusted))
    np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-4)
    assert ours.diagnostics["gradients"] == theirs.diagnostics["gradients"] > 3
    assert len(set(ours.rows[:, 0].round(4))) == 3
    posterior = fast.run("nuts", NutsSettings(), 400, seed=3).rows
    assert (np.abs(ours.rows - posterior.mean(axis=0)) < 5 * posterior.std(axis=0)).all()
    at_random = fast.run("nuts", NutsSettings(**STILL), 4, seed=3).rows
    assert (np.abs(at_random - posterior.mean(axis=0)) > 5 * posterior.std(axis=0)).any()

    (folder := tmp_path / "script").mkdir()
    model.write_script(folder, fast.script_files)
    subprocess.run(["sh", "command.sh"], cwd=folder, check=True, capture_output=True)
    first = min(folder.glob("nuts-*.csv"), key=lambda path: int(path.stem.split("-")[1]))
    np.testing.assert_allclose(Output(first, first).table().variables()[1], ours.values[0])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cmdstan", "auto"])
def test_a_fit_fails_with_pathfinders_reason_if_no_path_works(project, engine):
    project.use_program("trouble", trouble=2).model["engine"] = engine
    project.use(1, method="nuts", inits="pathfinder")
    (fit,) = project.run().table("fits").itertuples()
    assert fit.status == "failed"
    assert fit.message.startswith("Pathfinder found no start for chain 1 in 3 paths: ")
    assert "cannot start" in fit.message
