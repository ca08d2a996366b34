"""A Stan program as the simulator: its generated quantities draw the truth and the data."""

import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from sbcflow.errors import FitFailed, UserError
from sbcflow.simulate.declared import Declarations, conform, outputs
from sbcflow.stan.dataset import ONE_DRAW, Dataset
from sbcflow.stan.program import Program
from sbcflow.variables import tidy_dict

_parse_header = lru_cache(maxsize=4)(stanio.parse_header)


class Generator:
    """What the model declares as data is the dataset, and its other variables are the truth."""

    def __init__(self, executable: Path, model: Declarations) -> None:
        self._program, self._model = Program(executable), model
        if self._program.blocks["parameters"]:
            raise UserError("a Stan simulator has no parameters: it draws with _rng functions.")

    def __call__(self, rng: np.random.Generator, given: dict[str, Any]) -> tuple[Any, Any]:
        with tempfile.TemporaryDirectory() as folder:
            dataset = Dataset(self._program, given, Path(folder))
            try:
                output = dataset.run(ONE_DRAW, Path(folder, "draw.csv"), int(rng.integers(2**31)))
                (row,) = output.table().rows
            except FitFailed as failure:
                raise UserError(str(failure)) from None
            console = output.console()
        # Stan writes NaN for a draw whose generated quantities raised, and goes on.
        for line in console.splitlines():
            if line.startswith("Exception"):
                raise UserError(line)

        declared = outputs(self._program.blocks)
        written = stanio.stan_variables(_parse_header(output.header), row)
        drawn = {name: value for name, value in written.items() if name in declared}
        # Stan writes nothing for an empty container.
        values = dict.fromkeys(declared, np.empty(0)) | tidy_dict(drawn, "the draw")
        values = {name: conform(name, value, declared[name]) for name, value in values.items()}
        truth = {name: values[name] for name in outputs(self._model) if name in values}
        return truth, {k: v for k, v in (given | values).items() if k in self._model["inputs"]}
