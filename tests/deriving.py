"""Programs with derived simulators, and exact identities that a right simulator must meet."""

import json

import numpy as np
from scipy import stats

from sbcflow.core.errors import DrawRefused
from sbcflow.core.variables import flatten
from sbcflow.models.opening import open_program
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form

LEVEL = 1e-4
X = [-1.0, -0.4, 0.1, 0.5, 1.2]
DATA = {"N": 5, "x": X, "y": [0.3, 1.1, 0.2, 2.0, 0.9], "k": [1, 2, 1, 3, 1], "g": [1, 2, 2, 1, 2]}
DATA |= {"b": [0, 1, 1, 0, 1], "X": [[v, v * v] for v in X], "Y": [[v, -v] for v in X]}
DATA["T"] = DATA["y"]
DECLARED = """data { int N; vector[N] x; vector[N] y; array[N] int k; array[N] int g;
array[N] int b; matrix[N, 2] X; array[N] vector[2] Y; }
"""


def program(parameters, model, *, fixed="", transformed="", functions="", generated=""):
    """A program on `DATA`. Its parameters are on line 5, and its model block starts on line 7."""
    return (
        f"functions {{ {functions} }}\n{DECLARED}transformed data {{ {fixed} }}\n"
        f"parameters {{ {parameters} }}\ntransformed parameters {{ {transformed} }}\n"
        f"model {{ {model} }}\ngenerated quantities {{ {generated} }}"
    )


def derived(folder, code, data=DATA):
    (folder / "model.stan").write_text(code)
    (folder / "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
    return open_program(folder / "model.stan", folder / "data.json")


def simulations(model, count, seed=1):
    rng, derivation, data = np.random.default_rng(seed), model.derivation, model.given_data
    assert not derivation.refusal("prior")
    assert not derivation.refusal("replicate")
    while count:
        truth = derivation.draw_parameters(rng, data)
        try:
            yield truth, data | derivation.replicate(rng, truth, data)
        except DrawRefused:
            continue
        count -= 1


def _binding(model, data, form=Form.AS_WRITTEN):
    return Bindings(model.interpreted, model.parameters, data).of(form, 0)


def stein_p_value(model, pairs):
    """Test that truths and data are drawn from the program's own joint density.

    If they are, the gradient g at the unconstrained truth u has E[g] = 0 and E[g * tanh(u)] =
    -E[tanh'(u)] (Stein's identity). This uses neither the derivation nor a chain.
    """
    terms = []
    for truth, data in pairs:
        binding = _binding(model, data)
        point, slope = binding.unconstrain(truth)[None], np.empty((1, binding.size))
        binding.densities(point, slope)
        terms.append(np.concatenate([slope[0], (slope * np.tanh(point) + np.cosh(point) ** -2)[0]]))
    p_values = stats.ttest_1samp(terms, 0).pvalue
    return p_values.min() * len(p_values)


def assert_joined_adds_the_log_lik(model, pairs):
    """Between two points, the joined density must gain what the pointwise terms of new data do."""
    (first, new), (second, _) = pairs
    derivation, old = model.derivation, model.given_data
    both = old | {joined: new[name] for name, joined in derivation.new_outcomes.items()}
    densities = []
    for binding in (_binding(model.joined(), both), _binding(model, old)):
        densities.append([binding.density(binding.unconstrain(t)) for t in (first, second)])
    names, rows = flatten(first)[0], np.array([flatten(t)[1] for t in (first, second)])
    gained = np.diff(derivation.log_lik(names, rows, new).sum(axis=1))
    np.testing.assert_allclose(np.diff(np.subtract(*densities)), gained, rtol=1e-6, atol=1e-8)
