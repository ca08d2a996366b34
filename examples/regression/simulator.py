"""A regression on two predictors whose correlation is 0.9."""

from typing import Any

import numpy as np


def simulate(rng: np.random.Generator, N: int) -> tuple[dict[str, Any], dict[str, Any]]:
    x1, x2 = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], N).T
    b1, b2 = rng.normal(0, 1, 2)
    y = rng.normal(b1 * x1 + b2 * x2, 1)
    return {"b1": b1, "b2": b2}, {"N": N, "x1": x1, "x2": x2, "y": y}
