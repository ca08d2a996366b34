"""Choose the draws that the truth is ranked among, which must be close to independent."""

import numpy as np

from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws


def evenly_spaced(count: int, keep: int) -> list[int]:
    """The places of `keep` draws among `count`, as far from each other as they can be."""
    return ((np.arange(keep) + 0.5) * count / keep).astype(int).tolist()


def resample(rows: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws with replacement, in proportion to their importance weights."""
    return rows[rng.choice(len(rows), count, p=weights)]


def thin(draws: Draws, keep: int, rng: np.random.Generator) -> Floats:
    """Evenly spaced draws of chains, or a random subset of others, which may come sorted."""
    if not draws.has_chains:
        return draws.values[rng.choice(len(draws.values), keep, replace=False)]
    chains, length, _ = draws.values.shape
    return draws.values[np.divmod(evenly_spaced(chains * length, keep), length)]
