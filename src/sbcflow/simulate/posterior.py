"""New data given one draw of the parameters: for predictive checks, and for posterior SBC."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbcflow.config.grid import Size
from sbcflow.core.errors import UserError
from sbcflow.core.seeds import Seeds
from sbcflow.core.shapes import one_draw
from sbcflow.core.variables import flatten, tidy_dict
from sbcflow.models.derivation import Derivation, Part
from sbcflow.models.model import Model, Values
from sbcflow.simulate.functions import Functions


def required(model: Model, part: Part) -> Derivation:
    """Give the model's derivation, or raise the reason why it lacks this part."""
    assert model.derivation is not None
    if refusal := model.derivation.refusal(part):
        raise refusal
    return model.derivation


def can_replicate(model: Model, functions: Functions) -> bool:
    return functions.has("replicate") or model.derives("replicate") is not None


def replicate(
    model: Model,
    functions: Functions,
    rng: np.random.Generator,
    truth: Values,
    data: Values,
    size: Size = None,
) -> Values:
    """Draw outcomes afresh for the covariates in `data`, by the user's function or the derived."""
    if model.derivation and not functions.has("replicate"):
        return required(model, "replicate").replicate(rng, truth, data)
    given = {"N": size} if functions.takes("replicate", "N") else {}
    if size is not None and not given:
        raise UserError("replicate() has no argument N, so leave N out of the posterior block.")
    result = functions.call("replicate", rng, *copy.deepcopy((truth, data)), **given)
    return tidy_dict(result, "what replicate() returns")


def _differ(one: Any, other: Any) -> bool:
    return one is not other and not np.array_equal(flatten({"x": one})[1], flatten({"x": other})[1])


def _join(model: Model, functions: Functions, observed: Values, new: Values) -> Any:
    if model.is_joined or (model.derivation and not functions.has("join")):
        names = required(model, "joined").new_outcomes
        if changed := [k for k in observed if k not in names and _differ(observed[k], new[k])]:
            raise UserError(
                f"replicate() changes '{changed[0]}', which is not among the model's `outcomes`. "
                "List it there, or define join(observed, new)."
            )
        return observed | {joined: new[name] for name, joined in names.items()}
    return functions.call("join", *copy.deepcopy((observed, new)))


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
        self,
        model: Model,
        functions: Functions,
        rng: np.random.Generator,
        seeds: Seeds,
        redraws: int,
    ) -> tuple[Values, Values]:
        """A truth, and the observed data joined with new ones. A redraw takes any of the truths."""
        index = int(rng.integers(self.count)) if redraws else spread_index(seeds.sim, self.count)
        truth = one_draw(self.truths, index) | self.empty
        new = self.observed | replicate(model, functions, rng, truth, self.observed, seeds.N)
        return truth, _join(model, functions, self.observed, new)
