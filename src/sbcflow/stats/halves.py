"""Find errors that cancel, by comparing the ranks in two halves of the simulations.

If an algorithm is right, the truth and the ranked draws are exchangeable. Every rank is then
independent of the pooled mean of any quantity, which is the mean of its truth and its draws
together. Halves by the truth alone, or by the draws alone, would fail a correct algorithm.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sbcflow.core.variables import Floats
from sbcflow.stats.uniformity import SMALLEST_P

LEAST_IN_A_HALF = 20
_ROUNDING = 1e-12
# In standard errors of a pooled mean. Noise alone gives its middle 80% a range of 2.6.
_LEAST_RANGE = 6


def sides(truth: Floats, mean: Floats, sd: Floats, draws: int) -> Floats:
    """Split the simulations at the median of one quantity's pooled mean.

    This gives 1 where that is large, −1 where it is small, and 0 where it is unknown. It is all 0
    if the pooled mean hardly varies beyond the noise of the draws, since such halves would not be
    kinds of dataset.
    """
    with np.errstate(all="ignore"):
        pooled = (truth + draws * mean) / (draws + 1)
        pooled_sd = np.sqrt(sd**2 * (draws - 1) / draws + (truth - mean) ** 2 / (draws + 1))
    result = np.zeros(len(pooled))
    if not (known := np.isfinite(pooled) & np.isfinite(pooled_sd)).any():
        return result
    low, middle, high = np.quantile(pooled[known], [0.1, 0.5, 0.9])
    if high - low < _LEAST_RANGE * np.median(pooled_sd[known]) / np.sqrt(draws + 1):
        return result
    # Equal pooled means, as of a whole number, differ by a rounding that depends on the truth.
    margin, past_middle = _ROUNDING * (abs(middle) + pooled_sd[known]), pooled[known] - middle
    is_large = past_middle > margin
    if (past_middle < -margin).sum() > is_large.sum():  # ties join the smaller half
        is_large = past_middle >= -margin
    result[known] = np.where(is_large, 1, -1)
    return result


def scores(ranks: Floats, max_rank: int) -> Floats:
    """Two scores of each rank on a new first axis, which show a bias and a wrong width.

    They are the rank's distance above the centre, and from it. Both have a mean of 0 and a
    variance of 1 if the ranks are uniform.
    """

    def both(values: Floats) -> Floats:
        return np.array([values - max_rank / 2, np.abs(values - max_rank / 2)])

    uniform = both(np.arange(max_rank + 1.0))
    return (both(ranks) - uniform.mean(axis=1)[:, None]) / uniform.std(axis=1)[:, None]


class Contrast(NamedTuple):
    """The clearest difference between two halves, in one quantity's ranks."""

    p_value: float
    """This allows for every split and both scores."""
    split: int
    is_of_width: bool


def contrast(ranks: Floats, splits: Floats, max_rank: int) -> Contrast | None:
    """Compare one quantity's ranks between the halves of each of splits × simulations.

    These are the rank-sum tests of location and of spread, in their normal form. The scores have
    lighter tails than a normal, so small p-values err on the safe side. A split needs
    `LEAST_IN_A_HALF` ranks on each side, and the result is None if no split has them.
    """
    has_rank = ~np.isnan(ranks)
    splits, values = splits[:, has_rank], scores(ranks[has_rank], max_rank).T
    large, small = splits > 0, splits < 0
    sizes: NDArray[np.int64] = np.array([large.sum(axis=1), small.sum(axis=1)])
    if not len(usable := np.flatnonzero(sizes.min(axis=0) >= LEAST_IN_A_HALF)):
        return None
    large, small, (above, below) = large[usable], small[usable], sizes[:, usable, None]
    difference = large @ values / above - small @ values / below
    # The scores' own variance, since an error that both halves share must not read as a contrast.
    variance = np.maximum(values.var(axis=0, ddof=1), _ROUNDING) * (1 / above + 1 / below)
    z = np.abs(difference) / np.sqrt(variance)
    split, score = np.unravel_index(z.argmax(), z.shape)
    p_value = np.clip(2 * special.ndtr(-z.max()) * z.size, SMALLEST_P, 1)
    return Contrast(float(p_value), int(usable[split]), bool(score))
