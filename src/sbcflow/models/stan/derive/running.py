"""Run a derived program on one dataset: in stanli if it can, which spares compiling it."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow.core.errors import DrawRefused, EngineFailed, FitFailed, UserError
from sbcflow.core.shapes import shaped
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names
from sbcflow.models.model import Values
from sbcflow.models.stan.cmdstan.console import complaint_in
from sbcflow.models.stan.cmdstan.session import ONE_DRAW, Session
from sbcflow.models.stan.stanli.binding import Binding
from sbcflow.models.stan.stanli.forms import Form

if TYPE_CHECKING:
    from sbcflow.models.stan.model import StanModel


@lru_cache(maxsize=16)
def _columns(names: Names) -> dict[str, Any]:
    """Give each variable's columns, as an array of its own shape."""
    places = shaped(names, np.arange(len(names), dtype=float)[None])
    return {name: value[0] for name, value in places.items() if isinstance(value, np.ndarray)}


class Runner:
    """It gives a program's generated quantities, from values of its unconstrained parameters."""

    def __init__(self, model: "StanModel", data: Values, *, suits_stanli: bool = False) -> None:
        """If the program is known to suit stanli, any failure there is put down to the data."""
        self._model, self._data, self.refusal = model, data, ""
        self._binding: Binding | None = None
        self._outputs: dict[str, Any] = {}
        if model.entry.engine == "cmdstan":
            return
        try:
            program = model.interpreted(Form.AS_WRITTEN)
            binding = Binding(program, values_as_json(data).encode(), 0, may_be_empty=True)
        except EngineFailed as failure:
            self.refusal = str(failure) if suits_stanli else ""
            return
        # stanli leaves out all generated quantities if it cannot run one of them.
        if not binding.has_slow_parts or binding.names != binding.parameter_names:
            self._binding = binding

    def on(self, data: Values) -> "Runner":
        """Give the same program on other data."""
        return Runner(self._model, data, suits_stanli=bool(self._binding or self.refusal))

    @cached_property
    def _coordinates(self) -> dict[str, Any]:
        """Where each parameter's elements lie in stanli's points."""
        assert self._binding is not None
        columns = _columns(self._binding.parameter_names)
        places = np.argsort(self._binding.unconstrain(columns))
        return {name: places[at] for name, at in columns.items()}

    def _in_stanli(
        self, binding: Binding, given: Mapping[str, Any], seed: int
    ) -> tuple[Names, Floats, str]:
        point = np.empty(binding.size)
        for name, coordinates in self._coordinates.items() if binding.size else ():
            point[coordinates] = given[name]
        try:
            names, row = binding.variables_at(point, seed)
        except EngineFailed as failure:
            raise DrawRefused(binding.reason or str(failure)) from None
        return names, row, binding.reason if np.isnan(row).any() else ""

    def _in_cmdstan(self, given: Mapping[str, Any], seed: int) -> tuple[Names, Floats, str]:
        if not (program := self._model.program).path.exists():
            program.make()
        inits = {name: given[name] for name in self._model.parameters if name in given}
        with TemporaryDirectory() as folder:
            session = Session(program, self._data, Path(folder))
            try:
                output = session.run(ONE_DRAW, Path(folder, "one.csv"), seed, inits or None)
                names, (row,) = output.table().variables()
            except (FitFailed, UserError) as failure:
                raise DrawRefused(str(failure)) from None
            return names, row, complaint_in(output.console())

    def __call__(self, given: Mapping[str, Any], seed: int) -> Values:
        """Give every variable that has elements. If Stan refuses, `DrawRefused` has its reason."""
        if self.refusal:
            raise DrawRefused(self.refusal)
        if self._binding:
            names, row, complaint = self._in_stanli(self._binding, given, seed)
        else:
            names, row, complaint = self._in_cmdstan(given, seed)
        if complaint:
            raise DrawRefused(complaint)
        self._outputs = self._outputs or _columns(names)
        return {name: row[columns] for name, columns in self._outputs.items()}
