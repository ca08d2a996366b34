"""Make a model's simulations, from whichever source it has, and hold each to its declarations."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbcflow.config.study import MAX_FITS
from sbcflow.core.errors import DrawRefused, UserError, blaming
from sbcflow.core.seeds import Seeds
from sbcflow.core.values.files import dataset_files, read_values
from sbcflow.core.variables import tidy_dict
from sbcflow.models.model import Model, Values
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.posterior import Posterior, replicate, required
from sbcflow.simulate.simulation import Simulation

MAX_REDRAWS = 10_000


@dataclass
class Simulator:
    model: Model
    functions: Functions
    calling: Callable[[str], AbstractContextManager[Any]] = nullcontext
    """It is entered with the name of each simulation, so that one which hangs can be named."""
    posterior: Posterior | None = None
    """For posterior SBC, this takes the place of the model's own source."""

    def __post_init__(self) -> None:
        entry = self.model.entry
        self.fixed = self.model.given_data
        self.is_derived = bool(self.model.derivation) and not self.functions.has("simulate")
        self.is_folder = entry.simulator_kind == "folder" and not self.posterior
        self._files = dataset_files(self.functions.path) if self.is_folder else []
        self.available = len(self._files) or MAX_FITS
        """How many simulations the source can give."""

    def _from_function(self, rng: np.random.Generator, seeds: Seeds) -> Any:
        options: Values = copy.deepcopy(self.model.entry.options)
        if self.fixed and self.functions.takes("simulate", "data"):
            options["data"] = copy.deepcopy(self.fixed)
        has_size = seeds.N is not None or self.functions.takes("simulate", "N")
        return self.functions.call("simulate", rng, *([seeds.N] if has_size else []), **options)

    def _from_program(self, rng: np.random.Generator, seeds: Seeds) -> tuple[Values, Values]:
        size = {} if seeds.N is None else {"N": seeds.N}
        options = tidy_dict(self.model.entry.options, "options")
        return self.model.draw(rng, self.fixed | options | size)

    def _from_derivation(self, rng: np.random.Generator) -> tuple[Values, Values]:
        derivation = required(self.model, "prior")
        truth = derivation.draw_parameters(rng, self.fixed)
        drawn = replicate(self.model, self.functions, rng, truth, self.fixed)
        derivation.require_within_bounds(self.fixed | drawn)
        return truth, drawn

    def _from_folder(self, seeds: Seeds) -> tuple[Values, Values]:
        model, (truth_file, data_file) = self.model, self._files[seeds.sim]
        truth, data = read_values(truth_file), read_values(data_file)
        model.look_at(self.fixed | data)
        with blaming(truth_file):
            if not truth:
                raise UserError("it names no variable, so there is nothing to rank.")
            truth = model.typed(truth, [*model.parameters, *model.derived])
        with blaming(data_file):
            return truth, model.typed(data, model.data_names)

    def draw(
        self, rng: np.random.Generator, seeds: Seeds, redraws: int = 0
    ) -> tuple[Values, Values]:
        """Draw a truth and its data once, without the fixed data and with no checks."""
        if self.posterior:
            pair: Any = self.posterior.draw(self.model, self.functions, rng, seeds, redraws)
        elif self.is_derived:
            pair = self._from_derivation(rng)
        elif self.is_folder:
            pair = self._from_folder(seeds)
        elif self.model.entry.simulator_kind == "program":
            pair = self._from_program(rng, seeds)
        else:
            pair = self._from_function(rng, seeds)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UserError(f"simulate() must return (truth, data), but gave {pair!r:.60}.")
        return tidy_dict(pair[0], "truth"), tidy_dict(pair[1], "data")

    def accepts(self, data: Values) -> bool:
        functions = self.functions
        return not functions.has("accept") or bool(functions.call("accept", copy.deepcopy(data)))

    def _simulate(self, seeds: Seeds, rng: np.random.Generator) -> Simulation:
        functions, refusal = self.functions, None
        for redraws in range(MAX_REDRAWS):
            try:
                truth, drawn = self.draw(rng, seeds, redraws)
            except DrawRefused as error:
                refusal = error
                continue
            data = self.fixed | drawn
            if self.accepts(data):
                with blaming(self.model.entry.data):
                    fixed = {k: v for k, v in self.fixed.items() if k not in drawn}
                    self.model.typed(fixed, self.model.data_names)
                data = self.model.complete_data(data)
                if not self.posterior:  # those truths are a fit's draws, given other data
                    self.model.check_truth(truth, data, list(functions.stored(truth)))
                return Simulation(seeds, truth, data, functions.inits(seeds, data), redraws)
            if self.is_folder:
                raise UserError("accept() refused a dataset that was made elsewhere. Remove it.")
        if refusal and not functions.has("accept"):
            raise UserError(
                f"the program refused {MAX_REDRAWS:,} simulations in a row. "
                f"{str(refusal).rstrip('.')}. If the prior is very wide, use posterior SBC, with "
                "`posterior: true`."
            )
        raise UserError(
            f"accept() refused {MAX_REDRAWS:,} datasets in a row. Loosen it, or change the prior."
        )

    def simulate(self, seeds: Seeds, stream: Seeds | None = None) -> Simulation:
        """One simulation. To compare two sizes, it can take the random numbers of another."""
        place = self.functions.place_of(seeds)
        with blaming(place), self.calling(place):
            return self._simulate(seeds, (stream or seeds).rng("simulate"))
