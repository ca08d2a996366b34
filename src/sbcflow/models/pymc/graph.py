"""Tell a PyMC model's structure from its data, so that one compiled model can take many datasets.

A model holds its data as constants in its graph. Those that may be data are its *inputs*. Two
models whose graphs differ in nothing else have the same `Graph.structure`.
"""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

_MOST_AXES = 4  # a list of so few whole numbers may be a shape, which PyTensor must see


def interpreted() -> AbstractContextManager[None]:
    """Within this, PyTensor compiles nothing. That suits a function which is seldom called."""
    return pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")


def value_of(variable: Any) -> Any:
    if isinstance(variable, SharedVariable):
        return variable.get_value()
    if isinstance(variable, Constant):
        return variable.data
    with interpreted():
        return variable.eval()


def _is_input(leaf: Any) -> bool:
    if not isinstance(leaf, Constant | SharedVariable) or not isinstance(leaf.type, TensorType):
        return False
    value = np.asarray(value_of(leaf))
    if value.dtype.kind != "f":
        return value.size > _MOST_AXES
    if value.size != 1 or isinstance(leaf, SharedVariable):
        return True
    # A number that was typed stays a constant, as some distributions need. One that was computed
    # has many digits.
    return value.dtype == float and float(f"{value.item():.8g}") != value.item()


def _as_token(leaf: Any) -> Hashable:
    """Describe a leaf that is no input by its value. A generator has none that matters."""
    if isinstance(leaf, SharedVariable) and isinstance(leaf.type, TensorType):
        return leaf.type, leaf.get_value().shape, leaf.get_value().tobytes()
    if isinstance(leaf, Constant):
        return leaf.signature()
    return leaf.type, leaf.name


class Graph:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._outputs = [*model.basic_RVs, *model.potentials, *model.deterministics]
        self._nodes = list(toposort(self._outputs))
        leaves = (each for node in self._nodes for each in node.inputs if not each.owner)
        self.inputs = list(filter(_is_input, dict.fromkeys(leaves)))

    def _beyond_the_graph(self) -> Iterator[Any]:
        """Yield the transforms and the initial values, which may hold numbers of their own."""
        model = self._model
        for variable in model.free_RVs:
            if transform := model.rvs_to_transforms[variable]:
                yield transform.backward(model.rvs_to_values[variable], *variable.owner.inputs)
            start = model.rvs_to_initial_values[variable]
            if start is not None and not isinstance(start, str):
                yield pt.as_tensor_variable(start)

    def structure(self) -> Hashable:
        model, outputs = self._model, [*self._outputs, *self._beyond_the_graph()]
        tokens: dict[Variable, Hashable] = {
            leaf: ("input", place, leaf.type, np.shape(value_of(leaf)))
            for place, leaf in enumerate(self.inputs)
        }

        def token(variable: Variable) -> Hashable:
            return tokens[variable] if variable in tokens else _as_token(variable)

        steps = []
        for place, node in enumerate(toposort(outputs)):
            steps.append((node.op, *map(token, node.inputs)))
            tokens |= {each: (place, index) for index, each in enumerate(node.outputs)}
        roles = (model.free_RVs, model.observed_RVs, model.potentials, model.deterministics)
        names = tuple(tuple(each.name for each in role) for role in roles)
        return names, tuple(map(token, outputs)), tuple(steps)

    def uses_elsewhere(self, observed: Any) -> bool:
        """Whether the model takes more than a shape from the `pm.Data` that a variable observes."""
        value = self._model.rvs_to_values[observed]
        containers = {each for each in ancestors([value]) if each in self._model.data_vars}
        shapes = [node.outputs[0] for node in self._nodes if isinstance(node.op, Shape | Shape_i)]
        return not containers.isdisjoint(ancestors(self._outputs, blockers=shapes))

    def make_settable(self) -> tuple[list[SharedVariable], list[SharedVariable]]:
        """Give each input and each observed value a shared variable, in the model itself."""
        model = self._model
        replacements = {
            leaf: pytensor.shared(np.array(leaf.data), shape=leaf.type.shape)
            for leaf in self.inputs
            if isinstance(leaf, Constant)
        }
        for node in self._nodes:
            node.inputs = [replacements.get(each, each) for each in node.inputs]
        observed = []
        for variable in model.observed_RVs:
            value = np.array(value_of(before := model.rvs_to_values[variable]))
            observed.append(shared := pytensor.shared(value, shape=value.shape))
            model.values_to_rvs.pop(before, None)
            model.rvs_to_values[variable], model.values_to_rvs[shared] = shared, variable
        return [replacements.get(leaf, leaf) for leaf in self.inputs], observed
