"""Normal or Student-t data with unknown location and scale: stan/faults/normal.stan."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate(rng: np.random.Generator, N: int, df: float | None = None) -> tuple[Values, Values]:
    mu, sigma = rng.normal(0, 1), rng.lognormal(0, 1)
    noise = rng.standard_t(df, N) if df else rng.normal(size=N)
    return {"mu": mu, "sigma": sigma}, {"N": N, "y": mu + sigma * noise, "df": df or np.inf}


def log_likelihood(params: Values, data: Values) -> Any:
    squares, df = ((data["y"] - params["mu"][:, None]) / params["sigma"][:, None]) ** 2, data["df"]
    penalty = squares if df == np.inf else (df + 1) * np.log1p(squares / df)
    return -0.5 * penalty.sum(axis=1) - data["N"] * np.log(params["sigma"])
