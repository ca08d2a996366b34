"""A model's derived variables, such as Stan's generated quantities, at a truth or at draws."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from sbcflow.core.errors import FitFailed, UserError
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names, columns_by_variable, columns_of, flatten
from sbcflow.fit.findings import draws_with_nan
from sbcflow.models.model import BoundModel, Columns, Values

_TRIES_FOR_A_REASON = 500  # a random number generator may throw only now and then


def agree(one: Any, other: Any) -> bool:
    """Whether two values are equal but for rounding, in whatever units they are."""
    (names, ours), (same, theirs) = flatten({"x": one}), flatten({"x": other})
    rounding = 1e-12 * np.abs(ours[np.isfinite(ours)]).max(initial=0)
    return names == same and np.allclose(ours, theirs, rtol=1e-6, atol=rounding, equal_nan=True)


@dataclass
class Derived:
    """The variables that a model computes from some points, on the dataset it is bound to."""

    bound: BoundModel
    names: Names
    rows: Floats
    """The points, which have a column for each name and may hold any of the model's variables."""
    seed: int
    is_fitted: bool = False
    """Whether the points were drawn given this very dataset, so that all their variables hold."""
    _computed: list[Columns] = field(default_factory=list, init=False)

    @contextmanager
    def with_data(self, changes: Values) -> Iterator[Self]:
        """The same points on changed data, whose temporary files are removed afterwards."""
        with tempfile.TemporaryDirectory(dir=self.bound.scratch) as scratch:
            bound = self.bound.model.bind(self.bound.data | changes, Path(scratch))
            yield replace(self, bound=bound, is_fitted=False)

    @cached_property
    def _parameters(self) -> Values:
        return shaped(self.names, self.rows, self.bound.model.parameters)

    @cached_property
    def has_parameters(self) -> bool:
        """Whether the points have every parameter, apart from any that have no elements."""
        if lacking := set(self.bound.model.parameters) - self._parameters.keys():
            # On a binding of its own, a complaint about this point is not taken for the draws'.
            with suppress(FitFailed), self.with_data({}) as apart:
                lacking &= columns_by_variable(apart.bound.variables_at({}, self.seed)[0]).keys()
        return not lacking

    def can_compute(self, variable: str) -> bool:
        return variable in self.bound.model.derived and self.has_parameters

    @cached_property
    def at_first(self) -> Columns | None:
        """Every variable at the first point, unless the model refuses that point."""
        with suppress(FitFailed):
            return self.bound.variables_at(one_draw(self._parameters, 0), self.seed)
        return None

    def holds(self, variable: str) -> bool:
        """Whether the points' own values of a variable are right for this dataset too."""
        if variable not in columns_by_variable(self.names):
            return False
        if self.is_fitted or not self.can_compute(variable):
            return True
        if not self.at_first:
            return False
        both = ((self.names, self.rows[:1]), (self.at_first[0], self.at_first[1][None]))
        return agree(*(shaped(*columns, [variable]).get(variable, 0) for columns in both))

    def variable(self, variable: str) -> Any:
        """A variable with a leading draws axis, or None if neither points nor model can give it."""
        if self.is_fitted and self.holds(variable):
            return shaped(self.names, self.rows, [variable])[variable]
        if not self.can_compute(variable):
            return None
        known = [found for found in self._computed if columns_of(found[0], [variable])]
        if not known:
            try:
                known.append(self.bound.derive(variable, self.names, self.rows, self.seed))
            except FitFailed as failure:
                library = self.bound.model.library
                raise UserError(f"{library} could not predict from the draws: {failure}") from None
            self._computed += known
        return shaped(*known[0], [variable]).get(variable)

    @property
    def can_compute_log_lik(self) -> bool:
        is_derived = self.bound.model.derives("log_lik") is not None
        return self.can_compute("log_lik") or (is_derived and self.has_parameters)

    def log_lik(self) -> Floats | None:
        """The program's `log_lik` as draws × observations, or else the one derived from it."""
        if (values := self.variable("log_lik")) is not None:
            return flatten({"log_lik": values}, (len(self.rows),))[1]
        return (
            self.bound.derived_log_lik(self.names, self.rows) if self.can_compute_log_lik else None
        )

    def complaint(self) -> str:
        """The library's own words for why it gave NaN, or nothing if it has none.

        A fit keeps no console, so the points that hold NaN are computed again.
        """
        rows = self.rows[draws_with_nan([self.rows])]
        if not self.bound.complaint and len(rows) and self.has_parameters:
            tries = rows[np.arange(_TRIES_FOR_A_REASON) % len(rows)]
            self.bound.explain_nan(self.names, tries, self.seed)
        return self.bound.complaint

    def reason_for_nan(self) -> str:
        """The `complaint` as a sentence for a check's finding."""
        complaint = self.complaint().rstrip(".")
        return f"{self.bound.model.library} says: {complaint}." if complaint else ""
