"""How often central posterior intervals hold the truth."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sbcflow.core.variables import Floats
from sbcflow.stats.uniformity import Counts

WIDTHS = (0.5, 0.8, 0.9, 0.95)


class Coverage(NamedTuple):
    nominal: Floats
    """What a calibrated algorithm covers: the width, rounded to a whole number of ranks."""
    estimate: Floats
    ci_low: Floats
    ci_high: Floats


def central_hits(counts: Counts, widths: Floats) -> tuple[Floats, Floats]:
    """Count the ranks among the round(K·width) central ones, and give the share that should be."""
    possible = counts.shape[-1]
    covered = np.round(possible * widths).astype(int)
    below = np.cumsum(np.insert(counts, 0, 0, axis=-1), axis=-1)
    # Where the ranks left out are odd in number, the two windows nearest the centre count half.
    firsts = ((possible - covered) // 2, (possible - covered + 1) // 2)
    hits = np.mean([below[..., first + covered] - below[..., first] for first in firsts], axis=0)
    return hits, covered / possible


def coverage(counts: Counts, widths: Floats, confidence: float = 0.95) -> Coverage:
    """Estimate how often the truth's rank is among the round(K·width) central ones.

    The estimate's interval is that of a Beta(hits + 1, misses + 1).
    `counts` is how often each rank occurs, on the last axis; the results have the widths there.
    """
    (hits, nominal), total = central_hits(counts, widths), counts.sum(axis=-1, keepdims=True)
    tail = (1 - confidence) / 2
    low, high = (special.betaincinv(hits + 1, total - hits + 1, p) for p in (tail, 1 - tail))
    estimate = hits / total
    # The Beta interval never reaches 0 or 1, even where the estimate does.
    low, high = np.where(hits == 0, 0.0, low), np.where(hits == total, 1.0, high)
    return Coverage(np.broadcast_to(nominal, hits.shape), estimate, low, high)
