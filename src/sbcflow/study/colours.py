"""Give each algorithm its colour. Planning uses this, so it does not import Matplotlib."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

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
}
_FREE = ("#56B4E9", "#332288", "#999933", "#44AA99", "#D55E00", "#882255")
_MARKERS = "osD^vPX*<>ph"
_DASHES = ("-", "--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: str


def looks(algorithms: Iterable[str]) -> dict[str, Look]:
    """Built-in algorithms look the same in every study; the others go by the order given."""
    free = ((colour, dashes) for dashes in itertools.cycle(_DASHES) for colour in _FREE)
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
