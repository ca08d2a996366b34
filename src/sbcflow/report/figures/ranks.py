"""Draw one quantity's ranks on one panel. `counts` says how often each rank occurs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from sbcflow.calibration.reading import covers
from sbcflow.core.variables import Floats
from sbcflow.report.figures.sheet import ALERT, CHANCE
from sbcflow.stats import uniformity
from sbcflow.stats.coverage import coverage
from sbcflow.stats.shape import rank_bins
from sbcflow.stats.uniformity import Counts


def chance_limits(total: int, chance: Floats, level: float) -> tuple[Floats, Floats]:
    """Limits that a binomial count breaks with a chance of at most `level`."""

    def lower(chance: Floats) -> Floats:
        return np.maximum(np.ceil(np.nan_to_num(special.bdtrik(level / 2, total, chance))), 0)

    return lower(chance), total - lower(1 - chance)


def histogram(axes: Axes, counts: Counts, alpha: float, colour: str) -> None:
    """Bars show counts over what is expected, so that a wider bin makes no false spike."""
    total, possible = int(counts.sum()), len(counts)
    edges = rank_bins(possible, 20 if total >= 400 else 10 if total >= 50 else 5)
    share = np.diff(edges) / possible
    low, high = np.divide(chance_limits(total, share, alpha / len(share)), total * share)
    heights = np.add.reduceat(counts, edges[:-1]) / (total * share)
    axes.stairs(high, edges, baseline=low, fill=True, color=CHANCE)
    axes.stairs(heights, edges, fill=True, color=colour, alpha=0.45, linewidth=0)
    axes.stairs(heights, edges, color=colour, linewidth=1)
    axes.set(xlim=(0, possible), ylim=(0, 1.05 * max(heights.max(), high.max())))
    axes.set_xticks([0.5, possible / 2, possible - 0.5], ["0", "", str(possible - 1)])


def _curve(below: Counts, total: int, *, difference: bool) -> tuple[Floats, Floats]:
    uniform = np.linspace(0, 1, len(below) + 2)
    shares = np.concatenate([[0], below / total, [1]])
    return uniform, shares - uniform if difference else shares


def ecdf_band(
    axes: Axes, total: int, possible: int, alpha: float, *, difference: bool, colour: str = CHANCE
) -> None:
    lower, upper = uniformity.band(alpha, total, possible)
    x, low = _curve(lower, total, difference=difference)
    axes.fill_between(x, low, _curve(upper, total, difference=difference)[1], color=colour, lw=0)
    axes.set_xlim(0, 1)
    axes.set_xticks([0, 0.5, 1])


def ecdf_curve(axes: Axes, counts: Counts, *, difference: bool, **style: Any) -> None:
    axes.plot(*_curve(np.cumsum(counts)[:-1], int(counts.sum()), difference=difference), **style)


def ecdf(axes: Axes, counts: Counts, alpha: float, colour: str, difference: bool = False) -> None:
    ecdf_band(axes, int(counts.sum()), len(counts), alpha, difference=difference)
    ecdf_curve(axes, counts, difference=difference, color=colour)
    # Near either end, the band is too thin for the eye to see the curve leave it.
    below = np.cumsum(counts)[:-1]
    lower, upper = uniformity.band(alpha, int(counts.sum()), len(counts))
    outside = 1 + np.flatnonzero((below < lower) | (below > upper))
    x, y = _curve(below, int(counts.sum()), difference=difference)
    axes.plot(x[outside], y[outside], "o", ms=2, mew=0, color=ALERT)
    if not difference:
        axes.set(ylim=(-0.02, 1.02), yticks=[0, 0.5, 1])


def ecdf_difference(axes: Axes, counts: Counts, alpha: float, colour: str) -> None:
    ecdf(axes, counts, alpha, colour, difference=True)


def coverage_curve(axes: Axes, counts: Counts, alpha: float, colour: str) -> None:
    total, possible = int(counts.sum()), len(counts)
    nominal, estimate, *_ = coverage(counts, np.arange(possible, 0, -2)[::-1] / possible)
    low, high = (100 * limit / total for limit in chance_limits(total, nominal[:-1], alpha))
    axes.fill_between(100 * nominal, [*low, 100], [*high, 100], color=CHANCE, lw=0)
    axes.plot(100 * nominal, 100 * estimate, color=colour)
    axes.set(xlim=(0, 100), ylim=(-2, 102), xticks=[0, 50, 100], yticks=[0, 50, 100])
    is_above = estimate.mean() > nominal.mean() + 0.05
    place: dict[str, Any] = (
        {"x": 1, "y": 0.03, "ha": "right"} if is_above else {"x": 0.04, "y": 0.98, "va": "top"}
    )
    text = covers(counts).replace(" cover ", " cover\n")
    axes.text(s=text, size=8, linespacing=1.1, transform=axes.transAxes, **place)
