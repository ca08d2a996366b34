"""Gamma data with unknown shape and scale: stan/faults/gamma.stan."""

from typing import Any

import numpy as np
from scipy.special import gammaln

type Values = dict[str, Any]


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    shape, scale = rng.lognormal([1, 0], 0.5)
    return {"shape": shape, "scale": scale}, {"N": N, "y": rng.gamma(shape, scale, N)}


def log_likelihood(params: Values, data: Values) -> Any:
    shape, scale, y = params["shape"], params["scale"], data["y"]
    normaliser = gammaln(shape) + shape * np.log(scale)
    return (shape - 1) * np.log(y).sum() - y.sum() / scale - data["N"] * normaliser
