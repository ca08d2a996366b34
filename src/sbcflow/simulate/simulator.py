"""Call the functions of a simulator file, and check what they return."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow import usercode
from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.records import digest
from sbcflow.seeds import Seeds
from sbcflow.simulate.simulation import Simulation
from sbcflow.variables import Floats, Names, flatten, tidy_dict, unflatten

MAX_REDRAWS = 10_000
RANKED_FUNCTIONS = ("log_likelihood", "quantities")
FUNCTIONS = ("simulate", "accept", "exact_posterior", *RANKED_FUNCTIONS)


class Simulator:
    def __init__(self, model: Model, store: Path) -> None:
        self.path = Path(model.simulator)
        self.options = model.options
        self.variables = model.variables
        self._file = usercode.UserFile(self.path, store)
        self.ranked_functions = [name for name in RANKED_FUNCTIONS if self.has(name)]
        self._seen_to_be_rowwise: set[str] = set()

    def has(self, function: str) -> bool:
        return hasattr(self._file.module, function)

    def call(self, function: str, /, *arguments: Any, **options: Any) -> Any:
        with self._file.raising(UserError, f"{function}()"):
            return getattr(self._file.module, function)(*arguments, **options)

    @contextmanager
    def blamed_for(self, seeds: Seeds) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(
                f"{self.path}, N = {seeds.N}, simulation {seeds.sim}: {error}"
            ) from None

    def simulate(self, seeds: Seeds) -> Simulation:
        rng = seeds.rng("simulate")
        for _ in range(MAX_REDRAWS):
            pair = self.call("simulate", rng, seeds.N, **copy.deepcopy(self.options))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UserError(f"simulate() must return (truth, data), but gave {pair!r:.60}.")
            truth, data = tidy_dict(pair[0], "truth"), tidy_dict(pair[1], "data")
            if not self.has("accept") or self.call("accept", copy.deepcopy(data)):
                return Simulation(seeds, truth, data)
        raise UserError(
            f"accept() refused {MAX_REDRAWS:,} datasets in a row. Loosen it, or change the prior."
        )

    def simulate_all(self, streams: Sequence[Seeds]) -> Iterator[Simulation]:
        """Simulations, the first of which is also used to check the simulator before any fit."""
        seen: set[str] = set()
        for seeds in streams:
            with self.blamed_for(seeds):
                simulation = self.simulate(seeds)
                if not seen:
                    self._check(simulation)
            if len(seen) < 2:
                seen.add(digest(simulation.truth, simulation.data))
            yield simulation
        if len(seen) == 1 and len(streams) >= 20:
            raise UserError(
                f"{self.path}: simulate() returned the same truth and data {len(streams)} times. "
                "Draw them from its argument `rng`, and set no seed."
            )

    def _check(self, simulation: Simulation) -> None:
        again = self.simulate(simulation.seeds)
        if digest(again.truth, again.data) != digest(simulation.truth, simulation.data):
            raise UserError(
                "simulate() gave two different results for one seed, so the study could not be "
                "repeated. Draw every random number from its argument `rng`."
            )
        for name in simulation.truth:
            if not name.isidentifier() or name in ("log_likelihood", "log_density"):
                raise UserError(f"truth cannot have a variable named '{name}'.")
        for function in self.ranked_functions:
            self._at_truth(function, simulation.truth, simulation.data)

    def stored(self, truth: dict[str, Any]) -> dict[str, Any]:
        """The part of truth whose draws are kept."""
        return {k: v for k, v in truth.items() if self.variables is None or k in self.variables}

    def needing_more_than_stored(self, simulation: Simulation) -> list[str]:
        """The ranked functions that must be evaluated before other variables are dropped."""
        truth, data = simulation.truth, simulation.data
        stored = self.stored(truth)

        def needs_more(function: str) -> bool:
            whole = self._at_truth(function, truth, data)
            try:
                return digest(self._at_truth(function, stored, data)) != digest(whole)
            except UserError:
                return True

        return list(filter(needs_more, self.ranked_functions)) if len(stored) < len(truth) else []

    def _at_truth(
        self, function: str, truth: dict[str, Any], data: dict[str, Any]
    ) -> tuple[Names, Floats]:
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
            if backwards.shape != values[1:].shape or not np.allclose(
                backwards, values[:0:-1], rtol=1e-4, equal_nan=True
            ):
                raise UserError(
                    f"{function}() gives a draw a value that depends on the other draws, or on "
                    "chance. Each array in `params` has a leading draws axis: check the axes."
                )
            self._seen_to_be_rowwise.add(function)
        return names, values
