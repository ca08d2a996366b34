"""The simulator of both forms of eight schools. N is the number of schools."""

from typing import Any

import numpy as np

type Values = dict[str, Any]

STANDARD_ERRORS = (15.0, 10, 16, 11, 9, 11, 10, 18)  # from Rubin (1981)


def simulate(rng: np.random.Generator, N: int, noncentered: bool = False) -> tuple[Values, Values]:
    mu, tau, standardised = rng.normal(0, 5), 5 * abs(rng.standard_cauchy()), rng.normal(size=N)
    theta, sigma = mu + tau * standardised, np.resize(STANDARD_ERRORS, N)
    truth = {"mu": mu, "tau": tau, "theta": theta}
    if noncentered:
        truth["standardised"] = standardised
    return truth, {"N": N, "y": rng.normal(theta, sigma), "sigma": sigma}


def log_likelihood(params: Values, data: Values) -> Any:
    return -0.5 * (((data["y"] - params["theta"]) / data["sigma"]) ** 2).sum(axis=1)


def replicate(rng: np.random.Generator, truth: Values, data: Values) -> Values:
    return {"y": rng.normal(truth["theta"], data["sigma"])}


def join(observed: Values, new: Values) -> Values:
    """Two equally precise measurements of each school tell exactly what their mean does."""
    return observed | {"y": (observed["y"] + new["y"]) / 2, "sigma": observed["sigma"] / 2**0.5}
