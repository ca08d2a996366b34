"""What draws of the parameters predict for a dataset, by the simulator or by the Stan program."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sbcflow.diagnose.derived import Derived
from sbcflow.diagnose.findings import Check
from sbcflow.diagnose.gaps import draws_with_nan, gap_check
from sbcflow.errors import UserError, listed, unknown
from sbcflow.seeds import Seeds
from sbcflow.shapes import one_draw, shaped
from sbcflow.simulate.replicating import replicate
from sbcflow.simulate.simulator import Simulator
from sbcflow.variables import Floats, flatten, tidy_dict

type Outcomes = dict[str, Floats]


def complete(outcomes: Outcomes) -> Outcomes:
    """Without the draws from which nothing could be replicated."""
    gaps = draws_with_nan(list(outcomes.values()))
    return {name: draws[~gaps] for name, draws in outcomes.items()}


@dataclass
class Predictions:
    """Each array has a leading draws axis."""

    simulator: Simulator
    data: dict[str, Any]
    derived: Derived
    variables: list[str]
    """Those that the simulator's functions are given."""
    empty: dict[str, Any]
    """The variables of truth that have no elements, and so no draws."""
    seeds: Seeds
    purpose: str
    _errors: list[UserError] = field(default_factory=list, init=False)
    """What the simulator's `replicate` raised, for the draws at which it did."""

    @cached_property
    def log_lik(self) -> Floats | None:
        """Draws × observations."""
        if (values := self.derived.variable("log_lik")) is None:
            return None
        return flatten({"log_lik": values}, (len(self.derived.rows),))[1]

    @cached_property
    def _params(self) -> dict[str, Any]:
        count, derived = len(self.derived.rows), self.derived
        drawn = shaped(derived.names, derived.rows, self.variables)
        empty = {name: np.empty((count, *np.shape(value))) for name, value in self.empty.items()}
        return empty | {k: v if derived.holds(k) else derived.variable(k) for k, v in drawn.items()}

    def _by_simulator(self) -> dict[str, Any]:
        """A wild draw may overflow. That leaves a gap, which is counted; a fault would stop all."""
        rng, drawn, errors = self.seeds.rng(self.purpose, "replicate"), {}, self._errors
        for draw in range(count := len(self.derived.rows)):
            try:
                with np.errstate(all="ignore"):
                    drawn[draw] = replicate(
                        self.simulator, rng, one_draw(self._params, draw), self.data
                    )
            except UserError as error:
                errors.append(error)
        if not drawn:
            raise UserError(f"for draws from the {self.purpose}, {errors[0]}")
        gap = {k: np.full(np.shape(v), np.nan) for k, v in next(iter(drawn.values())).items()}
        return {k: [drawn.get(draw, gap).get(k, gap[k]) for draw in range(count)] for k in gap}

    @cached_property
    def replicates(self) -> Outcomes:
        """From `replicate`, or else from each `<name>_rep` that the Stan program generates."""
        if self.simulator.has("replicate"):
            return self._outcomes("replicate()", self._by_simulator())
        found = {name: self.derived.variable(f"{name}_rep") for name in self.data}
        values = {name: value for name, value in found.items() if value is not None}
        return self._outcomes("the Stan program's replicate", values)

    @cached_property
    def expected(self) -> Outcomes:
        """The outcomes' means, given each draw, if the simulator has `expected`."""
        if not self.simulator.has("expected"):
            return {}
        result = self.simulator.call("expected", *copy.deepcopy((self._params, self.data)))
        return self._outcomes("expected()", tidy_dict(result, "what expected() returns"))

    def gap_in_log_lik(self, name: str) -> Check | None:
        """A failed check of this name, if `log_lik` is no log density in some draws."""
        if self.log_lik is None:
            return None
        if (gaps := draws_with_nan([self.log_lik])).any():
            return gap_check(name, "log_lik", gaps, self.derived.reason_for_nan())
        if count := np.isposinf(self.log_lik).any(axis=1).sum():
            return Check.failed(name, f"log_lik is +inf in {count:,} draws, so it gives no score.")
        return None

    def gap_in(self, outcomes: Outcomes, name: str) -> Check | None:
        """A failed check of this name, if these replicates or means are NaN in some draws."""
        if not (gaps := draws_with_nan(list(outcomes.values()))).any():
            return None
        reason = self.derived.reason_for_nan()
        if self._errors:
            reason = " ".join(str(self._errors[0]).split())
        return gap_check(name, f"the prediction of {listed(outcomes, 5)}", gaps, reason)

    def _outcomes(self, source: str, values: dict[str, Any]) -> Outcomes:
        """Without the sizes and covariates that were only handed back."""
        for name, value in values.items():
            if name not in self.data:
                raise UserError(f"{source} names no data: {unknown('name', name, self.data)}")
            if not np.iterable(value) or len(draws := list(value)) != len(self.derived.rows):
                raise UserError(f"{source} of '{name}' must have a leading draws axis.")
            wanted = np.shape(self.data[name])
            for shape in set(map(np.shape, draws)) - {wanted}:
                raise UserError(
                    f"{source} of '{name}' has shape {shape} for each draw, but the data have "
                    f"shape {wanted}."
                )
        arrays = {name: np.asarray(value) for name, value in values.items()}
        return {
            name: draws
            for name, draws in arrays.items()
            if ((draws != self.data[name]) & ~np.isnan(draws)).any()
            or (draws.size and np.isnan(draws).all())
        }
