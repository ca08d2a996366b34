"""One fit's folder: its page and figures, its data, its commands and its draws."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sbcflow.calibration.stored import rows_of
from sbcflow.core.records import write_text
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import columns_by_variable, flatten
from sbcflow.fit.findings import Check, overall
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.models.model import Model
from sbcflow.report.figures.fit import FitFigures
from sbcflow.report.figures.sheet import styled
from sbcflow.report.templates import pictures, write_page
from sbcflow.report.tree import full_tree, most_telling, summary_table
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.names import PAGE

ROWS_SHOWN = 40
_TITLES = {"pairs": "Draws", "traces": "Traces", "energy": "Energy"}


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence ArviZ, which warns of what the page itself reports, such as stuck chains."""
    with styled(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def save_figures(folder: Path, figures: Mapping[str, Callable[[], Figure | None]]) -> None:
    """Draw and save each figure under its name. One that has nothing to show gives None."""
    with _quietly():
        for name, draw in figures.items():
            if figure := draw():
                figure.savefig(folder / f"{name}.png", dpi=130)


@dataclass
class CloseUp:
    """It writes the folder of one fit, whether that was inspected or is of observed data."""

    folder: Path
    name: str
    model: Model
    simulation: Simulation
    fit: Fit
    health: Health
    """It has the draws of the variables that are shown, under their labels."""
    notes: list[str]
    first: str | None = None
    """The quantity to show before all others."""
    ranks: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        write_text(self.folder / "data.json", values_as_json(self.simulation.data))

    def write_tree(self, outcomes: list[str], drawn: dict[str, dict[str, Any]]) -> None:
        """Write `fit.nc`. `drawn` holds further groups, whose arrays have a leading draws axis."""
        data, truth = self.simulation.data, self.simulation.truth
        coordinates = self.model.coordinates(data)
        with _quietly():
            tree = full_tree(self.fit.draws, data, truth, outcomes, drawn, coordinates)
        tree.to_netcdf(self.folder / "fit.nc", engine="h5netcdf")

    def _of_draws(self, checks: list[Check]) -> dict[str, Any]:
        """Draw the figures of a fit that has draws, and give the values that its page shows."""
        health, draws = self.health, self.health.draws
        names, values = flatten(self.simulation.truth)
        truth = dict(zip(self.model.labels(names, self.simulation.data), values, strict=True))
        telling = most_telling(health, truth, self.first)
        positive = list(filter(self.model.may_be_positive, columns_by_variable(draws.names)))
        save_figures(self.folder, FitFigures(draws, self.name, telling, positive, truth).all())
        with _quietly():
            summary = summary_table(health, telling[:ROWS_SHOWN])
        summary = summary.assign(truth=pd.Series(truth), rank=pd.Series(self.ranks))
        return {
            "draws": draws.count,
            "chains": len(draws.values) if draws.has_chains else 0,
            "is_a_sample": health.method.gives_a_sample,
            "effective_draws": health.effective_draws,
            "checks": checks,
            "overall": overall(checks),
            "has_truth": bool(truth),
            "summary": rows_of(summary.reset_index(names="quantity")),
            "quantity_count": len(draws.names),
            "figures": pictures(self.folder, _TITLES),
        }

    def write_page(self, checks: list[Check], template: str = "fit.html", **more: Any) -> None:
        engine = self.fit.diagnostics.get("engine")
        write_page(
            self.folder / PAGE,
            template,
            name=self.name,
            notes=self.notes,
            fit=self.fit,
            fast_engine=None if engine == (self.model.trusted or self.model).engine else engine,
            script=self.model.write_script(self.folder, self.fit.script_files),
            **(self._of_draws(checks) if self.fit.status == "ok" else {}),
            **more,
        )
