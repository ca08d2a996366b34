"""The figures that compare algorithms on one model and N."""

from collections.abc import Callable
from functools import partial

import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import with_size
from sbcflow.core.limits import MOST_K_HAT
from sbcflow.core.variables import Floats
from sbcflow.report.figures import ranks
from sbcflow.report.figures.cell import fit_count, worst_of
from sbcflow.report.figures.sheet import (
    ALERT,
    CHANCE,
    MAX_PANELS,
    Sheet,
    log_scale,
    short_names,
    shortened,
)
from sbcflow.report.times import UNTIMED, Scale
from sbcflow.stats.coverage import coverage
from sbcflow.stats.ranks import count_ranks
from sbcflow.study.colours import Look

type Cells = dict[str, Calibration]

_BOXES = "The widest box holds half of the fits, and each narrower pair half of the rest."
_K_HAT_RANGE = (-0.5, 2.0)
_K_HAT_EDGES = (-np.inf, 0.5, MOST_K_HAT, 1.0, np.inf)


def _title(what: str, cells: Cells) -> str:
    model, _, size = next(iter(cells.values())).ranked.cell
    return with_size(f"{what}: {model}", size)


def _key(name: str, cells: Cells, look: Look, marker: str = "") -> Line2D:
    label = f"{short_names(cells, 16)[name]}: {fit_count(cells[name]).replace(' usable', '')}"
    return Line2D([], [], color=look.colour, ls=look.dashes, marker=marker, ms=4, label=label)


def overlay(cells: Cells, looks: dict[str, Look]) -> Figure:
    worst: dict[str, float] = {}
    for calibration in cells.values():
        for name, p_value in calibration.tested[["quantity", "p_value"]].to_numpy():
            worst[name] = min(worst.get(name, 1), p_value)
    shown = sorted(worst, key=worst.__getitem__)[:MAX_PANELS]
    study = next(iter(cells.values())).study
    totals = sorted({calibration.fits_ok for calibration in cells.values()} - {0})
    bands = dict.fromkeys(totals[:1], CHANCE)
    if totals and totals[0] <= 0.9 * totals[-1]:
        bands = {totals[0]: "#EBEBEB", totals[-1]: "#C8C8C8"}

    keys = [_key(name, cells, looks[name]) for name in cells]
    patches = [Patch(color=grey, label=f"band for {total:,} fits") for total, grey in bands.items()]
    alpha, possible = study.alpha, study.rank_draws + 1
    note = f"A calibrated curve stays wholly within its band {100 * (1 - alpha):g}% of the time."
    sheet = Sheet(
        _title("ECDF difference by algorithm", cells),
        note + worst_of(len(shown), len(worst)),
        max(len(shown), 1),
        ("Rank of the truth, as a fraction of the draws", "ECDF minus uniform"),
        legend=len(keys) + len(patches),
    )
    sheet.legend([*keys, *patches])
    for axes, quantity in zip(sheet.axes, shown, strict=False):
        axes.set_title(shortened(quantity))
        for total, grey in bands.items():
            ranks.ecdf_band(axes, total, possible, alpha, difference=True, colour=grey)
        for name, calibration in cells.items():
            for column in calibration.tested.index[calibration.tested["quantity"] == quantity]:
                style = {"color": looks[name].colour, "ls": looks[name].dashes, "lw": 1}
                ranks.ecdf_curve(axes, calibration.counts[column], difference=True, **style)
    return sheet.figure


def _spread(axes: Axes, row: int, values: Floats, colour: str) -> None:
    """A letter-value plot (Hofmann, Wickham and Kafadar 2017), which stays legible at any count."""
    if len(values):
        seaborn.boxenplot(
            x=values,
            y=np.full(len(values), row),
            orient="y",
            native_scale=True,
            color=colour,
            saturation=1,
            width=0.7,
            flier_kws={"s": 6, "edgecolor": colour},
            ax=axes,
        )


def _rows(title: str, note: str, label: str, names: list[str]) -> Sheet:
    sheet = Sheet(title, note, 1, (label, ""), height=0.48 * len(names), left=2.0)
    sheet.axes[0].set_yticks(range(len(names)), names, size=9, linespacing=1.1)
    sheet.axes[0].set_ylim(len(names) - 0.5, -0.5)
    return sheet


