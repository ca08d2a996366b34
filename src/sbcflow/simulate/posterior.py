"""New data given one draw of the parameters: for predictive checks, and for posterior SBC."""

import copy
from dataclasses import dataclass

import numpy as np

from sbcflow.config.grid import Size
from sbcflow.core.errors import UserError
from sbcflow.core.seeds import Seeds
from sbcflow.core.shapes import one_draw
from sbcflow.core.variables import tidy_dict
from sbcflow.models.model import Values
from sbcflow.simulate.functions import Functions


def replicate(
    functions: Functions, rng: np.random.Generator, truth: Values, data: Values, size: Size = None
) -> Values:
    """The outcomes that the user's `replicate` draws afresh, for the covariates in `data`."""
    given = {"N": size} if functions.takes("replicate", "N") else {}
    if size is not None and not given:
        raise UserError("replicate() has no argument N, so leave N out of the posterior block.")
    result = functions.call("replicate", rng, *copy.deepcopy((truth, data)), **given)
    return tidy_dict(result, "what replicate() returns")


def spread_index(sim: int, count: int) -> int:
    """A place among `count` draws, such that any first simulations lie evenly far apart.

    This is van der Corput's sequence: the bits of `sim`, backwards, as a fraction.
    """
    return int(f"{sim:032b}"[::-1], 2) * count >> 32


@dataclass(frozen=True)
class Posterior:
    """The source of posterior SBC's simulations (Säilynoja, Schmitt, Bürkner and Vehtari 2025)."""

    observed: Values
    truths: Values
    """Draws from the posterior given the observed data, with a leading draws axis."""
    count: int
    empty: Values
    """The variables of truth that have no elements, and so no draws."""

    def draw(
        self, functions: Functions, rng: np.random.Generator, seeds: Seeds, redraws: int
    ) -> tuple[Values, Values]:
        """A truth, and the observed data joined with new ones. A redraw takes any of the truths."""
        index = int(rng.integers(self.count)) if redraws else spread_index(seeds.sim, self.count)
        truth = one_draw(self.truths, index) | self.empty
        new = self.observed | replicate(functions, rng, truth, self.observed, seeds.N)
        return truth, functions.call("join", *copy.deepcopy((self.observed, new)))
