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


def coverage(counts: Counts, widths: Floats, confidence: float = 0.95) -> Coverage:
    """Estimate how often the truth's rank is among the round(K·width) central ones.

    The estimate's interval is that of a Beta(hits + 1, misses + 1).
    `counts` is how often each rank occurs, on the last axis; the results have the widths there.
    """
    possible = counts.shape[-1]
    covered = np.round(possible * widths).astype(int)
    below = np.cumsum(np.insert(counts, 0, 0, axis=-1), axis=-1)
    # Where the ranks left out are odd in number, the two windows nearest the centre count half.
    firsts = ((possible - covered) // 2, (possible - covered + 1) // 2)
    hits = np.mean([below[..., first + covered] - below[..., first] for first in firsts], axis=0)
    total = below[..., -1:]
    tail = (1 - confidence) / 2
    low, high = (special.betaincinv(hits + 1, total - hits + 1, p) for p in (tail, 1 - tail))
    estimate = hits / total
    # The Beta interval never reaches 0 or 1, even where the estimate does.
    low, high = np.where(hits == 0, 0.0, low), np.where(hits == total, 1.0, high)
    return Coverage(np.broadcast_to(covered / possible, hits.shape), estimate, low, high)


def within_tolerance(counts: Counts, tolerance: float, alpha: float) -> str:
    """Whether every coverage is shown within `tolerance` of nominal, or any is shown beyond it."""
    if not counts.size:
        return "not settled"
    widths = np.array(WIDTHS)
    # One coverage beyond the tolerance settles "no", so those intervals must hold all at once.
    jointly = coverage(counts, widths, 1 - alpha / (counts[..., 0].size * len(widths)))
    distance = np.maximum(jointly.ci_low - jointly.nominal, jointly.nominal - jointly.ci_high)
    if (distance > tolerance).any():
        return "no"
    each = coverage(counts, widths, 1 - alpha)
    reach = np.maximum(each.ci_high - each.nominal, each.nominal - each.ci_low)
    return "yes" if (reach < tolerance).all() else "not settled"
