"""A titled grid of panels, laid out in inches: a layout engine would double the time."""

import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from sbcflow.report.figures.fonts import families
from sbcflow.report.figures.stock import STOCK

MAX_PANELS = 12
CHANCE = "#D9D9D9"
ALERT = "#B2182B"
WIDTH = 7.5
_DPI = 150
_LINE = 0.165

_STYLE: Any = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "ps.fonttype": 42,  # by this one, Matplotlib 3.11 would embed a font again for the minus sign
    "text.hinting": "no_hinting",  # a text then has one width at every resolution
    "text.parse_math": False,  # a user's name may hold a dollar sign
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE | {"font.family": families()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _wrap(text: str, letters: int) -> list[str]:
    return [line for part in text.splitlines() for line in textwrap.wrap(part, letters)]


class StyledFigure(Figure):
    """Keeps its style whenever it is saved, and shows itself in Jupyter without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


class Sheet:
    def __init__(
        self,
        title: str,
        note: str,
        panels: int,
        labels: tuple[str, str],
        *,
        columns: int = 4,
        height: float = 1.25,
        left: float = 0.7,
        right: float = 0.0,
        legend: int = 0,
    ) -> None:
        """`right` is room beside each panel, and `legend` the entries to leave room for."""
        rows = math.ceil(panels / columns)
        self._columns = columns = math.ceil(panels / rows)
        if columns < 4 and height < 1.7:
            height = 1.7
        titles, notes = _wrap(title, 90), _wrap(note, 128)
        self._below_notes = 0.15 + 0.2 * len(titles) + _LINE * len(notes)
        top = self._below_notes + _LINE * 1.15 * math.ceil(legend / 3)
        above, below, beside = 0.42, 0.2, 0.45
        self._height = top + rows * (above + height + below) + 0.3
        width = min(
            (WIDTH - left - 0.15 + beside) / columns - beside - right,
            6.5 if right or left > 1 else 3.5,
        )

        self.figure = STOCK.take_figure() or StyledFigure(dpi=_DPI)
        self.figure.set_size_inches(WIDTH, self._height)
        for line, text in enumerate(titles):
            self._text(0.15, 0.23 + 0.2 * line, text, size=11.5, weight="bold")
        for line, text in enumerate(notes):
            self._text(0.15, 0.24 + 0.2 * len(titles) + _LINE * line, text, color="#444444")
        middle = left + (columns * (width + beside + right) - beside - right) / 2
        self._text(middle, self._height - 0.1, labels[0], ha="center", size=10)
        centre = (top + above + self._height - 0.5) / 2
        self._text(0.17, centre, labels[1], rotation=90, ha="center", va="center", size=10)

        self.axes: list[Axes] = []
        for row, column in (divmod(panel, columns) for panel in range(panels)):
            x = left + column * (width + beside + right)
            y = self._height - top - (row + 1) * (above + height) - row * below
            box = (x / WIDTH, y / self._height, width / WIDTH, height / self._height)
            self.axes.append(axes := STOCK.add_panel(self.figure, box))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
                axis.set_major_formatter(FuncFormatter(_tick))
                axis.set_label_coords(0, 0)  # spares measuring every tick to place an empty label

    def _text(self, x: float, from_top: float, text: str, **style: Any) -> None:
        place = (x / WIDTH, 1 - from_top / self._height)
        self.figure.text(*place, text, linespacing=1.2, **style)

    def legend(self, handles: list[Any]) -> None:
        corner = (0.1 / WIDTH, 1 - self._below_notes / self._height)
        self.figure.legend(
            handles=handles, loc="upper left", bbox_to_anchor=corner, ncols=3, borderaxespad=0,
            labelspacing=0.3,
        )  # fmt: skip


def _tick(value: float, _: int) -> str:
    return f"{value:.10g}".replace("-", "−")


def log_scale(axes: Axes, which: str, values: Any) -> None:
    """A logarithmic axis with a few plain numbers on it."""
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = np.min(values) / 1.3, np.max(values) * 1.3
    getattr(axes, f"set_{which}lim")(low, high)
    if high / low < 5:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        subs = (1.0, 2.0, 5.0) if high / low < 30 else (1.0, 3.0) if high / low < 200 else (1.0,)
        axis.set_major_locator(LogLocator(subs=subs, numticks=5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick))


def shortened(name: str, letters: int = 26) -> str:
    return name if len(name) <= letters else f"{name[: letters - 9]}…{name[-8:]}"


def short_names(names: Iterable[str], letters: int = 26) -> dict[str, str]:
    """Shorten algorithms' names so that they still differ, even if only in the middle.

    Long names that start alike, as a sweep's do, keep their first word and those that tell them
    apart: `tuned-iter_500-grad_samples_10` becomes `tuned 500, 10`.
    """
    words = {name: re.split(r"(?<![-_])(?<!\de)[-_]", name) for name in names}
    short = {}
    for name, (first, *rest) in words.items():
        alike = [other for other in words.values() if other[0] == first and len(other) > 1]
        shared = set.intersection(*map(set, alike)) if len(alike) > 1 else set()
        telling = f"{first} {', '.join(word for word in rest if word not in shared)}"
        short[name] = shortened(telling if shared and len(name) > letters else name, letters)
    counts = Counter(short.values())
    return {name: label if counts[label] == 1 else name for name, label in short.items()}
