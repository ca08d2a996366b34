"""Make a model's simulations, from whichever kind of simulator it has, and check them."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.config.study import MAX_FITS, Model
from sbcflow.errors import UserError
from sbcflow.records import digest
from sbcflow.seeds import Seeds
from sbcflow.simulate.constraints import check_constraints
from sbcflow.simulate.data_files import dataset_files, naming, read_dataset, read_values
from sbcflow.simulate.declared import (
    Declarations,
    check_truth,
    conform_data,
    conform_values,
    outputs,
)
from sbcflow.simulate.replicating import Conditional
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.variables import tidy_dict

MAX_REDRAWS = 10_000
_DRAWS_THAT_MUST_DIFFER = 20

type StanDraw = Callable[[np.random.Generator, dict[str, Any]], tuple[Any, Any]]


@dataclass
class Drawer:
    model: Model
    simulator: Simulator
    calling: Callable[[str], AbstractContextManager[None]]
    """It is entered with the name of each simulation, so that one which hangs can be named."""
    declarations: Declarations | None = None
    """Those of the model's Stan program, if Stan is to be given the data."""
    stan_draw: StanDraw | None = None
    conditional: Conditional | None = None

    def __post_init__(self) -> None:
        model = self.model
        self.fixed = read_values(Path(model.data)) if model.data else {}
        from_files = model.kind == "folder" and not self.conditional
        self._files = dataset_files(Path(model.simulator)) if from_files else []
        self.available = len(self._files) or MAX_FITS
        """How many simulations it can give."""

    def _draw(self, rng: np.random.Generator, seeds: Seeds, redraws: int) -> Any:
        if self.conditional:
            sim = None if redraws else seeds.sim
            return self.conditional.draw(self.simulator, rng, seeds.N, sim)
        if self._files:
            return read_dataset(*self._files[seeds.sim], self.declarations)
        options: dict[str, Any] = copy.deepcopy(self.model.options)
        if self.stan_draw:
            size = {} if seeds.N is None else {"N": seeds.N}
            return self.stan_draw(rng, self.fixed | tidy_dict(options, "options") | size)
        takes = inspect.signature(self.simulator.function("simulate")).parameters
        if self.fixed and "data" in takes:
            options["data"] = copy.deepcopy(self.fixed)
        sizes = [] if seeds.N is None and "N" not in takes else [seeds.N]
        return self.simulator.call("simulate", rng, *sizes, **options)

    def simulate(self, seeds: Seeds, stream: Seeds | None = None) -> Simulation:
        """One simulation. To compare two sizes, it can take the random numbers of another."""
        with self.calling(self.simulator.place_of(seeds)):
            return self._simulate(seeds, (stream or seeds).rng("simulate"))

    def _simulate(self, seeds: Seeds, rng: np.random.Generator) -> Simulation:
        simulator = self.simulator
        for redraws in range(1 if self._files else MAX_REDRAWS):
            pair = self._draw(rng, seeds, redraws)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UserError(f"simulate() must return (truth, data), but gave {pair!r:.60}.")
            truth, data = tidy_dict(pair[0], "truth"), self.fixed | tidy_dict(pair[1], "data")
            if simulator.has("accept") and not simulator.call("accept", copy.deepcopy(data)):
                continue
            if self.declarations:
                check_truth(simulator.stored(truth), self.declarations)
                with naming(Path(self.model.data or "")):
                    fixed = {k: v for k, v in self.fixed.items() if k not in pair[1]}
                    conform_values(fixed, self.declarations["inputs"])
                data = conform_data(data, self.declarations)
                if not self.conditional:  # those truths are Stan's own draws
                    check_constraints(truth, data, outputs(self.declarations))
            return Simulation(seeds, truth, data, simulator.inits(seeds, data), redraws)
        if self._files:
            raise UserError("accept() refused a dataset that was made elsewhere. Remove its files.")
        raise UserError(
            f"accept() refused {MAX_REDRAWS:,} datasets in a row. Loosen it, or change the prior."
        )

    def simulate_all(self, streams: Sequence[Seeds]) -> Iterator[Simulation]:
        """Simulations, the first of which is also used to check the simulator."""
        for seeds in streams:
            with self.simulator.blamed_for(seeds):
                simulation = self.simulate(seeds)
                if seeds == streams[0]:
                    self._check(simulation)
            yield simulation

    def _check(self, simulation: Simulation) -> None:
        def is_same(sim: int) -> bool:
            other = self.simulate(simulation.seeds._replace(sim=sim))
            return digest(other.truth, other.data) == digest(simulation.truth, simulation.data)

        if not is_same(simulation.seeds.sim):
            function = "replicate" if self.conditional else "simulate"
            raise UserError(
                f"{function}() gave two different results for one seed, so the study could not be "
                "repeated. Draw every random number from its argument `rng`."
            )
        if not self._files and all(map(is_same, range(_DRAWS_THAT_MUST_DIFFER))):
            raise UserError(
                f"simulate() returned the same truth and data {_DRAWS_THAT_MUST_DIFFER} times. "
                "Draw them from its argument `rng`, and set no seed."
            )
        for name in simulation.truth:
            if not name.isidentifier() or name in ("log_likelihood", "log_density"):
                raise UserError(f"truth cannot have a variable named '{name}'.")
        with self.calling(self.simulator.place_of(simulation.seeds)):
            for function in self.simulator.ranked_functions:
                self.simulator.at_truth(function, simulation.truth, simulation.data)
