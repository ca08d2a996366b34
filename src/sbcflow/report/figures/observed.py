"""The figures of fits to observed data: predictive checks, Pareto k and the comparison."""

from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
import seaborn
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sbcflow.core.variables import Floats
from sbcflow.observed.predictions import Outcomes, complete
from sbcflow.observed.predictive import EXTREME, Statistics, most_surprising, names_of
from sbcflow.observed.scores import for_arviz
from sbcflow.observed.series import Series, parts_of
from sbcflow.report.figures.arviz import options, titled
from sbcflow.report.figures.sheet import ALERT, MAX_PANELS, Sheet, shortened
from sbcflow.stats.loo import Loo, pareto_k_limit, tail_probability

_CURVES, _MOST_STEPS = 50, 300
_REPLICATES = "#0072B2"


def _limits(values: Floats, observed: Floats) -> tuple[float, float]:
    """The observed values, and all but the tails of the replicates, which may be very long."""
    central = np.nanquantile(np.clip(values, -1e100, 1e100), [0.01, 0.99])
    low, high = np.nanmin([central[0], *observed]), np.nanmax([central[1], *observed])
    margin = 0.04 * (high - low) or 0.5
    return low - margin, high + margin


def _steps(values: Floats, limits: tuple[float, float]) -> Floats:
    """Give the corners of an ECDF, as points × 2. A long one gets fewer and higher steps."""
    counts = np.unique(np.linspace(1, len(values), _MOST_STEPS).round().astype(int))
    width = limits[1] - limits[0]
    low, high = limits[0] - width, limits[1] + width  # the line starts and ends out of sight
    places = np.repeat(np.sort(values)[counts - 1], 2).clip(low, high)
    shares = np.repeat(np.append(0, counts / len(values)), 2)
    return np.column_stack([[low, *places, high], shares])


def _of_the_worst(shown: int, count: int, what: str) -> str:
    if shown == count:
        return ""
    return f" These are the {shown} most extreme of {count:,} {what}, some perhaps by chance."


def replicated_data(
    check: str, name: str, data: dict[str, Any], replicates: Outcomes, statistics: Statistics
) -> Figure | None:
    """Draw the ECDF of each outcome, or of each column of a matrix, over its replicates'."""
    drawn = {outcome: draws[:_CURVES] for outcome, draws in complete(replicates).items()}
    every = [
        series
        for outcome, draws in drawn.items()
        if draws[0].size > 1 and np.isfinite(draws).all()
        for series in parts_of(outcome, draws.shape[1:]) or [Series(outcome)]
    ]
    if not every:
        return None
    surprise = dict(zip(statistics.names, statistics.surprise(), strict=True))
    scores = np.array([max(surprise[label] for label in names_of(series)) for series in every])
    shown = [every[place] for place in most_surprising(scores, MAX_PANELS)]
    count = len(drawn[shown[0].outcome])
    note = f"Black: the observed data. Blue: {count} datasets replicated from the {check}."
    note += _of_the_worst(len(shown), len(every), "series")
    title = f"{check.capitalize()} predictive check: {name}"
    size: dict[str, Any] = {"height": 2.3, "right": 0.01} if len(shown) == 1 else {}
    sheet = Sheet(title, note, len(shown), ("Value", "Share below"), **size)
    for axes, series in zip(sheet.axes, shown, strict=True):
        curves, observed = series.of_draws(drawn[series.outcome]), series.of_data(data)
        limits = _limits(curves, observed)
        lines = LineCollection(
            [_steps(curve, limits) for curve in curves], color=_REPLICATES, alpha=0.25, lw=0.7
        )
        axes.add_collection(lines, autolim=False)
        axes.plot(*_steps(observed, limits).T, color="black", lw=1.5)
        axes.set(xlim=limits, ylim=(-0.03, 1.03), title=shortened(series.label))
    return sheet.figure


def replicated_statistics(check: str, name: str, statistics: Statistics) -> Figure:
    shown = most_surprising(statistics.surprise(), MAX_PANELS)
    note = (
        f"Blue: {len(statistics.replicated):,} datasets replicated from the {check}. Black: the "
        "observed data. p is the share of replicates above it; near 0 or 1, the model misses it."
    ) + _of_the_worst(len(shown), len(statistics.names), "statistics")
    title, labels = f"{check.capitalize()} predictive statistics: {name}", ("Value", "Replicates")
    sheet = Sheet(title, note, len(shown), labels)
    for axes, place in zip(sheet.axes, shown, strict=True):
        label, observed = statistics.names[place], statistics.observed[place]
        values = statistics.replicated[:, place]
        tail = tail_probability(values, observed)
        colour = ALERT if min(tail, 1 - tail) < EXTREME else "black"
        axes.set_title(f"{shortened(label)}\np = {tail:.3f}", color=colour, linespacing=1)
        if np.isfinite(observed) and np.isfinite(tail):
            limits = _limits(values, np.array([observed]))
            seaborn.histplot(x=values, bins=30, binrange=limits, color=_REPLICATES, lw=0, ax=axes)
            axes.set_ylabel("")
            axes.axvline(observed, color="black")
    return sheet.figure


def pareto_k(name: str, result: Loo, draws: int) -> Figure:
    limit = pareto_k_limit(draws)
    within = result._replace(pareto_k=np.clip(np.nan_to_num(result.pareto_k, nan=2), -0.5, 2))
    plot = arviz_plots.plot_khat(for_arviz(within, draws), color=_REPLICATES, **options(2.3))
    note = (
        f"Above {limit:.2g}, the dashed line, an observation sways the fit too much for PSIS-LOO "
        "to be trusted. Values beyond −0.5 and 2 are drawn there."
    )
    figure = titled(plot, f"Pareto k of each observation: {name}", note)
    figure.axes[0].axhline(limit, color=ALERT, ls="--", lw=0.8)
    figure.axes[0].set(xlabel="Observation, counted from 0", ylabel="Pareto k")
    return figure


def loo_comparison(table: pd.DataFrame) -> Figure:
    """The models of one dataset side by side, from their rows of the comparison."""
    labels = [f"{shortened(row.model)}\n{shortened(row.algorithm)}" for row in table.itertuples()]  # type: ignore[arg-type]
    scores = table.rename(columns={"elpd_diff_se": "dse"}).set_axis(labels)
    plot = arviz_plots.plot_compare(scores, **options(0.8 + 0.5 * len(table)))
    note = "Bars: one standard error of the difference. Within 4 of the best, models predict alike."
    figure = titled(plot, f"Models of {shortened(table['data'].iloc[0], 60)}, by PSIS-LOO", note)
    figure.axes[0].set_xlabel("Expected log predictive density, less the best's")
    figure.axes[0].set(ylabel="", title="", ylim=(0.5, len(table) + 0.5))
    return figure
