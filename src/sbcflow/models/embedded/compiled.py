"""What each embedded library provides: a model that is compiled once, and takes many datasets.

A *point* holds the parameters on the unconstrained scale. A *row* holds their elements on their own
scale, in the order of `Outline.parameters`.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from sbcflow.config.settings import Settings
from sbcflow.core.coordinates import Coordinates
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.embedded.outline import Observed, Outline
from sbcflow.models.model import Values

type Starts = Callable[[int], Floats]
"""It gives so many points with a finite density, as the setting `inits` asks."""
type Fit = Callable[["Given", Starts, np.random.Generator], Draws]
"""A library's compiled algorithm. Its draws are points."""

_MOST_KEPT = 8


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


def keep[C: Compiled](kept: dict[Hashable, C], key: Hashable, compiled: C) -> None:
    """Keep a compiled model. Datasets that differ in structure may need many, so the oldest go."""
    kept[key] = compiled
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
