"""A mean of which the data tell only the square: the simulator of stan/two_modes.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    mu = rng.normal(1, 2)
    return {"mu": mu}, {"N": N, "y": rng.normal(mu**2, 1, N)}


def log_likelihood(params: Values, data: Values) -> Any:
    return -0.5 * ((data["y"] - params["mu"][:, None] ** 2) ** 2).sum(axis=1)
