"""What the two hidden Markov models share: a detector that is blind (state 0) or working (1)."""

from typing import Any

import numpy as np

type Values = dict[str, Any]


def simulate_counts(
    rng: np.random.Generator, N: int, background: float, signal: float
) -> tuple[Values, Values]:
    """The truth about the hidden chain, and the data."""
    chain = {
        "t1": rng.dirichlet([3, 3]),
        "t2": rng.dirichlet([3, 3]),
        "rho": rng.dirichlet([1, 10]),
    }
    working, chance = np.empty(N, dtype=bool), chain["rho"][1]
    for n, uniform in enumerate(rng.random(N)):
        working[n] = uniform < chance
        chance = chain["t2" if working[n] else "t1"][1]
    return chain, {"N": N, "y": rng.poisson(background + signal * working)}


def marginal_log_likelihood(params: Values, data: Values, background: Any, signal: Any) -> Any:
    """The forward algorithm, without the counts' factorials. Each array is states × draws."""
    rates = np.array([background, background + signal])
    counts = data["y"][:, None, None]
    emissions = np.where(counts > 0, counts * np.log(rates), 0) - rates
    from_blind, from_working = np.log(params["t1"].T), np.log(params["t2"].T)
    forward = np.log(params["rho"].T) + emissions[0]
    for emission in emissions[1:]:
        forward = np.logaddexp(forward[0] + from_blind, forward[1] + from_working) + emission
    return np.logaddexp(*forward)
