"""Give each algorithm its colour. Planning uses this, so it does not import Matplotlib."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats

# From the palettes for colour-blind readers of Okabe and Ito, and of Paul Tol.
_FIXED = {
    "nuts": "#000000",
    "meanfield": "#E69F00",
    "fullrank": "#0072B2",
    "laplace": "#009E73",
    "pathfinder": "#CC79A7",
    "exact": "#555555",
}
# Twelve colours cannot all be told apart, so the methods that run in Python are dashed as well.
_DASHED = {
    "ehmc": "#AA3377",
    "nested": "#117733",
    "svgd": "#EE7733",
    "renyi": "#997700",
    "flow": "#33BBEE",
    "ensemble": "#CC3311",
    "bridge": "#004488",
}
_FREE = ("#56B4E9", "#332288", "#999933", "#882255", "#D55E00", "#44AA99")
_LUMA = np.array([0.299, 0.587, 0.114])  # how bright red, green and blue look
_MARKERS = "osD^vPX*<>ph"
_DASHES = ("-", "--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: str


def _free_colours() -> Iterator[str]:
    """After the palette's own, each colour is the one that lies furthest from all before it."""
    yield from _FREE
    cube = np.array(list(itertools.product(range(0, 256, 51), repeat=3)))
    candidates = cube[(cube @ _LUMA > 40) & (cube @ _LUMA < 150)]  # neither black nor faint

    def distances(colour: str) -> Floats:
        return (candidates - list(bytes.fromhex(colour[1:]))) ** 2 @ _LUMA

    nearest = np.min([distances(colour) for colour in (*_FIXED.values(), *_FREE)], axis=0)
    while nearest.any():
        yield (colour := "#" + bytes(candidates[nearest.argmax()].tolist()).hex().upper())
        nearest = np.minimum(nearest, distances(colour))


def looks(algorithms: Iterable[str]) -> dict[str, Look]:
    """Built-in algorithms look the same in every study; the others go by the order given."""
    patterns = (dashes for dashes in itertools.cycle(_DASHES) for _ in _FREE)
    free = zip(itertools.cycle(_free_colours()), patterns, strict=False)
    result, built_in = {}, _FIXED | _DASHED
    places = itertools.count(len(_FIXED))
    for name in dict.fromkeys(algorithms):
        if name in built_in:
            colour, dashes = built_in[name], "--" if name in _DASHED else "-"
            place = list(built_in).index(name)
        else:
            (colour, dashes), place = next(free), next(places)
        result[name] = Look(colour, _MARKERS[place % len(_MARKERS)], dashes)
    return result
