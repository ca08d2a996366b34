"""A Stan program's transformed parameters and generated quantities, at draws, for any dataset."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.errors import FitFailed, UserError
from sbcflow.shapes import one_draw, shaped
from sbcflow.stan.dataset import Dataset
from sbcflow.variables import Floats, Names, columns_by_variable, flatten

_GENERATED, _TRANSFORMED = "generated quantities", "transformed parameters"


def _agree(one: Any, other: Any) -> bool:
    (names, ours), (same, theirs) = flatten({"x": one}), flatten({"x": other})
    return names == same and np.allclose(ours, theirs, rtol=1e-6, atol=1e-10, equal_nan=True)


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

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        assert self.dataset is not None
        return shaped(self.names, self.rows, self.dataset.program.blocks["parameters"])

    @cached_property
    def _has_parameters(self) -> bool:
        assert self.dataset is not None
        with suppress(FitFailed):  # Stan's own start shows which parameters have any elements
            present = columns_by_variable(self.dataset.variables_at({}, self.seed)[0])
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

    def looks_ahead(self, variable: str) -> bool:
        """Whether a vector's earlier elements change with the data's last row.

        They do if the program centres or scales by the dataset that it is given.
        """
        one = replace(self, rows=self.rows[:1])
        if not self.dataset or np.ndim(before := one.variable(variable)) != 2:
            return False
        data, count = self.dataset.data, before.shape[1]
        columns = {k: v for k, v in data.items() if isinstance(v, np.ndarray) and len(v) == count}
        changed = {name: np.concatenate([v[:-1], v[:1]]) for name, v in columns.items()}
        folder = Path(tempfile.mkdtemp(dir=self.dataset.folder))
        with suppress(UserError):  # the rows may have to be in order
            other = replace(one, dataset=Dataset(self.dataset.program, data | changed, folder))
            return not _agree(before[:, :-1], other.variable(variable)[:, :-1])
        return False