def time_per_fit(cells: Cells, looks: dict[str, Look]) -> Figure:
    scale = Scale.of_fits([calibration.ranked.fits for calibration in cells.values()])
    rows, short = [], short_names(cells)
    for name, calibration in cells.items():
        fits, ok = calibration.ranked.fits, calibration.ranked.ok
        seconds = scale.seconds(fits, "seconds")
        # A fit that was cut off is counted even if it has no time on the scale.
        cut_off = seconds.fillna(fits["seconds"])[fits["status"] == "timeout"]
        label, shown = f"{short[name]}\n{fit_count(calibration)}", ok
        if seconds[ok].isna().any():  # the few fits that did run in CmdStan would mislead
            label, shown = f"{label}\n{UNTIMED}", np.zeros_like(ok)
        rows.append((name, label, seconds[shown], cut_off))
        chains = fits["longest_chain_seconds"] * (seconds / fits["seconds"])
        if len(chains := chains[shown].dropna()):
            # Stan reports whole milliseconds.
            rows.append((name, f"{short[name]}\nlongest chain", chains.clip(0.001), chains[:0]))
    note = f"Wall-clock time with warm-up and retries, but not compiling. {_BOXES} {scale.note}"
    title = _title("Time per fit", cells)
    label = f"Seconds {scale.label}".strip() + " (logarithmic axis)"
    sheet = _rows(title, note, label, [row[1] for row in rows])
    axes = sheet.axes[0]
    for row, (name, _, seconds, cut_off) in enumerate(rows):
        _spread(axes, row, np.asarray(seconds, np.float64), looks[name].colour)
        if len(cut_off):
            axes.plot(cut_off.max(), row, ">", color=ALERT, ms=7)
            text = f"{len(cut_off):,} cut off  "
            axes.text(cut_off.max(), row, text, color=ALERT, ha="right", va="center")
    if len(everything := np.concatenate([seconds for row in rows for seconds in row[2:]])):
        log_scale(axes, "x", everything)
    return sheet.figure


def k_hat_spread(cells: Cells, looks: dict[str, Look]) -> Figure:
    k_hats = {name: cell.ranked.fits["k_hat"].dropna().to_numpy() for name, cell in cells.items()}
    labels = [f"{short}\n{fit_count(cells[name])}" for name, short in short_names(cells).items()]
    note = (
        f"Above {MOST_K_HAT}, the dashed line, importance weights say that the approximation is "
        f"unreliable. {_BOXES} Values beyond the axis sit on its edge."
    )
    sheet = _rows(_title("k-hat over datasets", cells), note, "Pareto k-hat of each fit", labels)
    axes = sheet.axes[0]
    for row, (name, values) in enumerate(k_hats.items()):
        _spread(axes, row, np.clip(values, *_K_HAT_RANGE), looks[name].colour)
    axes.axvline(MOST_K_HAT, color=ALERT, ls="--", lw=0.8)
    axes.set(xlim=np.add(_K_HAT_RANGE, [-0.05, 0.05]), xticks=[0, 0.5, MOST_K_HAT, 1, 1.5, 2])
    return sheet.figure


def coverage_by_k_hat(cells: Cells, looks: dict[str, Look]) -> Figure:
    note = (
        "For each algorithm's worst parameter, with 95% intervals and the number of fits. If k-hat "
        f"would have warned, coverage is at the grey line below {MOST_K_HAT} and leaves it above."
    )
    labels = ("Pareto k-hat of the fit", "Coverage of 90% intervals (%)")
    title = _title("Coverage against k-hat", cells)
    sheet = Sheet(title, note, len(cells), labels, columns=3, legend=len(cells))
    sheet.legend([_key(name, cells, looks[name], looks[name].marker) for name in cells])
    for axes, (name, calibration) in zip(sheet.axes, cells.items(), strict=True):
        ranked, order = calibration.ranked, calibration.tested.index
        column = next((c for c in order if ranked.is_parameter[c]), order[0])
        groups = np.digitize(ranked.fits["k_hat"].to_numpy(float), _K_HAT_EDGES[1:-1], right=True)
        for group in range(len(_K_HAT_EDGES) - 1):
            counts = count_ranks(ranked.rank[groups == group, column], ranked.max_rank)
            if counts.any():
                nominal, middle, low, high = (100 * x[0] for x in coverage(counts, np.array([0.9])))
                axes.axhline(nominal, color=CHANCE, lw=2, zorder=0)
                axes.plot([group, group], [low, high], color=looks[name].colour)
                axes.plot(group, middle, looks[name].marker, color=looks[name].colour, ms=4)
                axes.text(group, 104, f"{counts.sum():,}", ha="center", size=8, color="#444444")
        quantity = shortened(ranked.quantities[column])
        axes.set_title(f"{short_names(cells)[name]}\n{quantity}", linespacing=1)
        axes.set_xticks(range(4), ["≤ 0.5", "0.5–0.7", "0.7–1", "> 1"])
        axes.set(xlim=(-0.5, 3.5), ylim=(-3, 112), yticks=[0, 50, 90])
    return sheet.figure


def comparison_figures(
    cells: Cells, looks: dict[str, Look]
) -> dict[str, Callable[[], Figure | None]]:
    """By name, a function that draws each figure."""
    figures = {"overlay": (overlay, cells), "time_per_fit": (time_per_fit, cells)}
    weighted = {
        name: calibration
        for name, calibration in cells.items()
        if calibration.ranked.fits["k_hat"].notna().any() and len(calibration.tested)
    }
    if weighted:
        figures["k_hat"] = (k_hat_spread, weighted)
        figures["coverage_by_k_hat"] = (coverage_by_k_hat, weighted)
    return {name: partial(draw, shown, looks) for name, (draw, shown) in figures.items()}
