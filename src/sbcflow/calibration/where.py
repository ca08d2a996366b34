"""Find where among the simulations a quantity is off, even if its errors cancel over them all."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sbcflow.calibration.ranked import Ranked
from sbcflow.stats import halves
from sbcflow.stats.ranks import count_ranks
from sbcflow.stats.tolerance import calibration_error
from sbcflow.stats.uniformity import Counts

# The part of `alpha` that the halves have. The test of all the ranks together has the rest.
HALVES_SHARE = 0.1
# A quantity's simulations are split by its own pooled mean, and by those of so many parameters.
MOST_PARAMETERS = 10
SIDES = ("large", "small")
_SHAPES = (("too high", "too low"), ("too wide", "too narrow"))


@dataclass(frozen=True)
class Halves:
    """One quantity's ranks in the two halves of the simulations between which they differ most."""

    quantity: str
    by: str
    """The quantity that is large in one half and small in the other."""
    p_value: float
    """This allows for every split of every quantity in the cell."""
    counts: Counts
    """How often each rank occurs where `by` is large, and where it is small."""
    is_of_width: bool
    """Whether the halves differ in the posterior's width, and not in its bias."""

    @property
    def shapes(self) -> dict[int, str]:
        """What is wrong in each half that is off at the 5% level, or else in the worse one."""
        max_rank = self.counts.shape[1] - 1
        scores = halves.scores(np.arange(max_rank + 1.0), max_rank)[int(self.is_of_width)]
        z = self.counts @ scores / np.sqrt(self.counts.sum(axis=1))
        is_off = np.abs(z) >= min(-special.ndtri(0.025), np.abs(z).max())
        words = _SHAPES[self.is_of_width]
        return {int(half): words[int(z[half] > 0)] for half in np.flatnonzero(is_off)}

    def __str__(self) -> str:
        """As in "too high where mu is large, and too low where mu is small"."""
        shapes = self.shapes
        if len(shapes) == 2 and shapes[0] == shapes[1]:
            worse = SIDES[calibration_error(self.counts).argmax()]
            return f"{shapes[0]}, most of all where {self.by} is {worse}"
        return ", and ".join(f"{shapes[h]} where {self.by} is {SIDES[h]}" for h in shapes)


def compare_halves(ranked: Ranked) -> dict[int, Halves]:
    """Give the halves of each tested quantity that has enough ranks, by its place in `ranked`."""

    def sides_by(column: int) -> np.ndarray:
        truth, mean, sd = (array[:, column] for array in (ranked.truth, ranked.mean, ranked.sd))
        return halves.sides(truth, mean, sd, ranked.max_rank)

    tested, found = ranked.tested, {}
    parameters = [column for column in tested if ranked.is_parameter[column]][:MOST_PARAMETERS]
    of_parameters = {column: sides_by(column) for column in parameters}
    for column in tested:
        splits, ranks = {column: sides_by(column)} | of_parameters, ranked.rank[:, column]
        if contrast := halves.contrast(ranks, np.array([*splits.values()]), ranked.max_rank):
            by = list(splits)[contrast.split]
            counts = [count_ranks(ranks[splits[by] == side], ranked.max_rank) for side in (1, -1)]
            names = ranked.quantities[column], ranked.quantities[by]
            p_value = contrast.p_value * len(tested)
            found[column] = Halves(*names, p_value, np.array(counts), contrast.is_of_width)
    return found
