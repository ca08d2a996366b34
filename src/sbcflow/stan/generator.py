"""A Stan program as the simulator: its generated quantities draw the truth and the data."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.errors import FitFailed, UserError
from sbcflow.simulate.declared import Declarations, conform, outputs
from sbcflow.stan.dataset import Dataset
from sbcflow.stan.program import Program
from sbcflow.variables import tidy_dict


class Generator:
    """What the model declares as data is the dataset, and its other variables are the truth."""

    def __init__(self, executable: Path, model: Declarations) -> None:
        self._program, self._model = Program(executable), model
        if self._program.blocks["parameters"]:
            raise UserError("a Stan simulator has no parameters: it draws with _rng functions.")

    def __call__(self, rng: np.random.Generator, given: dict[str, Any]) -> tuple[Any, Any]:
        with tempfile.TemporaryDirectory() as folder:
            arguments = Dataset(self._program, given, Path(folder)).arguments(
                int(rng.integers(2**31))
            )
            one_draw: dict[str, Any] = {"chains": 1, "iter_sampling": 1, "show_progress": False}
            try:
                with self._program.running():
                    fit = self._program.sample(
                        **arguments, **one_draw, fixed_param=True, adapt_engaged=False
                    )
                    drawn = {name: value[0] for name, value in fit.stan_variables().items()}
                    console = Path(str((fit.stdout_files or [""])[0])).read_text(errors="replace")
            except FitFailed as failure:
                raise UserError(str(failure)) from None
        # Stan writes NaN for a draw whose generated quantities raised, and goes on.
        for line in console.splitlines():
            if line.startswith("Exception"):
                raise UserError(line)

        declared = outputs(self._program.blocks)
        # Stan writes nothing for an empty container.
        values = dict.fromkeys(declared, np.empty(0)) | tidy_dict(drawn, "the draw")
        values = {name: conform(name, value, declared[name]) for name, value in values.items()}
        truth = {name: values[name] for name in outputs(self._model) if name in values}
        return truth, {k: v for k, v in (given | values).items() if k in self._model["inputs"]}
