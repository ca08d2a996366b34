"""One fit's folder: its page and figures, its data, its commands and its draws."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stanio
from matplotlib.figure import Figure

from sbcflow.config.study import Model
from sbcflow.diagnose.checks import Health
from sbcflow.diagnose.derived import Derived
from sbcflow.diagnose.findings import Check, overall
from sbcflow.diagnose.gaps import draws_with_nan, gap_check
from sbcflow.diagnose.tree import full_tree, most_telling, summary_table
from sbcflow.figures.fit import FitFigures
from sbcflow.figures.sheet import styled
from sbcflow.fit.whole import SCRIPT, WholeFit
from sbcflow.records import write_text
from sbcflow.report.templates import pictures, records, write_page
from sbcflow.simulate.simulation import Simulation
from sbcflow.stan.dataset import Dataset
from sbcflow.stan.program import Program
from sbcflow.stan.sources import is_positive
from sbcflow.variables import flatten

PAGE = "index.html"
ROWS_SHOWN = 40
_TITLES = {"pairs": "Draws", "traces": "Traces", "energy": "Energy"}


@contextmanager
def _quietly() -> Iterator[None]:
    """ArviZ warns of what the page itself reports, such as chains that are stuck."""
    with styled(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def save_figures(folder: Path, figures: Mapping[str, Callable[[], Figure | None]]) -> None:
    with _quietly():
        for name, draw in figures.items():
            if figure := draw():
                figure.savefig(folder / f"{name}.png", dpi=130)


@dataclass
class CloseUp:
    folder: Path
    name: str
    model: Model
    simulation: Simulation
    whole: WholeFit
    method: str
    """The name of the method that made the fit."""
    variables: list[str]
    """Those that are checked and shown."""
    executable: Path | None
    first: str | None = None
    """The quantity to show before all others."""
    ranks: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def health(self) -> Health:
        return Health(self.whole.only(self.variables), self.method)

    @cached_property
    def _reason_for_nan(self) -> str:
        if not self.executable:
            return ""
        with tempfile.TemporaryDirectory() as scratch:
            dataset = Dataset(Program(self.executable), self.simulation.data, Path(scratch))
            seed = self.simulation.seeds.seed("reason")
            return Derived(dataset, self.whole.names, self.whole.rows, seed, True).reason_for_nan()

    def checks_of_draws(self, distance: Check | None = None) -> list[Check]:
        """The checks of the draws, with Stan's reason for any NaN among them."""
        checks = self.health.checks_with(distance)
        for place, check in enumerate(checks):
            if check.name == "Numbers" and self._reason_for_nan:
                checks[place] = check._replace(finding=f"{check.finding}. {self._reason_for_nan}")
        return checks

    def checks_alone(self) -> list[Check]:
        """All checks of a fit that has no reference and no predictions."""
        checks, log_lik = self.checks_of_draws(), self.whole.only(["log_lik"])
        if log_lik.names and (gaps := draws_with_nan([log_lik.rows])).any():
            checks.append(gap_check("log_lik", "log_lik", gaps, self._reason_for_nan))
        return checks

    def write_inputs(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        stanio.write_stan_json(str(self.folder / "data.json"), self.simulation.data)
        for name, text in self.whole.files.items():
            write_text(self.folder / name, text)
        if self.executable and (self.folder / SCRIPT).exists():
            shutil.copy(self.executable, self.folder / "model")

    def write_tree(self, outcomes: list[str], drawn: dict[str, dict[str, Any]]) -> None:
        with _quietly():
            tree = full_tree(
                self.whole, self.simulation.data, self.simulation.truth, outcomes, drawn
            )
        tree.to_netcdf(self.folder / "fit.nc", engine="h5netcdf")

    def _of_draws(self, checks: list[Check]) -> dict[str, Any]:
        shown, model = self.health.whole, self.model
        truth = dict(zip(*flatten(self.simulation.truth), strict=True))
        telling = most_telling(self.health, truth, self.first)
        # With no program to declare them, draws that are all positive must speak for themselves.
        positive = [name for name in self.variables if not model.stan or is_positive(model, name)]
        save_figures(self.folder, FitFigures(shown, self.name, telling, positive, truth).all())
        with _quietly():
            summary = summary_table(self.health, telling[:ROWS_SHOWN])
        summary = summary.assign(truth=pd.Series(truth), rank=pd.Series(self.ranks))
        return {
            "draws": len(shown.rows),
            "chains": len(shown.draws) if shown.has_chains else 0,
            "is_a_sample": self.health.is_a_sample,
            "effective_draws": self.health.effective_draws,
            "checks": checks,
            "overall": overall(checks),
            "has_truth": bool(truth),
            "summary": records(summary.reset_index(names="quantity")),
            "quantity_count": len(shown.names),
            "figures": pictures(self.folder, _TITLES),
        }

    def write_page(self, checks: list[Check], template: str = "fit.html", **more: Any) -> None:
        fit, script = self.whole.fit, self.folder / SCRIPT
        write_page(
            self.folder / PAGE,
            template,
            name=self.name,
            notes=self.notes,
            fit=fit,
            script=script.read_text() if script.exists() else "",
            **(self._of_draws(checks) if fit.status == "ok" else {}),
            **more,
        )
