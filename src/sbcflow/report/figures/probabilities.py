"""Calibration curves: how often something is true, against the probability that was stated."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbcflow.calibration.choice import tested_models
from sbcflow.calibration.stored import rows_of
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import with_size
from sbcflow.report.figures.sheet import ALERT, CHANCE, MAX_PANELS, Sheet, shortened
from sbcflow.stats.probabilities import Reliability
from sbcflow.study.colours import Look

_MOST_CHOICES = 24
_NOTE = (
    "Each dot stands for the simulations in one fifth of the range, and their number is above it. "
    "Grey: the bars that calibrated dots all stay within, at least {:g}% of the time. Red dots lie "
    "outside. Errors that all go one way can fail with none outside."
)


def _curve(axes: Axes, test: Reliability, level: float, colour: str) -> None:
    stated, seen = 100 * np.array([(each.stated, each.frequency) for each in test.bins]).T
    low, high = 100 * test.band(level).T
    axes.vlines(stated, low, high, color=CHANCE, lw=7)
    axes.plot([0, 100], [0, 100], color="#555555", lw=0.6)
    axes.plot(stated, seen, "o-", ms=3.5, color=colour, clip_on=False)
    outside = (seen < low) | (seen > high)
    axes.plot(stated[outside], seen[outside], "o", ms=5, color=ALERT, clip_on=False)
    for place, each in zip(stated, test.bins, strict=True):
        axes.text(place, 105, f"{each.events:,}", ha="center", size=7, color="#444444")
    axes.set(xlim=(-5, 105), ylim=(-4, 114), xticks=[0, 50, 100], yticks=[0, 50, 100])


def probabilities(calibration: Calibration, colour: str, count: str) -> Figure | None:
    """Draw a curve for each of a cell's binary quantities, worst first."""
    tests, alpha = calibration.accuracy.binary, calibration.study.alpha
    if not (shown := [c for c in calibration.tested.index if c in tests][:MAX_PANELS]):
        return None
    more = f" The worst {len(shown)} of {len(tests):,}." if len(shown) < len(tests) else ""
    note = f"{count}{more}\n{_NOTE.format(100 * (1 - alpha))}"
    labels = ("Posterior probability that it is 1 (%)", "Truths that are 1 (%)")
    title = f"Probabilities of binary quantities: {calibration.ranked.cell}"
    sheet = Sheet(title, note, len(shown), labels, columns=3)
    for axes, column in zip(sheet.axes, shown, strict=True):
        _curve(axes, tests[column], alpha, colour)
        name = shortened(calibration.ranked.quantities[column])
        if column in calibration.accuracy.improbable:
            axes.set_title(f"{name}\n{tests[column].fault}", color=ALERT, linespacing=1)
        else:
            axes.set_title(name)
    return sheet.figure


def model_choice(
    choices: pd.DataFrame, evidences: pd.DataFrame, looks: dict[str, Look], alpha: float
) -> Figure:
    """Draw a curve for each row of `model_choice.csv`, or with over two models for each of them."""
    panels = []
    for row in rows_of(choices):
        names = row["between"].split("+")
        tested = tested_models(len(names))
        panels += [(row, names[model], alpha / len(tested)) for model in tested]
    shown = panels[:_MOST_CHOICES]
    more = f" The first {len(shown)} of {len(panels)} panels." if len(shown) < len(panels) else ""
    labels = ("Stated probability of the model (%)", "Simulations in which it is true (%)")
    note = _NOTE.format(100 * (1 - alpha)) + more
    sheet = Sheet("Calibration of the models' probabilities", note, len(shown), labels, columns=2)
    usable = evidences.dropna(subset="probability").fillna({"N": -1})
    for axes, (row, name, level) in zip(sheet.axes, shown, strict=True):
        key = [row["between"], row["algorithm"], -1 if row["N"] is None else row["N"], name]
        rows = usable[(usable[["between", "algorithm", "N", "model"]] == key).all(axis=1)]
        if len(rows):
            test = Reliability(rows["probability"].to_numpy(), rows["is_true"].to_numpy(bool))
            _curve(axes, test, level, looks[row["algorithm"]].colour)
        others = " and ".join(other for other in row["between"].split("+") if other != name)
        cell = with_size(shortened(row["algorithm"]), row["N"])
        axes.set_title(
            f"{shortened(f'{name} against {others}', 46)}\n{cell}: {row['verdict']}",
            color=ALERT if row["verdict"] == "fail" else "black",
            linespacing=1,
        )
    return sheet.figure
