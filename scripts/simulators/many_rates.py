"""The simulator of stan/many_rates.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    log_rate = rng.normal(1, 0.5, N)
    return {"log_rate": log_rate}, {"N": N, "y": rng.poisson(np.exp(log_rate))}


def log_likelihood(params: Values, data: Values) -> Any:
    return (params["log_rate"] * data["y"] - np.exp(params["log_rate"])).sum(axis=1)
