"""Correlated pairs with an unknown mean (Modrák et al. 2023): stan/faults/pairs.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]

COVARIANCE = np.array([[1, 0.8], [0.8, 1]])
FACTOR = np.linalg.cholesky(COVARIANCE)


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    mu = FACTOR @ rng.normal(size=2)
    return {"mu": mu}, {"N": N, "y": mu + rng.normal(size=(N, 2)) @ FACTOR.T}


def log_likelihood(params: Values, data: Values) -> Any:
    residuals = data["y"] - params["mu"][:, None]  # draws × N × 2
    return -0.5 * (residuals @ np.linalg.inv(COVARIANCE) * residuals).sum(axis=(1, 2))


def exact_posterior(rng: np.random.Generator, data: Values, draws: int) -> Values:
    weight = data["N"] + 1
    noise = rng.normal(size=(draws, 2)) @ FACTOR.T
    return {"mu": data["y"].sum(axis=0) / weight + noise / np.sqrt(weight)}
