"""Each bundled `log_likelihood` against a slow one that is plainly right."""

import itertools

import numpy as np
import pytest
from helpers import ROOT
from scipy import stats

from sbcflow.config.study import ModelEntry
from sbcflow.core.seeds import Seeds
from sbcflow.core.variables import flatten
from sbcflow.models.model import Model
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulator import Simulator


def over_all_paths(truth, data, background, signal):
    total = 0
    for path in itertools.product([0, 1], repeat=data["N"]):
        steps = [truth[f"t{before + 1}"][after] for before, after in itertools.pairwise(path)]
        counts = stats.poisson.pmf(data["y"], background + signal * np.array(path))
        total += truth["rho"][path[0]] * np.prod(steps) * counts.prod()
    return np.log(total)


PLAIN = {
    "poisson": lambda t, d: stats.poisson.logpmf(d["y"], t["lambda"]),
    "hmm_poisson": lambda t, d: over_all_paths(t, d, t["mu_background"], t["mu_signal"]),
    "hmm_poisson_ordered": lambda t, d: over_all_paths(t, d, *np.exp(t["log_mu"])),
    "eight_schools": lambda t, d: stats.norm.logpdf(d["y"], t["theta"], d["sigma"]),
    "many_rates": lambda t, d: stats.poisson.logpmf(d["y"], np.exp(t["log_rate"])),
    "regression": lambda t, d: stats.norm.logpdf(d["y"], d["X"] @ t["beta"], t["sigma"]),
    "two_modes": lambda t, d: stats.norm.logpdf(d["y"], t["mu"] ** 2),
    "pairs": lambda t, d: stats.multivariate_normal.logpdf(d["y"], t["mu"], [[1, 0.8], [0.8, 1]]),
    "gamma": lambda t, d: stats.gamma.logpdf(d["y"], t["shape"], scale=t["scale"]),
    "location_scale": lambda t, d: stats.t.logpdf(d["y"], 5, t["mu"], t["sigma"]),
    "large_mean": lambda t, d: stats.norm.logpdf(d["y"], t["mu"], t["sigma"]),
}


@pytest.mark.parametrize("name", PLAIN)
def test_log_likelihood_is_right_up_to_a_constant(project, name):
    path = ROOT / "scripts" / "simulators" / f"{name}.py"
    options = {"df": 5} if name == "location_scale" else {}
    entry = ModelEntry(simulator=str(path), options=options)
    functions = Functions(entry)
    simulator = Simulator(Model(entry), functions)
    simulations = [simulator.simulate(Seeds(1, name, 5, sim)) for sim in range(4)]
    truths, data = [simulation.truth for simulation in simulations], simulations[0].data
    rows = np.array([flatten(truth)[1] for truth in truths])
    ours = functions.evaluate("log_likelihood", truths[0], rows, data)[1][:, 0]
    plain = np.array([np.sum(PLAIN[name](truth, data)) for truth in truths])
    np.testing.assert_allclose(ours - ours[0], plain - plain[0], atol=1e-8)
