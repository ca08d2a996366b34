"""The quantities that a fit evaluates at the truth and at its ranked draws, while it has them all.

Once the fit is stored, only the stored variables and what was evaluated here are left.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbcflow.core.errors import UserError, listed, unknown
from sbcflow.core.variables import Floats, columns_by_variable, columns_of, flatten, match
from sbcflow.fit.derived import Derived
from sbcflow.fit.thinning import Places
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel, Columns, Values
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation


@dataclass
class Quantities:
    """It evaluates one fit's quantities, with a row for the truth and one for each ranked draw."""

    bound: BoundModel
    functions: Functions
    simulation: Simulation
    draws: Draws
    is_from_program: bool
    """Whether the model's program made the draws, so that a variable they lack has no elements."""
    seed: int
    ranks_density: bool

    def _beside(self, truth: Values, rows: Floats) -> Columns:
        """Some of the truth, above the matching columns of some of the draws."""
        names, values = flatten(truth)
        rows = rows[:, match(tuple(truth), names, self.draws.names)]
        if precision := self.draws.precision:
            # A constant that went through single precision must still tie with its truth.
            is_constant = np.isclose(rows, values, rtol=8 * precision, atol=0).all(axis=0)
            rows = np.where(is_constant, values, rows)
        return names, np.vstack([values, rows])

    @cached_property
    def _parameters(self) -> Values:
        """The truth of the program's parameters, if truth and draws both have them all."""
        truth, fitted = self.simulation.truth, columns_by_variable(self.draws.names)
        needed = [p for p in self.bound.model.parameters if p in fitted or not self.is_from_program]
        is_covered = all(name in truth and name in fitted for name in needed)
        return {name: truth[name] for name in needed} if is_covered else {}

    def announce_truth(self) -> None:
        """If importance weights need the density, the model may take it at the truth as well."""
        if self._parameters and self.ranks_density:
            names, (row,) = self._beside(self._parameters, np.empty((0, len(self.draws.names))))
            self.bound.will_need_density(names, row)

    @cached_property
    def _at_truth(self) -> Derived:
        names, values = flatten(self._parameters)
        return Derived(self.bound, names, values[None], self.seed)

    def _derived(self, variable: str, rows: Floats) -> Columns:
        refused = self.draws.names, np.full(len(self.draws.names), np.nan)
        names, values = self._at_truth.at_first or refused
        columns = columns_of(names, [variable])
        wanted = tuple(names[column] for column in columns)
        fitted = match((variable,), wanted, self.draws.names)
        return wanted, np.vstack([values[columns], rows[:, fitted]])

    def _listed_but_not_in_truth(self, variable: str, rows: Floats) -> Columns:
        model = self.bound.model
        if variable not in model.derived:
            choices = [*self.simulation.truth, *model.derived]
            raise UserError(f"variables: {unknown('variable', variable, choices)}")
        if not self._parameters:
            raise UserError(
                f"variables: truth lacks '{variable}'. Add it, or have truth and the draws cover "
                f"all parameters ({listed(model.parameters)}) so that {model.library} can compute "
                "it."
            )
        return self._derived(variable, rows)

    def _log_lik(self, rows: Floats) -> Floats | None:
        """The derived pointwise log-likelihood, or else the program's own."""
        if self.bound.model.derives("log_lik"):
            return self.bound.derived_log_lik(*self._beside(self._parameters, rows))
        if "log_lik" in self.bound.model.derived and columns_of(self.draws.names, ["log_lik"]):
            return self._derived("log_lik", rows)[1]
        return None

    def _log_density(self, rows: Floats, places: Places) -> Columns:
        bound, find_known = self.bound, self.draws.find_log_density
        known = find_known().ravel()[places] if find_known else np.empty(0)
        if not np.isfinite(known).all():  # only the model can say whether it refuses such a draw
            known = np.empty(0)
        asked = self._beside(self._parameters, rows[len(known) :])
        densities = np.append(bound.log_density(*asked, self.seed), known)
        if np.isnan(densities[0]) and bound.is_outside_bounds:
            raise UserError(
                f"{self.simulation} lies outside a bound that the {bound.model.library} program "
                f"declares. {bound.model.library} says: {bound.complaint}"
            )
        return ("log_density",), densities[:, None]

    def _columns(self, places: Places, functions: list[str]) -> Iterator[Columns]:
        """The stored variables, then the user's `functions`, and then what the program computes."""
        model, truth, names = self.bound.model, self.simulation.truth, self.draws.names
        rows = self.draws.rows[places]
        yield self._beside(self.functions.stored(truth), rows)
        for variable in dict.fromkeys(model.entry.variables or []):
            if variable not in truth:
                yield self._listed_but_not_in_truth(variable, rows)
        if functions:
            # A function may need only some of truth, and the fit need not have the rest.
            fitted = columns_by_variable(names)
            shared = {k: v for k, v in truth.items() if k in fitted or not flatten({k: v})[0]}
            both = self._beside(shared, rows)[1]
            for function in functions:
                yield self.functions.evaluate(function, shared, both, self.simulation.data)
        if not self._parameters:
            return
        if (
            not self.functions.has("log_likelihood")
            and (log_lik := self._log_lik(rows)) is not None
        ):
            with np.errstate(invalid="ignore"):
                total = log_lik.sum(axis=1, keepdims=True)
            yield ("log_likelihood",), total
        if self.ranks_density:
            yield self._log_density(rows, places)

    def table(self, places: Places, functions: list[str]) -> tuple[list[str], Floats]:
        """The names of all quantities, and their values at the truth and at the chosen draws."""
        names, blocks = zip(*self._columns(places, functions), strict=True)
        return [name for group in names for name in group], np.hstack(blocks)
