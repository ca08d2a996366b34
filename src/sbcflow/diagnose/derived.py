"""A Stan program's transformed parameters and generated quantities, at draws, for any dataset."""

import copy
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.diagnose.gaps import draws_with_nan
from sbcflow.errors import FitFailed, UserError
from sbcflow.shapes import one_draw, shaped
from sbcflow.stan.dataset import Dataset
from sbcflow.variables import Floats, Names, columns_by_variable, flatten

_GENERATED, _TRANSFORMED = "generated quantities", "transformed parameters"
# A random number generator may throw only now and then.
_TRIES_FOR_A_REASON = 500
_MOST_ROWS_SWAPPED = 6


def _agree(one: Any, other: Any) -> bool:
    """Whether two values are equal but for rounding, in whatever units they are."""
    (names, ours), (same, theirs) = flatten({"x": one}), flatten({"x": other})
    rounding = 1e-12 * np.abs(ours[np.isfinite(ours)]).max(initial=0)
    return names == same and np.allclose(ours, theirs, rtol=1e-6, atol=rounding, equal_nan=True)


def _rows_unlike_the_last(columns: list[Any]) -> list[int]:
    """For each column of these arrays that varies, the first row that differs from the last."""
    rows: set[int] = set()
    for values in columns:
        differs = (values != values[-1]).reshape(len(values), -1)
        rows.update(differs.argmax(axis=0)[differs.any(axis=0)].tolist())
    return sorted(rows)


@dataclass
class Derived:
    dataset: Dataset | None
    names: Names
    rows: Floats
    seed: int
    is_fitted: bool
    """Whether the draws were made on this very dataset."""

    def _block(self, variable: str) -> str | None:
        """Where Stan computes a variable, if it can do so from these draws."""
        if not self.dataset:
            return None
        blocks = self.dataset.program.blocks
        block = next((b for b in (_GENERATED, _TRANSFORMED) if variable in blocks[b]), None)
        return block if block and self._has_parameters else None

    def can_compute(self, variable: str) -> bool:
        return self._block(variable) is not None

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        assert self.dataset is not None
        return shaped(self.names, self.rows, self.dataset.program.blocks["parameters"])

    @cached_property
    def _has_parameters(self) -> bool:
        assert self.dataset is not None
        with suppress(FitFailed):  # Stan's own start shows which parameters have any elements
            # On a copy, so that a complaint about that start is not taken for one about the draws.
            start = copy.copy(self.dataset).variables_at({}, self.seed)
            present = columns_by_variable(start[0])
            return (self.dataset.program.blocks["parameters"].keys() & present) <= {
                *self._parameters
            }
        return self.dataset.program.blocks["parameters"].keys() <= self._parameters.keys()

    def _at(self, draw: int) -> tuple[Names, Floats] | None:
        assert self.dataset is not None
        with suppress(FitFailed):
            return self.dataset.variables_at(one_draw(self._parameters, draw), self.seed)
        return None

    @cached_property
    def _transformed(self) -> tuple[Names, Floats]:
        """CmdStan gives these only at one point for each process."""
        results = list(map(self._at, range(len(self.rows))))
        if not (first := next(filter(None, results), None)):
            raise UserError(
                "Stan refuses every draw. The data must leave the parameters' sizes be."
            )
        return first[0], np.array([own[1] if own else first[1] * np.nan for own in results])

    @cached_property
    def _generated(self) -> tuple[Names, Floats]:
        assert self.dataset is not None
        try:
            return self.dataset.generated(self.names, self.rows, self.seed)
        except FitFailed as failure:
            raise UserError(f"Stan could not predict from the draws: {failure}") from None

    def holds(self, variable: str) -> bool:
        """Whether the draws' own values of a variable are right for this dataset too."""
        if variable not in columns_by_variable(self.names):
            return False
        if self.is_fitted or not self._block(variable):
            return True
        if not (first := self._at(0)):
            return False
        pair = ((self.names, self.rows[:1]), (first[0], first[1][None]))
        return _agree(*(shaped(*own, [variable]).get(variable, 0) for own in pair))

    def variable(self, variable: str) -> Any:
        """With a leading draws axis; None if neither the draws nor Stan can give it."""
        if self.is_fitted and self.holds(variable):
            return shaped(self.names, self.rows, [variable])[variable]
        if not (block := self._block(variable)):
            return None
        names, rows = self._generated if block == _GENERATED else self._transformed
        return shaped(names, rows, [variable]).get(variable)

    def reason_for_nan(self) -> str:
        """Stan's own message on why it wrote NaN, as a sentence; or nothing if it gives none.

        A fit keeps no console, so Stan computes the draws that hold NaN again.
        """
        if not self.dataset:
            return ""
        if not self.dataset.complaint and self.dataset.program.blocks[_GENERATED]:
            rows = self.rows[draws_with_nan([self.rows])]
            if len(rows) and self._has_parameters:
                tries = rows[np.arange(_TRIES_FOR_A_REASON) % len(rows)]
                with suppress(FitFailed):
                    self.dataset.generated(self.names, tries, self.seed)
        complaint = self.dataset.complaint.rstrip(".")
        return f"Stan says: {complaint}." if complaint else ""

    def looks_ahead(self, variable: str) -> bool:
        """Whether a variable's earlier rows change with the data's last row.

        They do if the program centres or scales by the dataset that it is given.
        """
        one = replace(self, rows=self.rows[:1])
        if not self.dataset or np.ndim(before := one.variable(variable)) < 2:
            return False
        data, count = self.dataset.data, before.shape[1]
        columns = {k: v for k, v in data.items() if isinstance(v, np.ndarray) and len(v) == count}
        for row in _rows_unlike_the_last(list(columns.values()))[:_MOST_ROWS_SWAPPED]:
            changed = {name: np.concatenate([v[:-1], v[[row]]]) for name, v in columns.items()}
            folder = Path(tempfile.mkdtemp(dir=self.dataset.folder))
            with suppress(UserError):  # the rows may have to be in order
                other = replace(one, dataset=Dataset(self.dataset.program, data | changed, folder))
                after = other.variable(variable)
                if np.shape(after) != before.shape:
                    continue
                # Where Stan threw, there is nothing to compare.
                known = ~np.isnan(before[:, :-1] + after[:, :-1])
                if not _agree(before[:, :-1][known], after[:, :-1][known]):
                    return True
        return False
