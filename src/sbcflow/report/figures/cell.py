"""The figures of one cell, with a panel for each of its worst quantities."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbcflow.calibration.ranked import JOINT
from sbcflow.calibration.verdict import Calibration
from sbcflow.core.limits import MOST_K_HAT
from sbcflow.core.variables import Floats
from sbcflow.report.figures import ranks
from sbcflow.report.figures.halves import ecdf_by_half
from sbcflow.report.figures.probabilities import probabilities
from sbcflow.report.figures.sheet import ALERT, CHANCE, MAX_PANELS, Sheet, log_scale, shortened
from sbcflow.stats.distance import runaway_fits

_MAX_POINTS = 1000
_RANK = "Rank of the truth, as a fraction of the draws"
_BAND = (
    "Grey: the band that a calibrated curve stays wholly within, {confidence} of the time. "
    "Red dots lie outside it."
)

RANK_FIGURES = {
    "rank_histogram": (
        ranks.histogram,
        "Rank histogram",
        ("Rank of the truth among the draws", "Count ÷ count expected"),
        "Grey: the band that calibrated bars all stay within, at least {confidence} of the time.",
    ),
    "ecdf": (ranks.ecdf, "ECDF of the ranks", (_RANK, "Share of fits ranked lower"), _BAND),
    "ecdf_difference": (
        ranks.ecdf_difference,
        "ECDF difference",
        (_RANK, "ECDF minus uniform"),
        _BAND,
    ),
    "coverage": (
        ranks.coverage_curve,
        "Coverage",
        ("Width of the central interval (%)", "Intervals that hold the truth (%)"),
        "Grey: where a calibrated coverage lies {confidence} of the time, at each width alone.",
    ),
}


def fit_count(calibration: Calibration) -> str:
    ranked = calibration.ranked
    state = ", stopped early" if ranked.stopped_by else ", partial" if ranked.is_partial else ""
    return f"{calibration.fits_ok:,} of {len(ranked.fits):,} fits usable{state}"


def worst_of(shown: int, total: int) -> str:
    return f" The worst {shown} of {total:,} quantities." if shown < total else ""


def _panels(
    calibration: Calibration, title: str, note: str, labels: tuple[str, str], *, joint: bool = True
) -> tuple[Figure, list[tuple[Axes, int]]]:
    tested = calibration.tested
    tested = tested if joint else tested[~tested["quantity"].isin(JOINT)]
    shown = tested.head(MAX_PANELS)
    note = note.replace("\n", worst_of(len(shown), len(tested)) + "\n", 1)
    sheet = Sheet(f"{title}: {calibration.ranked.cell}", note, max(len(shown), 1), labels)
    if shown.empty:
        sheet.axes[0].set_axis_off()
        sheet.axes[0].text(0.5, 0.5, "Nothing could be ranked.", ha="center")
    for axes, row in zip(sheet.axes, shown.itertuples(), strict=False):
        name = shortened(str(row.quantity))
        if row.unranked:
            name += f"\nNaN in {row.unranked!s} fits"
        if row.shape != "ok":
            name += ("; " if row.unranked else "\n") + str(row.shape)
        axes.set_title(name, color="black" if row.shape == "ok" else ALERT, linespacing=1)
    return sheet.figure, list(zip(sheet.axes, shown.index, strict=False))


def rank_figure(kind: str, calibration: Calibration, colour: str, count: str) -> Figure:
    draw, title, labels, band = RANK_FIGURES[kind]
    alpha = calibration.study.alpha
    note = f"{count}\n{band.format(confidence=f'{100 * (1 - alpha):g}%')}"
    figure, panels = _panels(calibration, title, note, labels)
    for axes, column in panels:
        draw(axes, calibration.counts[column], alpha, colour)
    return figure


def _points(axes: Axes, x: Floats, y: Floats, colour: str) -> tuple[Floats, Floats]:
    finite = np.flatnonzero((np.abs(x) < 1e100) & (np.abs(y) < 1e100))[:_MAX_POINTS]
    size, alpha = (1.6, 0.4) if len(finite) > 100 else (2.5, 0.8)
    axes.plot(x[finite], y[finite], "o", ms=size, mew=0, alpha=alpha, color=colour)
    return x[finite], y[finite]


def _first(calibration: Calibration) -> str:
    if calibration.fits_ok <= _MAX_POINTS:
        return ""
    return f" The first {_MAX_POINTS:,} fits are shown."


def _mark_on_the_edge(axes: Axes, truth: Floats, mean: Floats) -> None:
    """Draw each mean that lies beyond the axes as a triangle on their edge, pointing its way."""
    low, high = axes.get_ylim()
    for beyond, edge, marker in ((mean > high, high, "^"), (mean < low, low, "v")):
        if beyond.any():
            edges = np.full(beyond.sum(), edge)
            axes.plot(truth[beyond], edges, marker, ms=4, color=ALERT, clip_on=False, scaley=False)


def estimates(calibration: Calibration, colour: str, count: str) -> Figure:
    note = (
        f"{count}\nInformative data put the points near the diagonal. A red triangle on the edge "
        f"is a fit that lies far beyond it.{_first(calibration)}"
    )
    labels, ranked = ("True value", "Posterior mean"), calibration.ranked
    figure, panels = _panels(calibration, "Estimate against truth", note, labels, joint=False)
    for axes, column in panels:
        truth, mean = ranked.truth[:, column], ranked.mean[:, column]
        far = runaway_fits(truth, mean, np.zeros(len(mean)))  # here only the means are drawn
        x, y = _points(axes, truth[~far], mean[~far], colour)
        if len(x):
            every = np.concatenate([x, truth[far]])
            ends = [every.min(), every.max()]
            axes.plot(ends, ends, color="#555555", lw=0.6)
            if min(every.min(), y.min()) > 0 and max(x.max(), y.max()) > 15 * np.median(x):
                log_scale(axes, "x", every)
                log_scale(axes, "y", [*every, *y])
            _mark_on_the_edge(axes, truth[far], mean[far])
    return figure


def contraction(calibration: Calibration, colour: str, count: str) -> Figure:
    note = (
        f"{count}\nGrey: about 95% of z-scores, if calibrated. Contraction near 0 means that the "
        f"data taught nothing. Points beyond the axes sit on their edge.{_first(calibration)}"
    )
    labels = ("Contraction: 1 − posterior variance ÷ prior variance", "z-score of the mean")
    figure, panels = _panels(calibration, "z-score against contraction", note, labels, joint=False)
    for axes, column in panels:
        ranked = calibration.ranked
        truth, mean, sd = ranked.truth[:, column], ranked.mean[:, column], ranked.sd[:, column]
        finite = truth[np.isfinite(truth)]
        with np.errstate(all="ignore"):
            shrunk = 1 - sd**2 / (finite.var() if len(finite) else np.nan)
            z = (mean - truth) / sd
        axes.axhspan(-2, 2, color=CHANCE, lw=0)
        _points(axes, np.maximum(shrunk, -0.5), np.clip(z, -6, 6), colour)
        axes.set(xlim=(-0.55, 1.05), ylim=(-6.4, 6.4), xticks=[0, 0.5, 1], yticks=[-5, 0, 5])
    return figure


def troubled_fits(calibration: Calibration, colour: str, count: str) -> Figure | None:
    """The share of troubled fits in each slice of each true value's prior."""
    ranked = calibration.ranked.only(~np.isnan(calibration.ranked.truth).all(axis=1))
    fits = ranked.fits
    flagged = (fits["divergences"] > 0) | (fits["k_hat"] > MOST_K_HAT)
    troubled = (~fits["converged"].astype(bool) | flagged).to_numpy()
    known = np.flatnonzero(~np.isnan(ranked.truth).any(axis=0))
    columns = [c for c in known if len(np.unique(ranked.truth[:, c])) > 1]
    columns = [c for c in columns if ranked.is_parameter[c]] or columns
    if not columns or len(fits) < 20 or troubled.all() or not troubled.any():
        return None
    slices = 10 if len(fits) >= 200 else 5
    order = {column: np.argsort(ranked.truth[:, column], kind="stable") for column in columns}
    groups = {column: np.array_split(rows, slices) for column, rows in order.items()}
    shares = {c: np.array([troubled[rows].mean() for rows in groups[c]]) for c in columns}
    shown = sorted(columns, key=lambda column: -shares[column].var())[:MAX_PANELS]

    note = (
        f"{count}{worst_of(len(shown), len(columns))}\n{troubled.sum():,} are troubled: failed, "
        f"not converged, divergent, or with k-hat over {MOST_K_HAT}. Grey: what chance allows "
        "each slice, 95% of the time, if trouble does not depend on the value."
    )
    labels = (f"True value, in {slices} equally likely slices of the prior", "Troubled fits (%)")
    sheet = Sheet(f"Where fits are troubled: {ranked.cell}", note, len(shown), labels)
    size = len(fits) // slices
    low, high = ranks.chance_limits(size, np.array(troubled.mean()), 0.05)
    for axes, column in zip(sheet.axes, shown, strict=True):
        axes.axhspan(float(100 * low / size), float(100 * high / size), color=CHANCE, lw=0)
        axes.plot(100 * shares[column], "o-", ms=3, color=colour, clip_on=False)
        ticks = [0, slices // 2, slices - 1]
        middles = (groups[column][i][len(groups[column][i]) // 2] for i in ticks)
        axes.set_xticks(ticks, [f"{ranked.truth[row, column]:.3g}" for row in middles])
        axes.set(title=shortened(ranked.quantities[column]), ylim=(0, None))
    return sheet.figure


def cell_figures(calibration: Calibration, colour: str) -> dict[str, Callable[[], Figure | None]]:
    """By name, a function that draws each figure; or gives None, if it would show nothing."""
    count = f"{fit_count(calibration)}. Verdict: {calibration.verdict}."
    figures: dict[str, Callable[[], Figure | None]] = {
        kind: partial(rank_figure, kind, calibration, colour, count) for kind in RANK_FIGURES
    }
    converged = calibration.ranked.fits["converged"].to_numpy(bool)
    if 0 < converged.sum() < calibration.fits_ok:
        subset = Calibration.of(calibration.ranked.only(converged), calibration.study)
        alone = f"The {converged.sum():,} converged fits alone; {fit_count(calibration)}."
        for kind in RANK_FIGURES:
            figures[f"{kind}_converged"] = partial(rank_figure, kind, subset, colour, alone)
    for draw in (ecdf_by_half, probabilities, estimates, contraction, troubled_fits):
        figures[draw.__name__] = partial(draw, calibration, colour, count)
    return figures
