"""Predictive bands over one data variable, with a panel for each series of outcomes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sbcflow.fit.findings import draws_with_nan
from sbcflow.observed.predictions import Predictions
from sbcflow.observed.predictive import MOST_MISSING
from sbcflow.observed.series import Series, series_along
from sbcflow.report.figures.sheet import MAX_PANELS, Sheet, shortened

_MAX_POINTS = 2000
_NOTE = "Central 90% intervals. Uncertainty about the mean is epistemic; the rest is aleatoric."


def _series_of(outcome: str, predictor: str, datasets: list[dict[str, Any]]) -> list[Series]:
    """One series if the predictor has the outcome's shape, or else one for each column or row."""
    shapes = [(np.shape(data[predictor]), np.shape(data[outcome])) for data in datasets]
    if all(x == y != () for x, y in shapes):
        return [Series(outcome)]
    for axis in range(len(shapes[0][1])):
        if all(x == y[axis : axis + 1] for x, y in shapes):
            return series_along(outcome, tuple(np.min([y for _, y in shapes], axis=0)), axis)
    return []


class Bands:
    """The bands over the inputs of `predictions`, which are the held-out ones if there are any."""

    def __init__(
        self, name: str, predictor: str, predictions: Predictions, observed: dict[str, Any]
    ) -> None:
        self._name, self._predictor, self._predictions = name, predictor, predictions
        self._datasets = {"observed": (observed, "o")}
        if predictions.data is not observed:
            self._datasets["held out"] = (predictions.data, "+")
        self._series: list[Series] = []
        self.notes: list[str] = []
        """A sentence for each outcome that has no bands, which says why."""
        outcomes = predictions.replicates | predictions.expected
        if not outcomes:
            self.notes.append(
                f"There are no predictive bands over {predictor}: they need `replicate` or "
                "`expected` in the simulator, or `y_rep` in the Stan program for its data `y`."
            )
        for outcome in outcomes:
            self._add(outcome)

    def _add(self, outcome: str) -> None:
        predictions, predictor = self._predictions, self._predictor
        kinds = (predictions.replicates, predictions.expected)
        gaps = draws_with_nan([kind[outcome] for kind in kinds if outcome in kind])
        series = _series_of(outcome, predictor, [data for data, _ in self._datasets.values()])
        opening = f"There are no predictive bands of {outcome} over {predictor}"
        if not series:
            x, y = (np.shape(predictions.data[name]) for name in (predictor, outcome))
            self.notes.append(
                f"{opening}: {predictor} has shape {x}, and {outcome} has shape {y}. The predictor "
                "must have the outcome's shape, or be a vector as long as one of its dimensions."
            )
        elif gaps.mean() > MOST_MISSING:
            self.notes.append(f"{opening}: {gaps.sum():,} of {len(gaps):,} draws predict NaN.")
        else:
            self._series += series

    def _draw(self, axes: Axes, series: Series) -> list[Any]:
        """Draw one panel, and return its entries for the legend."""
        predictions, outcome = self._predictions, series.outcome
        x = np.ravel(predictions.data[self._predictor])
        order, keys = np.argsort(x), []
        for draws, colour, label in (
            (predictions.replicates.get(outcome), "#BFE0F5", "a new observation: both kinds"),
            (predictions.expected.get(outcome), "#56A4D9", "its mean: epistemic alone"),
        ):
            if draws is not None:
                low, high = np.nanquantile(series.of_draws(draws)[:, order], [0.05, 0.95], axis=0)
                axes.fill_between(x[order], low, high, color=colour, lw=0)
                keys.append(Patch(color=colour, label=label))
        means = (predictions.replicates | predictions.expected)[outcome]
        mean = np.nanmean(series.of_draws(means), axis=0)
        lines = axes.plot(x[order], mean[order], c="#003B5C", label="prediction")
        for label, (data, marker) in self._datasets.items():
            both = (data[self._predictor], series.of_data(data))
            points = (np.ravel(values)[:_MAX_POINTS] for values in both)
            lines += axes.plot(*points, marker, ms=3, mew=0.5, color="black", label=label)
        return [*keys, *lines]

    def figure(self) -> Figure | None:
        if not (shown := self._series[:MAX_PANELS]):
            return None
        title, note = f"Predictive bands: {self._name}", _NOTE
        if len(shown) < len(self._series):
            note += f" The first {len(shown)} of {len(self._series):,} series."
        if len(shown) == 1:
            labels = (self._predictor, shown[0].label)
            sheet = Sheet(title, note, 1, labels, height=2.8, right=0.01, legend=5)
        else:
            sheet = Sheet(title, note, len(shown), (self._predictor, "Outcome"), legend=5)
        keys: dict[str, Any] = {}
        for axes, series in zip(sheet.axes, shown, strict=True):
            keys |= {key.get_label(): key for key in self._draw(axes, series)}
            if len(shown) > 1:
                axes.set_title(shortened(series.label))
        sheet.legend(list(keys.values()))
        return sheet.figure
