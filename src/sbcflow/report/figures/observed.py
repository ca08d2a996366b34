"""The figures of fits to observed data: predictive checks, Pareto k and the comparison."""

from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
import seaborn
from matplotlib.figure import Figure

from sbcflow.core.variables import Floats
from sbcflow.observed.predictions import Outcomes, complete
from sbcflow.observed.predictive import EXTREME, Statistics
from sbcflow.observed.scores import for_arviz
from sbcflow.report.figures.arviz import options, titled
from sbcflow.report.figures.sheet import ALERT, MAX_PANELS, Sheet, shortened
from sbcflow.report.tree import free, tree_of
from sbcflow.stats.loo import Loo, pareto_k_limit, tail_probability

_CURVES, _MAX_OUTCOMES = 50, 4
_REPLICATES = "#0072B2"


def _limits(values: Floats, observed: Floats) -> tuple[float, float]:
    """The observed values, and all but the tails of the replicates, which may be very long."""
    central = np.nanquantile(np.clip(values, -1e100, 1e100), [0.01, 0.99])
    low, high = np.nanmin([central[0], *observed]), np.nanmax([central[1], *observed])
    margin = 0.04 * (high - low) or 0.5
    return low - margin, high + margin


def replicated_data(
    check: str, name: str, data: dict[str, Any], replicates: Outcomes
) -> Figure | None:
    replicates = complete(replicates)
    usable = [k for k, v in replicates.items() if v[0].size > 1 and np.isfinite(v[:_CURVES]).all()]
    shown = {k: np.ravel(data[k]).astype(float) for k in usable[:_MAX_OUTCOMES]}
    if not shown:
        return None
    curves = {k: replicates[k][:_CURVES].reshape(1, -1, len(v)) * 1.0 for k, v in shown.items()}
    group, count = f"{check}_predictive", next(iter(curves.values())).shape[1]
    plot = arviz_plots.plot_ppc_dist(
        tree_of({group: curves, "observed_data": shown}),
        group=group,
        kind="ecdf",
        num_samples=count,
        visuals={
            "predictive_dist": {"color": _REPLICATES, "alpha": 0.25, "width": 0.7},
            "observed_dist": {"color": "black", "width": 1.5},
            "title": False,
            "remove_axis": False,
        },
        col_wrap=2,
        **options(2.3 * np.ceil(len(shown) / 2)),
    )
    for outcome, observed in shown.items():
        axes = plot.get_viz("plot", free(outcome))
        axes.set(xlim=_limits(curves[outcome], observed), xlabel=outcome, ylabel="Share below")
    note = f"Black: the observed data. Blue: {count} datasets replicated from the {check}."
    return titled(plot, f"{check.capitalize()} predictive check: {name}", note)


def replicated_statistics(check: str, name: str, statistics: Statistics) -> Figure:
    shown = statistics.names[:MAX_PANELS]
    note = (
        f"Blue: {len(statistics.replicated):,} datasets replicated from the {check}. Black: the "
        "observed data. p is the share of replicates above it; near 0 or 1, the model misses it."
    )
    title, labels = f"{check.capitalize()} predictive statistics: {name}", ("Value", "Replicates")
    sheet = Sheet(title, note, len(shown), labels)
    panels = zip(sheet.axes, shown, statistics.observed, statistics.replicated.T, strict=False)
    for axes, label, observed, values in panels:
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
