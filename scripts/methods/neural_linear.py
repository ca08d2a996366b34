"""The neural linear model (Snoek et al. 2015) for stan/neural_network.stan.

The whole network is optimised; then its hidden layer is held, and the last has an exact posterior.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize


def fit(rng: np.random.Generator, data: dict[str, Any], draws: int, density: Any) -> dict[str, Any]:
    def loss(point: Any) -> tuple[float, Any]:
        value, gradient = density.log_density_gradient(point)
        return -value, -gradient

    start = rng.normal(size=density.param_unc_num())
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x
    # The parameters have no bounds, and come in the order slope, shift, weight, bias.
    width = data["width"]
    slope, shift = hidden_layer = best[: 2 * width].reshape(2, width)
    units = np.tanh(data["gain"] * (np.outer(data["x"], slope) + shift)) / np.sqrt(width)
    features = np.column_stack([units, np.ones(data["N"])]) / data["noise"]

    root = linalg.cholesky(features.T @ features + np.eye(width + 1))
    mean = linalg.cho_solve((root, False), features.T @ data["y"] / data["noise"])
    last_layer = mean + linalg.solve_triangular(root, rng.normal(size=(width + 1, draws))).T
    return density.draws(np.hstack([np.tile(hidden_layer.ravel(), (draws, 1)), last_layer]), rng)
