"""The figures that set fits beside their reference: marginal densities and a forest plot."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import ndimage

from sbcflow.core.variables import Floats
from sbcflow.observed.margins import margins_of, worst_quantities
from sbcflow.observed.reference import Reference
from sbcflow.observed.seeds import SeededFit
from sbcflow.observed.summary import Summary
from sbcflow.report.figures.sheet import ALERT, CHANCE, MAX_PANELS, Sheet, short_names, shortened
from sbcflow.study.colours import Look

_BINS = 256
_REFERENCE = "#666666"
# A fit that ran away, or collapsed, would otherwise leave the others no room to be seen.
_REACH_OF_MARGINALS, _REACH_OF_FOREST, _MOST_HEIGHT = 2, 5, 3.5
_INCHES_FOR_A_LINE, _MOST_INCHES = 0.055, 14


def _of_the_reference(label: str, *, is_trusted: bool) -> str:
    if is_trusted:
        return f"The reference is {label}."
    return f"The reference, {label}, did not pass its checks, so it may be wrong too."


def _limits(
    lows: Any, highs: Any, anchor: tuple[float, float], widths: float
) -> tuple[float, float]:
    """Cover some intervals, but stay within so many widths of the one that is the anchor."""
    low, high = min(np.min(lows), anchor[0]), max(np.max(highs), anchor[1])
    if reach := widths * (anchor[1] - anchor[0]):
        low, high = max(low, anchor[0] - reach), min(high, anchor[1] + reach)
    # An axis needs some width, even for a constant.
    padding = 0 if high - low > 1e-9 * abs(high) else abs(high) / 100 or 0.5
    return low - padding, high + padding


def _density(draws: Floats, edges: Floats) -> Floats:
    """Estimate a density in each bin, with a Gaussian kernel of Silverman's (1986) width."""
    step, (low, high) = edges[1] - edges[0], np.quantile(draws, [0.25, 0.75])
    scale = min(draws.std(), (high - low) / 1.34 or np.inf)
    width = np.clip(0.9 * scale * len(draws) ** -0.2 / step, 0.5, _BINS)
    heights = np.histogram(draws, edges)[0] / len(draws) / step
    return np.asarray(ndimage.gaussian_filter1d(heights, width))


def _draw_marginal(axes: Axes, reference: Floats, seeds: list[Floats], colour: str) -> None:
    lows, highs = np.transpose([np.quantile(draws, [0.005, 0.995]) for draws in seeds])
    low, high = np.quantile(reference, [0.002, 0.998])
    edges = np.linspace(*_limits(lows, highs, (low, high), _REACH_OF_MARGINALS), _BINS + 1)
    middles, beneath = (edges[1:] + edges[:-1]) / 2, _density(reference, edges)
    axes.fill_between(middles, beneath, color=CHANCE, lw=0)
    curves = [_density(draws, edges) for draws in seeds]
    for curve in curves:
        axes.plot(middles, curve, color=colour, lw=1, alpha=0.85)
    top = min(np.max([beneath, *curves]), _MOST_HEIGHT * beneath.max())
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1.05 * top), yticks=[])
    if beyond := sum(not edges[0] <= np.median(draws) <= edges[-1] for draws in seeds):
        axes.text(
            0.98,
            0.9,
            f"{beyond} off the axis",
            color=ALERT,
            ha="right",
            size=8,
            transform=axes.transAxes,
        )


def marginals(
    name: str, seeded: list[SeededFit], reference: Reference, colour: str
) -> Figure | None:
    """Draw one algorithm's marginal densities, with a line for each seed, over the reference's."""
    if reference.rows is None or not (usable := [each for each in seeded if each.distance]):
        return None
    margins = pd.concat(tables := [each.margins() for each in usable])
    theirs = margins_of(reference.names, reference.rows, margins["quantity"])
    margins = margins[margins["quantity"].isin(theirs["quantity"])]
    shown, chosen = worst_quantities(margins, theirs, MAX_PANELS)
    if not shown:
        return None
    notes = [_of_the_reference(reference.label, is_trusted=not reference.trouble), chosen]
    distances = margins.groupby("quantity")["wasserstein"].max().dropna()
    if len(distances):
        notes.append("Each distance is the largest of any seed, in the reference's sds.")
    title = f"Marginal posteriors: {name}"
    sheet = Sheet(
        title, " ".join(filter(None, notes)), len(shown), ("Value", "Density"), left=0.45, legend=2
    )
    for axes, quantity in zip(sheet.axes, shown, strict=True):
        seeds = [
            each.fit.draws.rows[:, each.fit.draws.names.index(quantity)]
            for each, table in zip(usable, tables, strict=True)
            if table["quantity"].eq(quantity).any()
        ]
        _draw_marginal(axes, reference.rows[:, reference.names.index(quantity)], seeds, colour)
        distance = f"\ndistance {distances[quantity]:.2g}" if quantity in distances else ""
        axes.set_title(shortened(quantity, 22) + distance, linespacing=1)
    fits = (
        "the fit"
        if len(seeded) == 1
        else f"a fit for each seed, {len(usable)} of {len(seeded)} usable"
    )
    sheet.legend([Patch(color=CHANCE, label="the reference"), Line2D([], [], c=colour, label=fits)])
    return sheet.figure


