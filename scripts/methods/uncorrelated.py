"""FAULT: the right margins for stan/faults/pairs.stan, with no correlation between them."""

from typing import Any

import numpy as np


def fit(rng: np.random.Generator, data: dict[str, Any], draws: int) -> dict[str, Any]:
    weight = data["N"] + 1
    return {"mu": rng.normal(data["y"].sum(axis=0) / weight, weight**-0.5, (draws, 2))}
