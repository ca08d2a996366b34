"""A colour for each algorithm. Planning uses this, so it does not import Matplotlib."""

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
_FREE = ("#56B4E9", "#332288", "#999933", "#44AA99", "#D55E00", "#882255")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: str


def looks(algorithms: Iterable[str]) -> dict[str, Look]:
    """Built-in algorithms look the same in every study; the others go by the order given."""
    free = ((colour, dashes) for dashes in itertools.cycle(_DASHES) for colour in _FREE)
    result = {}
    places = itertools.count(len(_FIXED))
    for name in dict.fromkeys(algorithms):
        colour, dashes = (_FIXED[name], "-") if name in _FIXED else next(free)
        place = list(_FIXED).index(name) if name in _FIXED else next(places)
        result[name] = Look(colour, _MARKERS[place % len(_MARKERS)], dashes)
    return result
