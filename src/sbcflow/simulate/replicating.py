"""New data given one draw of the parameters: for predictive checks, and for posterior SBC."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbcflow.config.grid import Size
from sbcflow.errors import UserError
from sbcflow.shapes import one_draw
from sbcflow.simulate.simulator import Simulator
from sbcflow.variables import tidy_dict


def replicate(
    simulator: Simulator,
    rng: np.random.Generator,
    truth: dict[str, Any],
    data: dict[str, Any],
    size: Size = None,
) -> dict[str, Any]:
    """The outcomes that the simulator draws afresh."""
    takes_size = "N" in inspect.signature(simulator.function("replicate")).parameters
    if size is not None and not takes_size:
        raise UserError("replicate() has no argument N, so leave N out of the posterior block.")
    given = {"N": size} if takes_size else {}
    result = simulator.call("replicate", rng, *copy.deepcopy((truth, data)), **given)
    return tidy_dict(result, "what replicate() returns")


def spread_index(sim: int, count: int) -> int:
    """A place among `count` draws, such that any first simulations lie evenly far apart.

    This is van der Corput's sequence: the bits of `sim`, backwards, as a fraction.
    """
    return int(f"{sim:032b}"[::-1], 2) * count >> 32


@dataclass(frozen=True)
class Conditional:
    """Posterior SBC's simulations (Säilynoja, Schmitt, Bürkner and Vehtari 2025)."""

    observed: dict[str, Any]
    truths: dict[str, Any]
    """Draws from the posterior given the observed data, with a leading draws axis."""
    count: int
    empty: dict[str, Any]
    """The variables of truth that have no elements, and so no draws."""

    def draw(
        self, simulator: Simulator, rng: np.random.Generator, size: Size, sim: int | None
    ) -> tuple[dict[str, Any], Any]:
        """A truth, and the observed data joined with new ones. A redraw has no `sim` of its own."""
        index = int(rng.integers(self.count)) if sim is None else spread_index(sim, self.count)
        truth = one_draw(self.truths, index) | self.empty
        new = self.observed | replicate(simulator, rng, truth, self.observed, size)
        return truth, simulator.call("join", *copy.deepcopy((self.observed, new)))
