"""Hand the panels of a saved figure on to the next one.

Making a panel with its ticks takes as long as drawing it, and a job draws hundreds of panels. A
figure that sets something new on a panel must have it undone in `_wipe`, or later figures show it.
"""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def _wipe(axes: Axes) -> None:
    """Undo all that our figures do to a panel. `Sheet` itself chooses the ticks again."""
    for artist in (*axes.lines, *axes.patches, *axes.collections, *axes.texts, axes.get_legend()):
        if artist:
            artist.remove()
    axes.set_title("", color=mpl.rcParams["text.color"], linespacing="normal")
    axes.set_axis_on()
    axes.relim()
    if (axes.get_xscale(), axes.get_yscale()) != ("linear", "linear"):
        axes.set(xscale="linear", yscale="linear")
    axes.set_xlim(0, 1, auto=True)
    axes.set_ylim(0, 1, auto=True)
    for tick in axes.yaxis.majorTicks:
        tick.label1.set_fontsize(mpl.rcParams["ytick.labelsize"])
        tick.label1.set_linespacing("normal")
    for tick in (*axes.xaxis.majorTicks, *axes.yaxis.majorTicks):
        tick.label1.set_in_layout(False)  # spares measuring it for a layout that we do not use


class Stock:
    """The last figure that was given back, if any, and its spare panels."""

    def __init__(self) -> None:
        self._figure: Figure | None = None
        self._panels: list[Axes] = []

    def give_back(self, figure: Figure) -> None:
        """Empty a figure that nobody will look at again, and keep it for the next `Sheet`."""
        for artist in (*figure.texts, *figure.legends):
            artist.remove()
        self._panels = [axes for axes in self._panels if axes.figure is figure]
        for axes in reversed(figure.axes):
            _wipe(axes)
            figure.delaxes(axes)
            self._panels.append(axes)
        self._figure = figure

    def take_figure(self) -> Figure | None:
        figure, self._figure = self._figure, None
        return figure

    def add_panel(self, figure: Figure, box: Any) -> Axes:
        """Add a panel to a figure: one that it had before, or else a new one."""
        if not self._panels or self._panels[-1].figure is not figure:
            return figure.add_axes(box)
        axes = self._panels.pop()
        axes.set_position(box)
        return figure.add_axes(axes)


STOCK = Stock()
