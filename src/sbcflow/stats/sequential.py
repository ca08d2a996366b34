"""An e-process for uniform ranks, which may be looked at after every simulation.

After Arnold, Henzi and Ziegel (2023): the likelihood ratio against uniform, averaged over a fixed
grid of beta-binomials and over the quantities, exceeds 1/level with a chance of at most `level`.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from sbcflow.core.variables import Floats

# With fewer simulations, the reading and the figures would say little about what is wrong.
FIRST_LOOK = 20

# A beta's mean moves the ranks as a bias does, and its concentration as a wrong width does.
_MEANS = (0.15, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.85)
_CONCENTRATIONS = (0.5, 1.0, 1.5, 2.0, 2.8, 4.0, 8.0)


@lru_cache(maxsize=8)
def log_ratio_table(possible: int) -> Floats:
    """The log likelihood ratio of each rank (rows) under each alternative to uniform (columns).

    A last row of zeros serves for a rank that is missing.
    """
    pairs = [(m * c, (1 - m) * c) for m in _MEANS for c in _CONCENTRATIONS if (m, c) != (0.5, 2)]
    a, b = np.array(pairs).T
    rank = np.arange(possible)[:, None]
    rest = possible - 1 - rank
    table = special.betaln(rank + a, rest + b) - special.betaln(a, b)
    # That lacks the binomial coefficient, and uniform ranks are the case a = b = 1.
    return np.vstack([table - special.betaln(rank + 1, rest + 1), np.zeros(len(pairs))])


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=-1)
    return np.asarray(top + np.log(np.exp(values - top[..., None]).mean(axis=-1)))


class EProcess:
    def __init__(self, quantities: int, max_rank: int) -> None:
        self._table = log_ratio_table(max_rank + 1)
        self._log_ratios = np.zeros((quantities, self._table.shape[1]))
        self.simulations = 0

    def add(self, ranks: Floats) -> None:
        """Take one simulation's rank of each quantity; NaN counts for nothing."""
        self._log_ratios += self._table[np.where(np.isnan(ranks), -1, ranks).astype(int)]
        self.simulations += 1

    def log_e_values(self) -> Floats:
        """The evidence against each quantity."""
        return _log_mean_exp(self._log_ratios)

    def log_e_value(self) -> float:
        """The evidence against all the quantities together."""
        return float(_log_mean_exp(self._log_ratios.ravel()))

    def rejects(self, level: float) -> bool:
        return self.simulations >= FIRST_LOOK and self.log_e_value() > -float(np.log(level))
