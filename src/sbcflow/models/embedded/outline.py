"""An embedded model's variables: their names, their shapes and the labels of their elements."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.coordinates import Axis, Coordinates
from sbcflow.core.errors import UserError
from sbcflow.core.variables import Names, flatten

type Shapes = dict[str, tuple[int, ...]]
type Observed = dict[str, NDArray[Any]]


def usable_name(name: str) -> str:
    """Replace the characters that mark an element in a quantity's name, or a group in `fit.nc`."""
    return re.sub(r"[.\[\]/]", "_", name)


def refuse_discrete(file: object, name: str) -> NoReturn:
    raise UserError(
        f"{file}: the parameter '{name}' is discrete, and every method here needs a gradient. Sum "
        "it out, as a mixture distribution does. If it is an outcome, give its data."
    )


def split(vector: Any, shapes: Shapes) -> list[Any]:
    """Cut a row or a point into arrays of these shapes. It may be any library's vector."""
    parts, start = [], 0
    for shape in shapes.values():
        parts.append(vector[start : (start := start + math.prod(shape))].reshape(shape))
    return parts


def _axes_of(shape: tuple[int, ...], dims: Any, coords: Mapping[Any, Any]) -> tuple[Axis, ...]:
    """Name a variable's axes, or none if `dims` does not give each of them a name of its own."""
    if len(dims) != len(shape) or len(set(dims) - {None}) < len(shape):
        return ()

    def axis(name: Any, size: int) -> Axis:
        given = list(() if coords.get(name) is None else coords[name])
        are_whole = all(isinstance(label, int | np.integer) for label in given)
        labels: Any = tuple(map(int if are_whole else str, given))
        is_usable = len(labels) == len(set(labels)) == size
        return Axis(usable_name(str(name)), labels if is_usable else tuple(range(1, size + 1)))

    return tuple(map(axis, dims, shape))


@dataclass
class Outline:
    """A model's variables with their shapes, and what it has that forward sampling would miss."""

    parameters: Shapes = field(default_factory=dict)
    deterministics: Shapes = field(default_factory=dict)
    potentials: list[str] = field(default_factory=list)
    """The terms of the density that are no distribution, as in "the Potential 'penalty'"."""
    against_prior: list[str] = field(default_factory=list)
    """What else keeps the prior from being drawn, as in "a flat prior on 'mu'"."""
    flat: list[str] = field(default_factory=list)
    """The parameters that have a flat prior."""
    against_replicate: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    """The observed variables whose data the library knows to be used elsewhere too."""

    @cached_property
    def names(self) -> Names:
        """The names of the parameters' elements."""
        return flatten({name: np.zeros(shape) for name, shape in self.parameters.items()})[0]

    @cached_property
    def all_names(self) -> Names:
        zeros = {name: np.zeros(shape) for name, shape in self.deterministics.items()}
        return self.names + flatten(zeros)[0]


def coordinates_of(
    outline: Outline, observed: Observed, dims: Mapping[str, Any], coords: Mapping[Any, Any]
) -> Coordinates:
    """`dims` has the names of each variable's axes, and `coords` the labels along each axis."""
    shapes = outline.parameters | outline.deterministics | {k: v.shape for k, v in observed.items()}
    named = {usable_name(name): each for name, each in dims.items()}
    found = {name: _axes_of(shapes[name], named[name], coords) for name in shapes if name in named}
    return {name: axes for name, axes in found.items() if axes}
