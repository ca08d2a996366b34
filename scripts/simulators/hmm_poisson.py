"""The simulator of stan/hmm_poisson.stan."""

from typing import Any

import numpy as np
from detector import Values, marginal_log_likelihood, simulate_counts


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    background, signal = rng.lognormal([-2, 2], 1)
    chain, data = simulate_counts(rng, N, background, signal)
    return {"mu_background": background, "mu_signal": signal, **chain}, data


def log_likelihood(params: Values, data: Values) -> Any:
    return marginal_log_likelihood(params, data, params["mu_background"], params["mu_signal"])
