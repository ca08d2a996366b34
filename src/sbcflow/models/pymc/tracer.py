"""Build the user's PyMC model on a dataset, and find the compiled model of the same structure."""

import copy
from collections.abc import Callable, Hashable
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor.type import TensorType

from sbcflow.core.errors import UserError
from sbcflow.core.usercode import UserFile
from sbcflow.models.embedded.compiled import Given, Traced, keep
from sbcflow.models.embedded.objects import as_pymc
from sbcflow.models.embedded.outline import coordinates_of, refuse_discrete, usable_name
from sbcflow.models.model import Values
from sbcflow.models.pymc.compiled import CompiledPymc
from sbcflow.models.pymc.graph import Graph, interpreted, value_of


def _refuse_what_cannot_be_fitted(model: Any, file: object) -> None:
    if not isinstance(model, pm.Model):
        raise UserError(
            f"{file}: model(data) must return a PyMC or Bambi model, not {model!r:.60}."
        )
    if not model.free_RVs:
        raise UserError(f"{file}: the model has no parameters.")
    for variable in model.basic_RVs:
        if not isinstance(variable.type, TensorType):
            raise UserError(
                f"{file}: '{variable.name}' is from pymc.dims. Use pm's own, with dims=."
            )
    for value in model.discrete_value_vars:
        refuse_discrete(file, value.name)
    for variable in model.observed_RVs:
        is_scaled = type(variable.owner.op).__name__ == "MinibatchRandomVariable"
        if is_scaled or rvs_in_graph(model.rvs_to_values[variable]):
            raise UserError(f"{file}: '{variable.name}' is a minibatch. Observe all of the data.")


class PymcTracer:
    def __init__(self, load: Callable[[], UserFile]) -> None:
        self._file = load()
        self._compiled: dict[Hashable, CompiledPymc] = {}

    def takes(self, name: str) -> bool:
        return True

    def trace(self, data: Values, *, is_joined: bool) -> Traced:
        file = self._file
        with file.raising(UserError, f"{file.path}: model(data)"):
            model = as_pymc(file.module.model(copy.deepcopy(data)))
        _refuse_what_cannot_be_fitted(model, file.path)
        graph = Graph(model)
        observed = {
            usable_name(each.name): np.array(value_of(model.rvs_to_values[each]))
            for each in model.observed_RVs
        }
        key = (graph.structure(), tuple(value.shape for value in observed.values()), is_joined)
        if (compiled := self._compiled.get(key)) is None:
            # Compiling changes the model, which the user's file may keep and hand out again.
            with interpreted():
                compiled = CompiledPymc(cloudpickle.loads(cloudpickle.dumps(model)), is_joined)
            keep(self._compiled, key, compiled)
        given = Given(list(map(value_of, graph.inputs)), observed, observed if is_joined else {})
        dims, coords = model.named_vars_to_dims, model.coords
        return Traced(compiled, given, coordinates_of(compiled.outline, observed, dims, coords))
