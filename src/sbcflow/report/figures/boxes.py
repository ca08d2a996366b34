"""A letter-value plot (Hofmann, Wickham and Kafadar 2017), which stays legible at any count.

This follows seaborn's `boxenplot`. Importing seaborn takes as long as drawing several figures.
"""

import colorsys

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from sbcflow.core.variables import Floats

NOTE = "The widest box holds half of the fits, and each narrower pair half of the rest."
_HALF_HEIGHT = 0.35
_PALE = 0.95


def draw_boxes(axes: Axes, row: int, values: Floats, colour: str) -> None:
    """Draw the values along one row: a line at their median, boxes, and a ring for each beyond."""
    if not len(values):
        return
    # Tukey's rule for the number of levels leaves 4 to 8 values beyond the boxes at each end.
    levels = max(int(np.log2(len(values))) - 3, 1)
    tails = 0.5 ** np.arange(2, levels + 2)
    edges = np.quantile(values, [*tails[::-1], *(1 - tails)])
    depths = np.abs(np.arange(1 - levels, levels))
    corners = [
        [(left, row - half), (right, row - half), (right, row + half), (left, row + half)]
        for left, right, half in zip(edges, edges[1:], _HALF_HEIGHT / 2**depths, strict=False)
    ]
    strengths = 0.5 ** (depths[:, None] / 3)
    fills = strengths * to_rgb(colour) + (1 - strengths) * _PALE
    grey = (0.6 * colorsys.rgb_to_hls(*to_rgb(colour))[1],) * 3
    axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors=[grey], lw=0.6))
    ends = [row - _HALF_HEIGHT, row + _HALF_HEIGHT]
    axes.plot([np.median(values)] * 2, ends, color=grey, lw=0.75, solid_capstyle="butt")
    beyond = values[(values < edges[0]) | (values > edges[-1])]
    axes.scatter(beyond, np.full(len(beyond), row), s=6, facecolor="none", edgecolor=colour)
