"""A model's observed data as a source of one dataset, which has no truth."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sbcflow.config.grid import Size
from sbcflow.core.errors import FitFailed, UserError, blaming
from sbcflow.core.seeds import Seeds
from sbcflow.core.values.file_rules import NO_GAPS
from sbcflow.core.variables import columns_of, flatten
from sbcflow.models.model import Model, Values
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.simulate.slips import misuse_of_rng

OBSERVED_SIM = -1  # no simulation has this number


def read_observed(model: Model, which: str = "observed") -> Values:
    """The model's `observed` or `held_out` data, together with its fixed data."""
    return model.read(model.entry.data) | model.read(getattr(model.entry, which))


class ObservedDataset:
    """The data, in a `simulation` that has no truth, and the variables that their fits cover."""

    def __init__(
        self, name: str, model: Model, simulator: Simulator, seeds: Seeds, sizes: Sequence[Size]
    ) -> None:
        """`sizes` are those at which the grid simulates the model from its prior."""
        self.name, self.model, self.functions = name, model, simulator.functions
        self._simulator, self._sizes, self.seeds = simulator, sizes, seeds
        self.data = self.read("observed")
        with self.blamed():
            inits = self.functions.inits(seeds, self.data)
        self.simulation = Simulation(seeds, {}, self.data, inits, 0)

    def blamed(self, which: str = "observed") -> AbstractContextManager[None]:
        """Within this, the user's errors name the file of the `observed` or `held_out` data."""
        return blaming(f"{self.name}, on {getattr(self.model.entry, which)}")

    def read(self, which: str) -> Values:
        """The `observed` or `held_out` data, as the model needs them."""
        with self.blamed(which):
            data = read_observed(self.model, which)
            for name, value in data.items():
                if np.isnan(flatten({name: value})[1]).any():
                    raise UserError(f"'{name}' holds NaN. {NO_GAPS}")
            return self.model.complete_data(data)

    @cached_property
    def _example(self) -> Simulation:
        """A simulation from the prior, with the observed data's shapes if some N gives them."""
        sizes, kind = list(self._sizes), self.model.entry.simulator_kind
        is_sized = any(size is not None for size in sizes) or kind == "program"
        if kind in ("python", "derived"):
            is_sized |= self.functions.takes("simulate", "N")
        if is_sized and isinstance(self.data.get("N"), int):
            sizes.insert(0, self.data["N"])
        if is_sized and not sizes:  # the size goes by another name
            arrays = (v for v in self.data.values() if isinstance(v, np.ndarray) and len(v))
            sizes += sorted(set(map(len, arrays)), reverse=True)
        for size in sizes or [None]:
            example = self._simulator.simulate(self.seeds._replace(N=size, sim=0))
            shared = [name for name in self.data if name in example.data]
            if len({flatten({k: d[k] for k in shared})[0] for d in (self.data, example.data)}) == 1:
                break
        if slip := misuse_of_rng(self._simulator, example):
            raise UserError(f"{self.functions.place_of(example.seeds)}: {slip}")
        return example

    def from_prior(self, count: int) -> list[Simulation]:
        """Up to `count` simulations that are as like the observed data in size as they can be."""
        if self._simulator.is_derived:  # only the truths are new, and so none is lost to overflow
            derivation, rng = self.model.derives("prior"), self.seeds.rng("prior truths")
            truths = (
                [derivation.draw_parameters(rng, self.data) for _ in range(count)]
                if derivation
                else []
            )
            return [replace(self.simulation, truth=truth) for truth in truths]
        sims = range(min(count, self._simulator.available))
        return [self._simulator.simulate(self._example.seeds._replace(sim=sim)) for sim in sims]

    @property
    def truth_names(self) -> list[str]:
        """The variables that a simulation has true values of."""
        return self.model.parameters if self._simulator.is_derived else list(self._example.truth)

    @property
    def ranked(self) -> list[str]:
        """The variables that SBC would rank, and whose distance from a reference is measured."""
        return self.model.entry.variables or self.truth_names

    @cached_property
    def empty(self) -> Values:
        """The variables of truth that have no elements, and so no draws."""
        if self._simulator.is_derived:
            with tempfile.TemporaryDirectory() as scratch, suppress(FitFailed):
                names, _ = self.model.bind(self.data, Path(scratch)).starting_points(1, 0)
                return {k: np.empty(0) for k in self.truth_names if not columns_of(names, [k])}
            return {}
        return {k: v for k, v in self._example.truth.items() if not flatten({k: v})[0]}

    @property
    def variables(self) -> list[str]:
        """The variables whose mixing counts, and that a reference keeps."""
        return list(dict.fromkeys([*self.ranked, *self.truth_names, *self.model.parameters]))
