"""Name the way in which ranks depart from uniform."""

import numpy as np
from scipy import special

from sbcflow.stats.uniformity import Counts


def rank_bins(possible: int, wanted: int) -> Counts:
    """The first rank of each of about `wanted` bins, then K. Equal bins are preferred."""
    equal = [bins for bins in range(wanted, wanted // 2, -1) if possible % bins == 0]
    return np.linspace(0, possible, (equal or [min(wanted, possible)])[0] + 1).round().astype(int)


def shape(counts: Counts) -> str:
    """Call the posterior `too high`, `too low`, `too narrow`, `too wide` or `irregular`.

    On the normal scale, a posterior's bias moves the ranks' mean and its width their variance.
    The one that adds more to their log-likelihood wins, unless the two explain too little.
    """
    possible, total = len(counts), counts.sum()
    scores = special.ndtri((np.arange(possible) + 0.5) / possible)
    scores /= scores.std()
    mean, square = counts @ scores / total, counts @ scores**2 / total
    # A large bias piles the ranks at one end, which must not read as a small variance.
    spread = square if square < 1 else max(square - mean**2, 1)
    for_bias = total * mean**2
    for_width = total * (spread - 1 - np.log(max(spread, 1e-12)))

    edges = rank_bins(possible, 10)
    observed, expected = np.add.reduceat(counts, edges[:-1]), total * np.diff(edges) / possible
    for_anything = 2 * special.xlogy(observed, observed / expected).sum() - (len(observed) - 1)
    if for_bias + for_width < max(for_anything / 3, 4):
        return "irregular"
    if for_bias > for_width:
        return "too low" if mean > 0 else "too high"
    return "too narrow" if spread > 1 else "too wide"
