"""The derived simulators of the bundled programs, beside those that are written by hand."""

import runpy

import numpy as np
import pytest
from deriving import LEVEL, derived, simulations
from helpers import ROOT
from scipy import stats

from sbcflow.core.shapes import shaped
from sbcflow.core.variables import flatten
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form

COUNT = 1000
NETWORK = {"width": 3, "gain": 2.0, "noise": 0.1}
BUNDLED = {
    "poisson": ("poisson", {}),
    "many_rates": ("many_rates", {}),
    "two_modes": ("two_modes", {}),
    "regression": ("regression", {}),
    "eight_schools_centered": ("eight_schools", {}),
    "eight_schools_noncentered": ("eight_schools", {"noncentered": True}),
    "radon": ("radon", {}),
    "radon_pooled": ("radon", {"pooled": True}),
    "neural_network": ("neural_network", {"data": NETWORK}),
}


@pytest.fixture(params=BUNDLED)
def both(request, tmp_path, rng):
    """A derived model, its hand-written functions, and a way to simulate with those."""
    simulator, options = BUNDLED[request.param]
    written = runpy.run_path(str(ROOT / "scripts" / "simulators" / f"{simulator}.py"))
    code = (ROOT / "stan" / f"{request.param}.stan").read_text()
    model = derived(tmp_path, code, written["simulate"](rng, 4, **options)[1])

    def by_hand():
        truth, data = written["simulate"](rng, 4, **options)
        if "replicate" in written:
            return truth, model.given_data | written["replicate"](rng, truth, model.given_data)
        if "X" in data:  # the regression draws its covariates too, so its errors are moved to ours
            moved = (model.given_data["X"] - data["X"]) @ truth["beta"]
            return truth, model.given_data | {"y": data["y"] + moved}
        return truth, data

    return model, written, by_hand


@pytest.mark.slow
def test_they_draw_the_same_distributions(both):
    model, _, by_hand = both

    def columns(truth, data):
        """Each parameter and outcome, and the log-likelihood, which ties them together."""
        parameters = {name: truth[name] for name in model.parameters}
        names, row = flatten(parameters)
        log_lik = model.derivation.log_lik(names, row[None], data).sum()
        return [*row, *data["y"], log_lik]

    ours = np.array([columns(*pair) for pair in simulations(model, COUNT)])
    theirs = np.array([columns(*by_hand()) for _ in range(COUNT)])
    p_values = stats.ks_2samp(ours, theirs, method="asymp").pvalue
    assert p_values.min() * len(p_values) > LEVEL


def test_they_give_the_same_log_likelihoods(both):
    model, written, _ = both
    binding = Bindings(model.interpreted, model.parameters, model.given_data).of(Form.AS_WRITTEN, 0)
    points = [binding.unconstrain(truth) for truth, _ in simulations(model, 5)]
    names, rows = binding.names, np.array([binding.variables_at(point, 1)[1] for point in points])
    ours, variables = model.derivation.log_lik(names, rows, model.given_data), shaped(names, rows)
    assert ours.shape == (5, 4)
    if "log_lik" in variables:
        np.testing.assert_allclose(ours, variables["log_lik"], rtol=1e-10)
    # The simulators' own log-likelihoods leave out the constants.
    theirs = written["log_likelihood"](variables, model.given_data)
    np.testing.assert_allclose(np.diff(ours.sum(axis=1)), np.diff(theirs), rtol=1e-8)


def test_a_hidden_markov_model_is_refused_at_its_line(tmp_path):
    code = (ROOT / "stan" / "hmm_poisson.stan").read_text()
    data = {"N": 3, "y": [1, 20, 3]}
    refusal = derived(tmp_path, code, data).derivation.refusal("replicate")
    line = code[: code.index("target += hmm_marginal")].count("\n") + 1
    assert f"line {line} has" in str(refusal)
