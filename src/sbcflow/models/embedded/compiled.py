"""What each embedded library provides: a model that is compiled once, and takes many datasets.

A *point* holds the parameters on the unconstrained scale. A *row* holds their elements on their own
scale, in the order of `Outline.parameters`.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from sbcflow.config.settings import Settings
from sbcflow.core.coordinates import Axis, Coordinates
from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats, Names, flatten
from sbcflow.models.draws import Draws
from sbcflow.models.model import Values

type Shapes = dict[str, tuple[int, ...]]
type Observed = dict[str, NDArray[Any]]
type Starts = Callable[[int], Floats]
"""It gives so many points with a finite density, as the setting `inits` asks."""
type Fit = Callable[["Given", Starts, np.random.Generator], Draws]
"""A library's compiled algorithm. Its draws are points."""

MOST_KEPT = 8
"""How many compiled forms of one model are kept, if its datasets need more than one."""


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


def axes_of(shape: tuple[int, ...], dims: Any, coords: Mapping[Any, Any]) -> tuple[Axis, ...]:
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


class Given(NamedTuple):
    """One dataset, in the form that the compiled model takes."""

    inputs: Any
    """All that the model takes from the data, apart from `observed`."""
    observed: Observed
    """The value of each observed variable, by its name in the model."""
    new: Observed
    """For a joined model, a second value of each."""


class Terms(NamedTuple):
    """The parts of the log density at some points."""

    prior: Floats
    potentials: Floats
    log_lik: Floats
    """Points × observations."""


class Compiled(Protocol):
    """Each method compiles what it needs when it is first called."""

    outline: Outline
    size: int
    """The number of a point's coordinates."""

    def gradient(self, given: Given) -> Callable[[Floats], tuple[float, Floats]]:
        """Make the function that gives the log density, with the Jacobian, and its gradient."""

    def densities(self, given: Given, points: Floats) -> Floats: ...
    def terms(self, given: Given, points: Floats) -> Terms: ...

    def constrain(self, given: Given, points: Floats) -> Floats:
        """Give the elements of `Outline.all_names` at each point."""

    def unconstrain(self, given: Given, rows: Floats) -> Floats: ...

    def draw_parameters(self, given: Given, seed: int) -> Floats:
        """Draw a row from the prior. This and `replicate` may raise `DrawRefused`."""

    def replicate(self, given: Given, row: Floats, seed: int) -> Observed: ...

    def algorithm(self, given: Given, method: str, settings: Settings, draws: int) -> Fit:
        """Compile one of the library's own algorithms, unless that has been done."""


class Traced(NamedTuple):
    """The model on one dataset."""

    compiled: Compiled
    given: Given
    coordinates: Coordinates


class Tracer(Protocol):
    """It runs the user's function `model`, and keeps what it has compiled for the next dataset."""

    def takes(self, name: str) -> bool:
        """Whether the function is given the data of this name."""

    def trace(self, data: Values, *, is_joined: bool) -> Traced: ...
