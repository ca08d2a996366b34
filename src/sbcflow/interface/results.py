"""A study's results, as pandas tables and Matplotlib figures."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sbcflow.calibration.stored import (
    by_model_and_size,
    read_if_there,
    read_model_checks,
    read_table,
)
from sbcflow.config.grid import Cell, Terms, matching
from sbcflow.config.study import Block, Study
from sbcflow.core.errors import UserError, listed
from sbcflow.core.records import FORMAT_VERSION
from sbcflow.fit.rank_files import from_tables
from sbcflow.interface.observed import Observed
from sbcflow.report.text import model_choice_text, summary_text
from sbcflow.study.colours import looks
from sbcflow.study.names import CHOICE_FIGURE, STUDY_FIGURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sbcflow.calibration.verdict import Calibration

_SHOWN = [
    *(*Cell._fields, "verdict", "severity", "calibration_error", "error_low", "error_high"),
    *("fits_ok", "fits_failed", "median_seconds", "reading", "advice"),
]
_SHOWN_OF_CHOICES = [
    *("between", "algorithm", "N", "verdict", "p_value", "median_seconds", "reading"),
    "observed_reading",
]


class Results:
    """A study's tables, read at once so that a later run cannot change them."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.config = config
        self.summary = read_table(folder, "summary")
        self.model_check = read_model_checks(folder)
        self.calibration = read_table(folder, "calibration")
        self.coverage = read_table(folder, "coverage")
        self.recommendation = read_if_there(folder, "recommendation")
        self.recalibration = read_if_there(folder, "recalibration")
        self.model_choice = read_if_there(folder, "model_choice")
        self.evidences = read_if_there(folder, "evidences")
        self.observed = Observed(folder) if (folder / "observed.csv").exists() else None
        self._fits = pq.read_table(folder / "fits.parquet")
        self._ranks = pq.read_table(folder / "ranks.parquet")

    @cached_property
    def fits(self) -> pd.DataFrame:
        return self._fits.to_pandas()

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self._ranks.to_pandas()

    def __repr__(self) -> str:
        texts = [summary_text(self.summary, self.recommendation)] if len(self.summary) else []
        if self.model_choice is not None:
            texts.append(model_choice_text(self.model_choice))
        return "\n".join(texts)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            tables = [self.summary.filter(_SHOWN)] if len(self.summary) else []
            if self.model_choice is not None:
                tables.append(self.model_choice.filter(_SHOWN_OF_CHOICES))
            number = "{:.2g}".format
            return "".join(t.to_html(index=False, na_rep="", float_format=number) for t in tables)

    @cached_property
    def _cells(self) -> dict[Cell, tuple[int, Terms]]:
        """Each cell's planned number of simulations, and the terms on which it was judged."""
        return {
            Cell(model, row["algorithm"], size): (
                row["fits_planned"],
                Terms(row.get("auto", False), len(rows)),
            )
            for (model, size), rows in by_model_and_size(self.summary).items()
            for row in rows.to_dict("records")
        }

    def _calibration(self, cell: Cell) -> "Calibration":
        from sbcflow.calibration.verdict import Calibration  # SciPy would slow `load`

        is_size = pc.field("N").is_null() if cell.N is None else pc.field("N") == cell.N
        is_cell = (pc.field("model") == cell.model) & (pc.field("algorithm") == cell.algorithm)
        rows = from_tables(*(t.filter(is_cell & is_size) for t in (self._fits, self._ranks)))
        # The study's own files need not exist any longer, so its config is not checked again.
        grid = [Block.model_construct(**block) for block in self.config.get("grid", [])]
        study = Study.model_construct(**self.config).model_copy(update={"grid": grid})
        planned, terms = self._cells[cell]
        return Calibration.of_rows(cell, planned, rows, study, terms)

    def figure(
        self,
        name: str,
        *,
        model: str | None = None,
        algorithm: str | None = None,
        N: int | None = None,
    ) -> "Figure":
        """Draw any figure of the results folder, by its name there, such as `ecdf_difference`.

        `model`, `algorithm` and `N` are needed only where the study has several.
        """
        from sbcflow.report.figures import catalogue  # Matplotlib would triple the time of `load`

        colours = looks(self.config["algorithms"])
        if name == CHOICE_FIGURE:
            if self.model_choice is None or self.evidences is None:
                raise UserError(f"{name} would show nothing: the study has no `between` block.")
            alpha = self.config["alpha"]
            return catalogue.draw_choice_figure(self.model_choice, self.evidences, colours, alpha)
        if self.summary.empty:
            raise UserError(f"a study of only `between` blocks has one figure, {CHOICE_FIGURE}.")
        if name in STUDY_FIGURES:
            return catalogue.draw_study_figure(name, self.summary, colours, self.config["alpha"])
        cells = matching(self._cells, model=model, algorithm=algorithm, N=N)
        if len({(cell.model, cell.N) for cell in cells}) > 1:
            choices = listed(f"({cell})" for cell in cells)
            raise UserError(f"give model and N, to choose among: {choices}.")
        chosen = {cell.algorithm: self._calibration(cell) for cell in cells}
        return catalogue.draw_group_figure(name, chosen, colours)

    def recalibrated(self, model: str, algorithm: str, *, N: int | None = None) -> pd.DataFrame:
        """Widen and shift the draws of a fit to observed data, as one cell's simulations showed.

        The result has a row for each draw, and a column for each quantity that this was shown to
        help, and no other. `N` should be the size of the observed data, if the study has several.
        """
        from sbcflow.interface.recalibrated import recalibrated  # SciPy would slow `load`

        cells = matching(self._cells, model=model, algorithm=algorithm, N=N)
        if len(cells) > 1:
            raise UserError(f"give N, to choose among: {listed(f'({cell})' for cell in cells)}.")
        return recalibrated(cells[0], self.recalibration, self.observed)


def load(folder: str | os.PathLike[str]) -> Results:
    """Open the results in a folder such as `results/paper`."""
    path = Path(folder, "provenance.json")
    if not path.exists():
        raise UserError(f"{folder} holds no results. A finished study's are in results/<name>.")
    provenance = json.loads(path.read_text())
    if provenance["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} is from a newer sbcflow. Upgrade to open it.")
    return Results(Path(folder), provenance["config"])
