"""The parts of an outcome that are checked and drawn apart, such as the columns of a matrix."""

from typing import Any, NamedTuple

import numpy as np

from sbcflow.core.variables import Floats


class Series(NamedTuple):
    outcome: str
    places: tuple[int | slice, ...] = ()
    """The index of the elements. With none, the series is the whole outcome."""

    @property
    def label(self) -> str:
        """Its name as Stan would write it, such as `y[:,2]`."""
        if all(isinstance(place, slice) for place in self.places):
            return self.outcome
        places = (":" if isinstance(place, slice) else str(place + 1) for place in self.places)
        return f"{self.outcome}[{','.join(places)}]"

    def of_data(self, data: dict[str, Any]) -> Floats:
        return np.ravel(np.asarray(data[self.outcome])[self.places]).astype(float)

    def of_draws(self, draws: Floats) -> Floats:
        """Give the elements, as draws × elements, of an outcome with a leading draws axis."""
        return draws[:, *self.places].reshape(len(draws), -1).astype(float)


def series_along(outcome: str, shape: tuple[int, ...], axis: int) -> list[Series]:
    """Split an outcome into the series that run along one axis. A matrix's columns run along 0."""
    others = np.ndindex(*shape[:axis], *shape[axis + 1 :])
    return [Series(outcome, (*place[:axis], slice(None), *place[axis:])) for place in others]


def parts_of(outcome: str, shape: tuple[int, ...]) -> list[Series]:
    """List the columns of a matrix, which often measure different things. A vector has no parts.

    In `array[K] vector[N] y` those things are the rows, so a wide matrix's rows are listed too.
    """
    if sum(length > 1 for length in shape) < 2:
        return []
    axes = [0, len(shape) - 1] if shape[-1] > shape[0] else [0]
    return [series for axis in axes for series in series_along(outcome, shape, axis)]
