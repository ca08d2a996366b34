"""What draws of the parameters predict for a dataset, by the simulator or by the program."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sbcflow.core.errors import DrawRefused, UserError, listed, unknown
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, tidy_dict
from sbcflow.fit.derived import Derived
from sbcflow.fit.findings import Check, draws_with_nan, gap_check
from sbcflow.simulate.observed import ObservedDataset
from sbcflow.simulate.posterior import can_replicate, replicate

type Outcomes = dict[str, Floats]


def complete(outcomes: Outcomes) -> Outcomes:
    """The outcomes without the draws from which nothing could be replicated."""
    gaps = draws_with_nan(list(outcomes.values()))
    return {name: draws[~gaps] for name, draws in outcomes.items()}


@dataclass
class Predictions:
    """What some draws predict for the dataset that `derived` is bound to.

    Each array has a leading draws axis.
    """

    observed: ObservedDataset
    derived: Derived
    purpose: str
    """Where the draws come from, such as `posterior`. It names their random numbers too."""
    _errors: list[UserError] = field(default_factory=list, init=False)
    """What the simulator's `replicate` raised, for the draws at which it did."""

    @property
    def data(self) -> dict[str, Any]:
        return self.derived.bound.data

    @cached_property
    def log_lik(self) -> Floats | None:
        """The pointwise log-likelihood, as draws × observations, if anything can give it."""
        return self.derived.log_lik()

    @cached_property
    def _params(self) -> dict[str, Any]:
        """The draws as the user's functions take them, with derived variables for these data."""
        count, derived = len(self.derived.rows), self.derived
        drawn = shaped(derived.names, derived.rows, self.observed.variables)
        empty = {k: np.empty((count, *np.shape(v))) for k, v in self.observed.empty.items()}
        return empty | {k: v if derived.holds(k) else derived.variable(k) for k, v in drawn.items()}

    def _by_simulator(self) -> dict[str, Any]:
        """Call `replicate` at each draw, with NaN where it raises, as when a wild draw overflows.

        If it raises at every draw, the function itself is at fault, and the run stops.
        """
        rng, drawn, errors = self.observed.seeds.rng(self.purpose, "replicate"), {}, self._errors
        model, functions = self.observed.model, self.observed.functions
        for draw in range(count := len(self.derived.rows)):
            try:
                with np.errstate(all="ignore"):
                    params = one_draw(self._params, draw)
                    drawn[draw] = replicate(model, functions, rng, params, self.data)
            except UserError as error:
                errors.append(error)
        if not drawn and not isinstance(errors[0], DrawRefused):
            raise UserError(f"for draws from the {self.purpose}, {errors[0]}")
        like = next(iter(drawn.values()), None) or {k: self.data[k] for k in model.outcomes}
        gap = {k: np.full(np.shape(v), np.nan) for k, v in like.items()}
        return {k: [drawn.get(draw, gap).get(k, gap[k]) for draw in range(count)] for k in gap}

    @cached_property
    def replicates(self) -> Outcomes:
        """New outcomes, from the simulator or else from each `<name>_rep` of the program."""
        if can_replicate(self.observed.model, self.observed.functions):
            return self._outcomes("replicate()", self._by_simulator())
        found = {name: self.derived.variable(f"{name}_rep") for name in self.data}
        values = {name: value for name, value in found.items() if value is not None}
        return self._outcomes(f"the {self.observed.model.library} program's replicate", values)

    @cached_property
    def expected(self) -> Outcomes:
        """The outcomes' means, given each draw, if the simulator has `expected`."""
        if not self.observed.functions.has("expected"):
            return {}
        result = self.observed.functions.call("expected", *copy.deepcopy((self._params, self.data)))
        return self._outcomes("expected()", tidy_dict(result, "what expected() returns"))

    def gap_in_log_lik(self, name: str) -> Check | None:
        """A failed check of this name, if `log_lik` is no log density in some draws."""
        if self.log_lik is None:
            return None
        if gap := gap_check(name, "log_lik", [self.log_lik], self.derived.reason_for_nan):
            return gap
        if count := np.isposinf(self.log_lik).any(axis=1).sum():
            return Check.failed(name, f"log_lik is +inf in {count:,} draws, so it gives no score.")
        return None

    def gap_in(self, outcomes: Outcomes, name: str) -> Check | None:
        """A failed check of this name, if these replicates or means are NaN in some draws."""
        what = f"the prediction of {listed(outcomes, 5)}"
        return gap_check(name, what, list(outcomes.values()), self._reason_for_nan)

    def _reason_for_nan(self) -> str:
        if self._errors:
            return " ".join(str(self._errors[0]).split())
        return self.derived.reason_for_nan()

    def _outcomes(self, source: str, values: dict[str, Any]) -> Outcomes:
        """The outcomes among the values, without sizes and covariates that were handed back."""
        for name, value in values.items():
            if name not in self.data:
                raise UserError(f"{source} names no data: {unknown('name', name, self.data)}")
            if not np.iterable(value) or len(draws := list(value)) != len(self.derived.rows):
                raise UserError(f"{source} of '{name}' must have a leading draws axis.")
            wanted = np.shape(self.data[name])
            if others := set(map(np.shape, draws)) - {wanted}:
                raise UserError(
                    f"{source} of '{name}' has shape {min(others)} for each draw, but the data "
                    f"have shape {wanted}."
                )
        arrays = {name: np.asarray(value) for name, value in values.items()}
        return {
            name: draws
            for name, draws in arrays.items()
            if ((draws != self.data[name]) & ~np.isnan(draws)).any()
            or (draws.size and np.isnan(draws).all())
        }
