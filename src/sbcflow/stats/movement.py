"""Did the data move the posterior? Ranks cannot tell: a posterior equal to the prior is uniform."""

import numpy as np
from scipy import special

from sbcflow.core.variables import Floats

_LEVEL = 0.001


def _standard_ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray((ranks - ranks.mean()) / (ranks.std() or np.inf))


def follows_truth(truth: Floats, mean: Floats) -> bool:
    """Whether, in simulations × quantities, any posterior mean rises with its true value.

    This uses Spearman's test, since contraction is too erratic under a prior with heavy tails.
    """
    for true, estimate in zip(truth.T, mean.T, strict=True):
        usable = ~np.isnan(true) & ~np.isnan(estimate)
        if (count := usable.sum()) > 1:
            correlation = _standard_ranks(true[usable]) @ _standard_ranks(estimate[usable]) / count
            if special.ndtr(-correlation * np.sqrt(count - 1)) < _LEVEL / truth.shape[1]:
                return True
    return False
