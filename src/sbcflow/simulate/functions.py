"""Call the functions in a model's Python file, and check what they return."""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.config.grid import with_size
from sbcflow.config.study import ModelEntry
from sbcflow.core import usercode
from sbcflow.core.errors import UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.seeds import Seeds
from sbcflow.core.variables import Floats, Names, flatten, tidy_dict, unflatten
from sbcflow.simulate.simulation import Simulation

RANKED_FUNCTIONS = ("log_likelihood", "quantities")
FUNCTIONS = (
    *("simulate", "accept", "inits", "exact_posterior", *RANKED_FUNCTIONS),
    *("replicate", "join", "expected", "statistics"),
)


class Functions:
    """The functions that the user wrote for one model, such as `simulate` and `log_likelihood`."""

    def __init__(self, entry: ModelEntry) -> None:
        self.path, self.variables = Path(entry.simulator or str(entry.stan)), entry.variables
        self.file = entry.python_file or self.path
        self._file = usercode.UserFile(entry.python_file) if entry.python_file else None
        self.ranked_functions = [name for name in RANKED_FUNCTIONS if self.has(name)]
        self._seen_to_be_rowwise: set[str] = set()

    def has(self, function: str) -> bool:
        return self._file is not None and hasattr(self._file.module, function)

    def function(self, name: str) -> Callable[..., Any]:
        function = self._file and getattr(self._file.module, name, None)
        if not callable(function):
            raise UserError(f"there is no function {name}().")
        return function

    def takes(self, function: str, argument: str) -> bool:
        return argument in inspect.signature(self.function(function)).parameters

    def call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        function = self.function(name)
        assert self._file is not None
        with self._file.raising(UserError, f"{name}()"):
            return function(*arguments, **options)

    def place_of(self, seeds: Seeds) -> str:
        """The words by which messages name a simulation."""
        return f"{with_size(self.path, seeds.N)}, simulation {seeds.sim}"

    def inits(self, seeds: Seeds, data: dict[str, Any]) -> dict[str, Any]:
        if not self.has("inits"):
            return {}
        values = self.call("inits", seeds.rng("inits"), copy.deepcopy(data))
        return tidy_dict(values, "what inits() returns")

    def stored(self, truth: dict[str, Any]) -> dict[str, Any]:
        """The part of truth whose draws are kept."""
        return {k: v for k, v in truth.items() if self.variables is None or k in self.variables}

    def needing_more_than_stored(self, simulation: Simulation) -> list[str]:
        """The ranked functions that must be evaluated before other variables are dropped."""
        truth, data = simulation.truth, simulation.data
        stored = self.stored(truth)

        def needs_more(function: str) -> bool:
            whole = self.at_truth(function, truth, data)
            try:
                return fingerprint(self.at_truth(function, stored, data)) != fingerprint(whole)
            except UserError:
                return True

        return list(filter(needs_more, self.ranked_functions)) if len(stored) < len(truth) else []

    def at_truth(
        self, function: str, truth: dict[str, Any], data: dict[str, Any]
    ) -> tuple[Names, Floats]:
        """The names and the one row that `log_likelihood` or `quantities` gives at the truth."""
        return self._evaluate(function, truth, flatten(truth)[1][None], data)

    def _evaluate(
        self, function: str, truth: dict[str, Any], rows: Floats, data: dict[str, Any]
    ) -> tuple[Names, Floats]:
        with np.errstate(all="ignore"):
            result = self.call(function, unflatten(truth, rows), copy.deepcopy(data))
        if function == "quantities":
            return flatten(tidy_dict(result, "what quantities() returns"), (len(rows),))
        values = tidy_dict({function: result}, function)
        if np.shape(values[function]) != (len(rows),):
            raise UserError(
                f"log_likelihood() must return one value per draw, shape {(len(rows),)}, but gave "
                f"shape {np.shape(result)}. Each array in `params` has a leading draws axis."
            )
        return flatten(values, (len(rows),))

    def evaluate(
        self, function: str, truth: dict[str, Any], rows: Floats, data: dict[str, Any]
    ) -> tuple[Names, Floats]:
        """`log_likelihood` or `quantities` at each row of values for the variables of `truth`."""
        names, values = self._evaluate(function, truth, rows, data)
        if function not in self._seen_to_be_rowwise:
            # A slip in broadcasting can keep the right shape, and would fail a correct model.
            backwards = self._evaluate(function, truth, rows[:0:-1], data)[1]
            is_alike = backwards.shape == values[1:].shape
            if not (is_alike and np.allclose(backwards, values[:0:-1], rtol=1e-4, equal_nan=True)):
                raise UserError(
                    f"{function}() gives a draw a value that depends on the other draws, or on "
                    "chance. Each array in `params` has a leading draws axis: check the axes."
                )
            self._seen_to_be_rowwise.add(function)
        return names, values
