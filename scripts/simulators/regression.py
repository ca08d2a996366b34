"""Linear regression on correlated predictors: the simulator of stan/regression.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate(
    rng: np.random.Generator, N: int, predictors: int = 2, correlation: float = 0.9
) -> tuple[Values, Values]:
    shared, own = rng.normal(size=(N, 1)), rng.normal(size=(N, predictors))
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    beta, sigma = rng.normal(size=predictors), rng.lognormal(0, 0.5)
    data = {"N": N, "K": predictors, "X": X, "y": rng.normal(X @ beta, sigma)}
    return {"beta": beta, "sigma": sigma}, data


def log_likelihood(params: Values, data: Values) -> Any:
    squares = ((data["y"] - params["beta"] @ data["X"].T) ** 2).sum(axis=1)
    return -0.5 * squares / params["sigma"] ** 2 - data["N"] * np.log(params["sigma"])
