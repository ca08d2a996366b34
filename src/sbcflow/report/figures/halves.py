"""The figure of errors that differ between two halves of a cell's simulations."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbcflow.calibration.verdict import Calibration
from sbcflow.calibration.where import SIDES
from sbcflow.report.figures import ranks
from sbcflow.report.figures.sheet import Sheet, shortened

_MOST_PANELS = 3
_COLOURS, _DASHES = ("#D55E00", "#0072B2"), ("-", "--")


def ecdf_by_half(calibration: Calibration, _: str, count: str) -> Figure | None:
    """Draw each half's ECDF difference, for the quantities whose halves are shown to differ."""
    uneven, alpha = list(calibration.accuracy.uneven.values()), calibration.study.alpha
    if not (shown := uneven[:_MOST_PANELS]):
        return None
    more = (
        f" The clearest {len(shown)} of {len(uneven)} quantities." if uneven[_MOST_PANELS:] else ""
    )
    note = (
        f"{count}{more}\nThe simulations are split into those where a quantity is large and those "
        "where it is small. Grey: the band that a calibrated half stays wholly within, "
        f"{100 * (1 - alpha):g}% of the time. Above it the posterior is too high, and below it too "
        "low. Above and then below is too narrow."
    )
    labels = ("Rank of the truth, as a fraction of the draws", "ECDF minus uniform")
    title = f"Where the errors lie: {calibration.ranked.cell}"
    sheet = Sheet(title, note, len(shown), labels, legend=2)
    for axes, halves in zip(sheet.axes, shown, strict=True):
        smaller, possible = int(halves.counts.sum(axis=1).min()), halves.counts.shape[1]
        ranks.ecdf_band(axes, smaller, possible, alpha, difference=True)
        for counts, colour, dashes in zip(halves.counts, _COLOURS, _DASHES, strict=True):
            ranks.ecdf_curve(axes, counts, difference=True, color=colour, ls=dashes)
        names = shortened(halves.quantity), shortened(halves.by)
        axes.set_title("{}\nin halves by {}".format(*names), linespacing=1)
    keys = zip(SIDES, _COLOURS, _DASHES, strict=True)
    sheet.legend([Line2D([], [], color=c, ls=d, label=f"{s} half") for s, c, d in keys])
    return sheet.figure
