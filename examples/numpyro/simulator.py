"""Normal data with unknown mean and sd."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    mu, sigma = rng.normal(0, 1), rng.lognormal(0, 0.5)
    return {"mu": mu, "sigma": sigma}, {"y": rng.normal(mu, sigma, N)}


def log_likelihood(params: Values, data: Values) -> Any:
    squares = ((data["y"] - params["mu"][:, None]) ** 2).sum(axis=1)
    return -squares / (2 * params["sigma"] ** 2) - len(data["y"]) * np.log(params["sigma"])
