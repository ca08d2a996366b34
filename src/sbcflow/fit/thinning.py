"""Choose the draws that the truth is ranked among, which must be close to independent."""

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws

type Places = NDArray[np.int64]  # in `Draws.rows`


def evenly_spaced(count: int, keep: int) -> list[int]:
    """The places of `keep` draws among `count`, as far from each other as they can be."""
    return ((np.arange(keep) + 0.5) * count / keep).astype(int).tolist()


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Places:
    """Choose draws with replacement, in proportion to their importance weights."""
    return rng.choice(len(weights), count, p=weights)


def thin(draws: Draws, keep: int, rng: np.random.Generator) -> Places:
    """Choose evenly spaced draws of chains, or a random subset of others, which may come sorted."""
    if draws.has_chains:
        return np.array(evenly_spaced(draws.count, keep))
    return rng.choice(draws.count, keep, replace=False)