def _draw_intervals(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw one quantity's panel of a forest plot, from the rows of all its fits."""
    anchor = rows[["q5", "q95"]].median()
    if len(reference := rows[rows["is_reference"]]):
        anchor = reference[["q5", "q95"]].iloc[0]
        axes.axvspan(anchor["q5"], anchor["q95"], color=CHANCE, alpha=0.6, lw=0)
        axes.axvline(reference["median"].iloc[0], color=_REFERENCE, lw=0.5)
    low, high = _limits(rows["q5"], rows["q95"], (anchor["q5"], anchor["q95"]), _REACH_OF_FOREST)
    colours = list(rows["colour"])
    axes.hlines(rows["height"], rows["q5"], rows["q95"], colours, lw=0.8)
    axes.hlines(rows["height"], rows["q25"], rows["q75"], colours, lw=2.2)
    medians = rows["median"]
    for marker, which in {
        "o": medians.between(low, high),
        "<": medians < low,
        ">": medians > high,
    }.items():
        if len(drawn := rows[which]):
            place = (drawn["median"].clip(low, high), drawn["height"])
            style: dict[str, Any] = {"c": "white", "edgecolors": list(drawn["colour"]), "lw": 0.7}
            axes.scatter(*place, s=7 if marker == "o" else 16, marker=marker, zorder=3, **style)
    axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))


def forest(
    model: str, fits: list[Summary], reference: Summary | None, looks: dict[str, Look]
) -> Figure | None:
    """Draw the intervals of each algorithm's seeds under the reference's, by quantity."""
    margins = {fit.row["algorithm"]: fit.margins_table for fit in fits}
    seeds = {fit.row["algorithm"]: len(fit.seeds) for fit in fits}
    theirs = (reference or Summary({})).margins_table
    blocks, middles, top = [], [], 3.0 if len(theirs) else 0.0
    for name, table in margins.items():
        lines = max(seeds[name], 2)  # a single line needs room for its label
        heights = top + (lines - seeds[name]) / 2 + table["seed"] - 1
        if len(table):
            blocks.append(
                table.assign(height=heights, colour=looks[name].colour, is_reference=False)
            )
        middles.append(top + (lines - 1) / 2)
        top += lines + 1.5
    if not blocks:
        return None
    shown, chosen = worst_quantities(pd.concat(blocks), theirs, MAX_PANELS)
    labels = [
        label + ("" if len(margins[name]) else " (no draws)")
        for name, label in short_names(margins, 20).items()
    ]
    notes = ["Each line is one seed's 90% and 50% intervals, with its median."]
    if reference and len(theirs):
        blocks.append(theirs.assign(height=0.0, colour=_REFERENCE, is_reference=True))
        labels, middles = ["reference", *labels], [0.0, *middles]
        notes.append(
            _of_the_reference(reference.row["reference"], is_trusted=reference.row["usable"])
        )
        notes.append("The grey band is its 90% interval.")
    notes += ["A triangle marks a median beyond the axis.", chosen]
    height, rows = min(_INCHES_FOR_A_LINE * top, _MOST_INCHES), pd.concat(blocks)
    left = 0.35 + 0.068 * max(map(len, labels))
    sheet = Sheet(
        f"All fits to the observed data: {model}",
        " ".join(notes),
        len(shown),
        ("Value", ""),
        columns=3,
        height=height,
        left=left,
    )
    for axes, quantity in zip(sheet.axes, shown, strict=True):
        _draw_intervals(axes, rows[rows["quantity"] == quantity])
        is_leftmost = axes.get_position().x0 == sheet.axes[0].get_position().x0
        axes.set_yticks(middles, labels if is_leftmost else [""] * len(labels))
        axes.set(title=shortened(quantity, 22), ylim=(top - 1, -1.5))
    return sheet.figure
