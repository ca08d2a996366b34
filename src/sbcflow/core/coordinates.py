"""The names that a model gives to its variables' axes, and to the places along them.

Within sbcflow an element always goes by its numbers, as `theta[1]`. Only what a user reads has
labels in their place, as `theta[Choate]`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sbcflow.core.variables import Names


class Axis(NamedTuple):
    name: str
    labels: tuple[str, ...] | tuple[int, ...]


type Coordinates = Mapping[str, tuple[Axis, ...]]
"""The axes of each variable that has any with a name."""


def labelled(names: Names, coordinates: Coordinates) -> Names:
    """Put labels in place of the numbers in these elements' names, wherever there are any."""

    def label(name: str) -> str:
        variable, _, index = name.removesuffix("]").partition("[")
        axes, places = coordinates.get(variable, ()), index.split(",")
        if len(axes) != len(places) or not all(map(str.isdecimal, places)):
            return name
        pairs = [(axis.labels, int(place)) for axis, place in zip(axes, places, strict=True)]
        if any(place > len(labels) for labels, place in pairs):
            return name
        return f"{variable}[{','.join(str(labels[place - 1]) for labels, place in pairs)}]"

    return tuple(map(label, names)) if coordinates else names
