"""What must be evaluated at the truth and the kept draws before other variables are dropped."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow.algorithms.method import Posterior
from sbcflow.config.study import Model
from sbcflow.errors import FitFailed, UserError, listed, unknown
from sbcflow.simulate.declared import outputs
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.stan.console import breaks_a_bound
from sbcflow.variables import Floats, Names, columns_by_variable, columns_of, flatten, match

if TYPE_CHECKING:
    from sbcflow.stan.dataset import Dataset

type Columns = tuple[Names, Floats]


def matched(truth: dict[str, Any], names: Names) -> tuple[Names, Floats, list[int]]:
    """Truth's elements, their values, and their columns among a fit's `names`."""
    wanted, values = flatten(truth)
    return wanted, values, match(tuple(truth), wanted, names).tolist()


@dataclass
class Evaluation:
    """Each result has a row for the truth, and then one for each kept draw."""

    model: Model
    simulator: Simulator
    simulation: Simulation
    dataset: "Dataset | None"
    from_stan: bool
    """Whether Stan made the draws, so that a variable which they lack has no elements."""
    posterior: Posterior
    seed: int

    @property
    def names(self) -> Names:
        return self.posterior.names

    def _beside(self, truth: dict[str, Any], draws: Floats) -> Columns:
        names, values, columns = matched(truth, self.names)
        draws = draws[:, columns]
        if precision := self.posterior.precision:
            # A constant that went through single precision must still tie with its truth.
            is_constant = np.isclose(draws, values, rtol=8 * precision, atol=0).all(axis=0)
            draws = np.where(is_constant, values, draws)
        return names, np.vstack([values, draws])

    def announce_truth(self) -> None:
        """If importance weights need the density, the same process can take it at the truth."""
        if self.dataset and self._parameters and self.model.log_density:
            self.dataset.will_need_density(*matched(self._parameters, self.names)[:2])

    @cached_property
    def _parameters(self) -> dict[str, Any] | None:
        """The truth of all the Stan program's parameters, if truth and draws have them all."""
        if self.dataset is None:
            return None
        truth, fitted = self.simulation.truth, columns_by_variable(self.names)
        needed = list(self.dataset.program.blocks["parameters"])
        if self.from_stan:
            needed = [name for name in needed if name in fitted]
        if not needed or any(name not in truth or name not in fitted for name in needed):
            return None
        return {name: truth[name] for name in needed}

    @cached_property
    def _stan_at_truth(self) -> Columns:
        assert self.dataset is not None
        assert self._parameters is not None
        try:
            return self.dataset.variables_at(self._parameters, self.seed)
        except FitFailed:  # Stan refuses the truth, and `nan_reason` says why
            return self.names, np.full(len(self.names), np.nan)

    def _computed_by_stan(self, variable: str, draws: Floats) -> Columns:
        names, values = self._stan_at_truth
        columns = columns_of(names, [variable])
        wanted = tuple(names[column] for column in columns)
        fitted = match((variable,), wanted, self.names)
        return wanted, np.vstack([values[columns], draws[:, fitted]])

    def _listed_but_not_in_truth(self, variable: str, draws: Floats) -> Columns:
        truth = self.simulation.truth
        blocks = self.dataset.program.blocks if self.dataset else {}
        computed = [
            *blocks.get("transformed parameters", []),
            *blocks.get("generated quantities", []),
        ]
        if variable not in computed:
            raise UserError(f"variables: {unknown('variable', variable, [*truth, *computed])}")
        if self._parameters is None:
            raise UserError(
                f"variables: truth lacks '{variable}'. Add it, or have truth and the draws cover "
                f"all parameters ({listed(blocks['parameters'])}) so that Stan can compute it."
            )
        return self._computed_by_stan(variable, draws)

    def columns(self, draws: Floats, functions: list[str]) -> Iterator[Columns]:
        """The stored variables; then `functions` of the simulator, and what Stan computes."""
        truth, data = self.simulation.truth, self.simulation.data
        yield self._beside(self.simulator.stored(truth), draws)
        for variable in dict.fromkeys(self.model.variables or []):
            if variable not in truth:
                yield self._listed_but_not_in_truth(variable, draws)
        if functions:
            # A function may need only some of truth, and the fit need not have the rest.
            fitted = columns_by_variable(self.names)
            shared = {k: v for k, v in truth.items() if k in fitted or not flatten({k: v})[0]}
            rows = self._beside(shared, draws)[1]
            for function in functions:
                yield self.simulator.evaluate(function, shared, rows, data)

        if self.dataset is None or self._parameters is None:
            return
        has_log_lik = "log_lik" in outputs(self.dataset.program.blocks)
        is_wanted = has_log_lik and not self.simulator.has("log_likelihood")
        if is_wanted and columns_of(self.names, ["log_lik"]):
            with np.errstate(invalid="ignore"):
                total = self._computed_by_stan("log_lik", draws)[1].sum(axis=1, keepdims=True)
            yield ("log_likelihood",), total
        if self.model.log_density:
            density = self.dataset.log_density(*self._beside(self._parameters, draws), self.seed)
            if np.isnan(density[0]) and breaks_a_bound(self.dataset.complaint):
                raise UserError(
                    f"{self.simulation} lies outside a bound that the Stan program declares. "
                    f"Stan says: {self.dataset.complaint}"
                )
            yield ("log_density",), density[:, None]

    def nan_reason(self, draws: Floats) -> str:
        """Stan's own words for why some of the `columns` are NaN, if it has any."""
        if self.dataset is None:
            return ""
        # A sampler's console mixes the errors of generated quantities with its own rejections.
        if self.from_stan and not self.dataset.complaint and np.isnan(draws).any():
            with suppress(FitFailed):
                self.dataset.generated(self.names, draws, self.seed)
        return self.dataset.complaint
