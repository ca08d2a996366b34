"""Counts with one unknown rate: the simulator of stan/poisson.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]

SHAPE, RATE = 15, 5


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    rate = rng.gamma(SHAPE, 1 / RATE)
    return {"lambda": rate}, {"N": N, "y": rng.poisson(rate, N)}


def log_likelihood(params: Values, data: Values) -> Any:
    """Terms that are the same for all draws cannot change a rank, and are left out."""
    return data["y"].sum() * np.log(params["lambda"]) - data["N"] * params["lambda"]


def exact_posterior(rng: np.random.Generator, data: Values, draws: int) -> Values:
    return {"lambda": rng.gamma(SHAPE + data["y"].sum(), 1 / (RATE + data["N"]), draws)}
