"""The simulator of stan/hmm_poisson_ordered.stan."""

from typing import Any

import numpy as np
from detector import Values, marginal_log_likelihood, simulate_counts


def simulate(rng: np.random.Generator, N: int) -> tuple[Values, Values]:
    # The constraint truncates the prior, so a pair out of order is drawn again and not sorted.
    log_mu = rng.normal([-2, 2], 1)
    while log_mu[0] >= log_mu[1]:
        log_mu = rng.normal([-2, 2], 1)
    chain, data = simulate_counts(rng, N, *np.exp(log_mu))
    return {"log_mu": log_mu, **chain}, data


def log_likelihood(params: Values, data: Values) -> Any:
    return marginal_log_likelihood(params, data, *np.exp(params["log_mu"].T))
