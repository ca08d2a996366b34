"""One hidden layer, with no inputs from −1 to 1: the simulator of stan/neural_network.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def expected(params: Values, data: Values) -> Values:
    slope, shift, weight = (params[name][:, None] for name in ("slope", "shift", "weight"))
    hidden = np.tanh(data["gain"] * (np.asarray(data["x"])[:, None] * slope + shift))
    return {"y": params["bias"][:, None] + (hidden * weight).sum(axis=2) / np.sqrt(data["width"])}


def _function(truth: Values, data: Values) -> Any:
    return expected({name: np.array([value]) for name, value in truth.items()}, data)["y"][0]


def replicate(rng: np.random.Generator, truth: Values, data: Values) -> Values:
    return {"y": rng.normal(_function(truth, data), data["noise"])}


def simulate(rng: np.random.Generator, N: int, data: Values) -> tuple[Values, Values]:
    """`data` are the model's fixed data: `width`, `gain` and `noise`."""
    truth: Values = {name: rng.normal(size=data["width"]) for name in ("slope", "shift", "weight")}
    truth["bias"] = rng.normal()
    data = data | {"N": N, "x": rng.uniform(1, 2, N) * np.resize([-1, 1], N)}
    left, gap, right = _function(truth, data | {"x": [-1.5, 0, 1.5]})
    return truth | {"f_gap": gap, "f_outside": [left, right]}, data | replicate(rng, truth, data)


def log_likelihood(params: Values, data: Values) -> Any:
    return -0.5 * (((data["y"] - expected(params, data)["y"]) / data["noise"]) ** 2).sum(axis=1)
