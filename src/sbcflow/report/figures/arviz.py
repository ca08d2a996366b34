"""What all figures that ArviZ draws have in common: our width, a title and a note."""

import textwrap
from typing import Any

import matplotlib as mpl
from matplotlib import pyplot
from matplotlib.figure import Figure

from sbcflow.report.figures.sheet import WIDTH

_LINE = 0.175  # inches


def options(height: float, **figure: Any) -> dict[str, Any]:
    """Keyword arguments for any of ArviZ's plots."""
    mpl.use("agg")  # ArviZ draws through pyplot, which would look for a screen
    figure |= {"figsize": (WIDTH, height + 0.7), "layout": "constrained"}
    return {"backend": "matplotlib", "figure_kwargs": figure}


def titled(plot: Any, title: str, note: str) -> Figure:
    figure: Figure = plot.viz["figure"].item()
    pyplot.close(figure)
    height, lines = figure.get_figheight(), textwrap.wrap(note, 125)
    figure.text(0.02, 1 - 0.1 / height, title, size=11.5, weight="bold", va="top")
    figure.text(0.02, 1 - 0.32 / height, "\n".join(lines), color="#444444", va="top")
    engine: Any = figure.get_layout_engine()
    engine.set(rect=(0, 0, 1, 1 - (0.38 + _LINE * len(lines)) / height))
    return figure
