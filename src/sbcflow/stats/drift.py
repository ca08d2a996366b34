"""How much less a short chain through the truth can show than independent draws would."""

from functools import cache

import numpy as np

from sbcflow.core.variables import Floats

# Beyond the last of these, a short chain cannot be told from one that hardly moves at all.
_CORRELATIONS = np.linspace(0, 0.9, 10)
_CHAINS = 4000


def squared_jump(chains: Floats) -> Floats:
    """The mean squared step along the first axis, in variances: 2 for independent draws."""
    with np.errstate(all="ignore"):
        return (np.diff(chains, axis=0) ** 2).mean(axis=0) / chains.var(axis=0, ddof=1)


@cache
def _expected_jumps(length: int) -> Floats:
    """The mean `squared_jump` of normal AR(1) chains of this length, at each correlation."""
    chains = np.random.default_rng(0).normal(size=(length, 1, _CHAINS))
    chains = chains.repeat(len(_CORRELATIONS), axis=1)
    rho = _CORRELATIONS[:, None]
    for step in range(1, length):
        chains[step] = rho * chains[step - 1] + np.sqrt(1 - rho**2) * chains[step]
    return squared_jump(chains).mean(axis=1)


def dilution(mean_squared_jump: float, length: int) -> float:
    """The factor by which a bias must be larger to show in such chains, or infinity if unknown.

    After t steps with correlation rho, a chain has drifted by 1 - rho^t of the bias, amid noise
    whose sd is the root of 1 - rho^2t.
    """
    jumps = _expected_jumps(length)
    if not mean_squared_jump >= jumps[-1]:
        return np.inf
    rho = np.interp(mean_squared_jump, jumps[::-1], _CORRELATIONS[::-1])
    distances = np.arange(1, length)
    left = rho**distances
    return float(1 / np.average(np.sqrt((1 - left) / (1 + left)), weights=length - distances))
