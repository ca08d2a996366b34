"""The figures of one fit's draws, by ArviZ: traces, energy and pairs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sbcflow.core.limits import LEAST_EBFMI
from sbcflow.core.variables import Floats, variable_of
from sbcflow.models.draws import Draws
from sbcflow.report.figures.arviz import options, titled
from sbcflow.report.figures.sheet import ALERT, shortened
from sbcflow.report.tree import free, scalar_tree

MAX_TRACES, MAX_PAIRED = 8, 4
_DRAWS, _TRUTH = "#0072B2", "#000000"
_CHAINS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#999933")


@dataclass
class FitFigures:
    draws: Draws
    name: str
    telling: list[str]
    """The quantities, in the order in which they deserve a look."""
    positive: Collection[str]
    """The variables to show on the log scale, if their draws allow."""
    truth: dict[str, float]

    @cached_property
    def _shown(self) -> dict[str, tuple[Floats, float]]:
        """Draws and truth by label, of the first quantities that are finite and vary."""
        shown, place = {}, {name: column for column, name in enumerate(self.draws.names)}
        for name in self.telling:
            draws, true = self.draws.rows[:, place[name]], self.truth.get(name, np.nan)
            label = free(shortened(name))
            if variable_of(name) in self.positive and draws.min() > 0 and not true <= 0:
                draws, true, label = np.log(draws), np.log(true), f"log({label})"
            if np.abs(draws).max() < 1e100 and np.ptp(draws) > 1e-12 * np.abs(draws).max():
                shown[label] = (draws, true)
            if len(shown) == MAX_TRACES:
                break
        return shown

    def _tree(self, count: int) -> tuple[xr.DataTree, list[float]]:
        shown = list(self._shown.items())[:count]
        tree = scalar_tree(self.draws, {label: draws for label, (draws, _) in shown})
        return tree, [true for _, (_, true) in shown]

    def _note(self, count: int, truth: str, divergences: str) -> str:
        total, diverged = len(self.draws.names), self.draws.sampler.get("diverging", np.zeros(1))
        notes = {
            f"{count} of {total:,} quantities, any suspect ones first.": count < total,
            f"{divergences}: {diverged.sum():,.0f} divergences.": diverged.any(),
            f"{truth}: the truth.": self.truth,
        }
        return " ".join(note for note, applies in notes.items() if applies)

    def traces(self) -> Figure:
        tree, truths = self._tree(MAX_TRACES)
        plot = arviz_plots.plot_trace(
            tree,
            col_wrap=2,
            color=list(np.resize(_CHAINS, len(self.draws.values))),
            visuals={"trace": {"width": 0.4, "alpha": 0.7}, "divergence": {"color": ALERT}},
            **options(0.5 + 1.3 * np.ceil(len(truths) / 2)),
        )
        for label, true in zip(self._shown, truths, strict=True):
            if np.isfinite(true):
                plot.get_viz("plot", label).axhline(true, color=_TRUTH, ls="--", lw=1)
        note = "Draws after warm-up. Each colour is a chain; they should overlap like noise. "
        return titled(plot, f"Traces: {self.name}", note + self._note(len(truths), "Dashed", "Red"))

    def energy(self) -> Figure:
        plot = arviz_plots.plot_energy(self._tree(1)[0], threshold=LEAST_EBFMI, **options(2.4))
        note = "If transitions are much narrower than the marginal, chains are slow in the tails."
        figure = titled(plot, f"Energy: {self.name}", note)
        chains = range(0, len(self.draws.values), len(self.draws.values) // 8 + 1)
        figure.axes[0].set_yticks(chains, [str(chain + 1) for chain in chains])
        figure.axes[0].set(title="", xlabel="E-BFMI")
        figure.axes[1].set_xlabel("Energy, less its mean")
        return figure

    def pairs(self) -> Figure:
        tree, truths = self._tree(MAX_PAIRED)
        size = options(min(1.2 + 1.6 * len(truths), 6.5))
        if len(truths) == 1:
            marks = dict.fromkeys(["point_estimate", "point_estimate_text"], False)
            plot = arviz_plots.plot_dist(tree, visuals=marks | {"dist": {"color": _DRAWS}}, **size)
            grid = np.array([[plot.get_viz("plot", next(iter(self._shown)))]])
        else:
            visuals = {
                "scatter": {"color": _DRAWS, "size": 4, "alpha": 0.25},
                "divergence": {"color": ALERT, "size": 9, "alpha": 0.9, "width": 0},
                "dist": {"color": _DRAWS},
            }
            plot = arviz_plots.plot_pair(tree, visuals=visuals, **size)
            grid = plot.viz["plot"].values
        for row, column in zip(*np.tril_indices(len(truths)), strict=True):
            axes = grid[row, column]
            if row > column:
                axes.plot(truths[column], truths[row], "X", ms=9, c=_TRUTH, mec="white")
            elif np.isfinite(truths[row]):
                axes.axvline(truths[row], color=_TRUTH, ls="--", lw=1)
        note = self._note(len(truths), "Black", "Red")
        return titled(plot, f"{'Pairs' if len(truths) > 1 else 'Draws'}: {self.name}", note)

    def all(self) -> dict[str, Callable[[], Figure]]:
        """By name, a function that draws each figure that this fit can have."""
        figures = {"pairs": self.pairs} if self._shown else {}
        if self._shown and self.draws.has_chains:
            figures["traces"] = self.traces
            if np.ptp(self.draws.sampler.get("energy", 0)) > 0:
                figures["energy"] = self.energy
        return figures
