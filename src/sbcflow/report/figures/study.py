"""The figures of a whole study, from its summary."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbcflow.calibration.stored import by_model_and_size
from sbcflow.config.grid import with_size
from sbcflow.report.figures.sheet import Sheet, log_scale, short_names, shortened
from sbcflow.report.times import SCALED, UNTIMED, Scale, untimed
from sbcflow.stats.tolerance import chance_gap
from sbcflow.study.colours import Look

MAX_PANELS = 24
_LETTERS_IN_A_KEY = 28
_ERROR = "Calibration error (percentage points)"
_NOTE = (
    "Calibration error is the widest gap between any quantity's rank ECDF and uniform. Each stem "
    "ends in a grey bar at the gap that chance alone can give with that many fits. Filled: failed. "
    "Hollow: passed, or inconclusive (?). The keys count usable fits."
)


def chance_error(cells: pd.DataFrame, alpha: float) -> "pd.Series[float]":
    """A gap that uniform ranks exceed with a chance under `alpha`."""
    tested, usable = cells["quantities_tested"].clip(1), cells["fits_ok"].clip(1)
    bound = chance_gap(usable.to_numpy(float), alpha / tested.to_numpy(float))
    return pd.Series(np.minimum(bound, 1), index=cells.index)


def _draw(axes: Axes, cells: pd.DataFrame, x: str, looks: dict[str, Look], alpha: float) -> None:
    keys, short = [], short_names(cells["algorithm"], _LETTERS_IN_A_KEY)
    for name, rows in cells.groupby("algorithm", sort=False):
        look, rows = looks[str(name)], rows.sort_values(x)
        error, chance = 100 * rows["calibration_error"], 100 * chance_error(rows, alpha)
        axes.vlines(rows[x], error, chance, color="#BBBBBB", lw=0.6)
        axes.plot(rows[x], chance.where(error.notna()), "_", color="#999999", ms=6, mew=1.2)
        axes.plot(rows[x], error, color=look.colour, ls=look.dashes, lw=1)
        style: dict[str, Any] = {"marker": look.marker, "color": look.colour, "ms": 5, "ls": ""}
        for place, height, verdict in zip(rows[x], error, rows["verdict"], strict=True):
            axes.plot(place, height, mfc=look.colour if verdict == "fail" else "white", **style)
            if verdict == "inconclusive" and np.isfinite([place, height]).all():
                axes.annotate("?", (place, height), (4, 1), textcoords="offset points", size=8.5)
        usable, failed = rows["fits_ok"].sum(), rows["fits_failed"].sum()
        label = f"{short[str(name)]}\n{usable:,} of {usable + failed:,}"
        if rows["partial"].any():
            label += ", partial"
        keys.append(Line2D([], [], label=label, **style))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.legend(
        handles=keys, loc="upper left", bbox_to_anchor=(1, 1.05), fontsize=8, labelspacing=0.3,
        handletextpad=0.2, borderaxespad=0.2, frameon=True, edgecolor="#DDDDDD", borderpad=0.25,
    )  # fmt: skip


def _sheet(title: str, label: str, groups: list[Any], note: str = _NOTE) -> Sheet:
    shown = groups[:MAX_PANELS]
    if len(shown) < len(groups):
        note += f" The first {len(shown)} of {len(groups)} panels."
    height = max(1.9, 0.36 * max(cells["algorithm"].nunique() for _, cells in shown))
    names = (short_names(cells["algorithm"], _LETTERS_IN_A_KEY).values() for _, cells in shown)
    right = max(1.0, 0.2 + 0.055 * max(len(name) for each in names for name in each))
    return Sheet(title, note, len(shown), (label, _ERROR), columns=2, height=height, right=right)


def overview(summary: pd.DataFrame, looks: dict[str, Look], alpha: float) -> Figure:
    models = list(summary["model"].unique())
    groups = list(by_model_and_size(summary).items())
    groups.sort(key=lambda group: (models.index(group[0][0]), group[0][1] or 0))
    scales = [Scale.of_summary(cells) for _, cells in groups[:MAX_PANELS]]
    scaled = [cells for (_, cells), scale in zip(groups, scales, strict=False) if scale.is_cmdstans]
    note = f"{_NOTE} {SCALED}" if scaled else _NOTE
    if any(untimed(cells).any() for cells in scaled):
        note += f" Those {UNTIMED} have no mark."
    label = "Median seconds per fit (logarithmic axis)"
    sheet = _sheet("Calibration error against time", label, groups, note)
    for axes, ((model, size), cells), scale in zip(sheet.axes, groups, scales, strict=False):
        title = with_size(shortened(model), size)
        axes.set_title(f"{title}\ntimes {scale.label}" if scale.label else title, linespacing=1)
        seconds = scale.seconds(cells)
        _draw(axes, cells.assign(seconds=seconds), "seconds", looks, alpha)
        if seconds.notna().any():
            log_scale(axes, "x", seconds.dropna())
    return sheet.figure


def calibration_by_size(summary: pd.DataFrame, looks: dict[str, Look], alpha: float) -> Figure:
    groups = list(summary.fillna({"N": -1}).groupby("model", sort=False))
    label = "N, the size of each dataset"
    sheet = _sheet("Calibration error against N", label, groups)
    for axes, (model, cells) in zip(sheet.axes, groups, strict=False):
        sizes = sorted(cells["N"].unique())
        # Algorithms stand side by side at each N, so that their marks do not hide each other.
        order = pd.factorize(cells["algorithm"])[0]
        place = np.searchsorted(sizes, cells["N"]) + 0.5 * ((order + 0.5) / (order.max() + 1) - 0.5)
        axes.set_title(shortened(str(model)))
        _draw(axes, cells.assign(place=place), "place", looks, alpha)
        step = len(sizes) // 8 + 1
        labels = [str(size) if size >= 0 else "none" for size in sizes[::step]]
        axes.set_xticks(range(0, len(sizes), step), labels)
        axes.set_xlim(-0.5, len(sizes) - 0.5)
    return sheet.figure
