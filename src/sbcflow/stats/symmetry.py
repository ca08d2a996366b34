"""VSBC (Yao, Vehtari, Simpson and Gelman 2018): are the ranks symmetric about their centre?"""

import numpy as np

from sbcflow.stats.uniformity import SMALLEST_P, Counts, binomial_cdf


def symmetry_p_value(counts: Counts, rng: np.random.Generator) -> float:
    """Test the ranks for symmetry, given how often each occurs. The p-value is exact.

    Taken from the outside in, with ties in random order, symmetric ranks fall on either side as
    a fair coin does. The statistic is the farthest that this random walk strays.
    """
    half = len(counts) // 2
    pairs = np.column_stack([counts[:half], counts[::-1][:half]])
    steps = np.repeat(np.tile([-1, 1], half), pairs.ravel())
    depth = np.repeat(np.arange(half), pairs.sum(axis=1))
    walk = np.cumsum(steps[np.argsort(depth + rng.random(len(depth)))])
    if not len(walk):
        return 1.0
    # By reflection, a walk reaches b with the chance that it ends at or beyond b, plus beyond b;
    # reaching either of two barriers is then an alternating sum over their odd multiples.
    length, farthest = len(walk), int(np.abs(walk).max())
    barriers = np.arange(farthest, length + 1, 2 * farthest)
    fair = np.array(0.5)
    reaches = sum(binomial_cdf((length - barriers - past) // 2, length, fair) for past in (0, 1))
    signs = (-1.0) ** np.arange(len(barriers))
    return float(np.clip(2 * np.sum(signs * reaches), SMALLEST_P, 1))
