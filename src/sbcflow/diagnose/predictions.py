"""What draws of the parameters predict for a dataset, by the simulator or by the Stan program."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow.errors import FitFailed, UserError, unknown
from sbcflow.seeds import Seeds
from sbcflow.shapes import one_draw, shaped
from sbcflow.simulate.replicating import replicate
from sbcflow.simulate.simulator import Simulator
from sbcflow.variables import Floats, Names, columns_by_variable, columns_of, tidy_dict

if TYPE_CHECKING:
    from sbcflow.stan.dataset import Dataset

type Outcomes = dict[str, Floats]


@dataclass
class Predictions:
    """Each array has a leading draws axis."""

    simulator: Simulator
    data: dict[str, Any]
    dataset: "Dataset | None"
    names: Names
    rows: Floats
    seeds: Seeds
    purpose: str
    """Which draws and data these are. Only `posterior` draws were made on these very data."""

    def _stan_has(self, variable: str) -> bool:
        """Whether Stan can generate this from the draws."""
        if not self.dataset:
            return False
        blocks, drawn = self.dataset.program.blocks, columns_by_variable(self.names)
        declared = variable in blocks["generated quantities"] | blocks["transformed parameters"]
        # Stan's own draws lack only the parameters that have no elements.
        return declared and (variable in drawn or blocks["parameters"].keys() <= drawn.keys())

    @cached_property
    def _generated(self) -> tuple[Names, Floats]:
        assert self.dataset is not None
        try:
            return self.dataset.generated(self.names, self.rows, self.seeds.seed(self.purpose))
        except FitFailed as failure:
            raise UserError(f"Stan could not predict from the draws: {failure}") from None

    def _variable(self, variable: str) -> tuple[Names, Floats] | None:
        if self.purpose == "posterior" and columns_of(self.names, [variable]):
            return self.names, self.rows
        if self._stan_has(variable) and columns_of(self._generated[0], [variable]):
            return self._generated
        return None

    @cached_property
    def log_lik(self) -> Floats | None:
        """Draws × observations, in Stan's order."""
        if found := self._variable("log_lik"):
            return found[1][:, columns_of(found[0], ["log_lik"])]
        return None

    @cached_property
    def _params(self) -> dict[str, Any]:
        return shaped(self.names, self.rows, columns_by_variable(self.names).keys() - {"log_lik"})

    @cached_property
    def replicates(self) -> Outcomes:
        """From `replicate`, or else from each `<name>_rep` that the Stan program generates."""
        if self.simulator.has("replicate"):
            rng = self.seeds.rng(self.purpose, "replicate")
            drawn = [
                replicate(self.simulator, rng, one_draw(self._params, draw), self.data)
                for draw in range(len(self.rows))
            ]
            return self._like_data("replicate()", {k: [own[k] for own in drawn] for k in drawn[0]})
        found = {name: self._variable(f"{name}_rep") for name in self.data}
        values = {k: shaped(*v, [f"{k}_rep"])[f"{k}_rep"] for k, v in found.items() if v}
        return self._like_data("the Stan program's replicate", values)

    @cached_property
    def expected(self) -> Outcomes:
        """The outcomes' means, given each draw, if the simulator has `expected`."""
        if not self.simulator.has("expected"):
            return {}
        result = self.simulator.call("expected", *copy.deepcopy((self._params, self.data)))
        return self._like_data("expected()", tidy_dict(result, "what expected() returns"))

    def _like_data(self, source: str, values: dict[str, Any]) -> Outcomes:
        for name, value in values.items():
            if name not in self.data:
                raise UserError(f"{source} names no data: {unknown('name', name, self.data)}")
            if not np.iterable(value) or len(draws := list(value)) != len(self.rows):
                raise UserError(f"{source} of '{name}' must have a leading draws axis.")
            wanted = np.shape(self.data[name])
            for shape in set(map(np.shape, draws)) - {wanted}:
                raise UserError(
                    f"{source} of '{name}' has shape {shape} for each draw, but the data have "
                    f"shape {wanted}."
                )
        return {name: np.asarray(value) for name, value in values.items()}
