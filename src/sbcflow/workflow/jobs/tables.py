"""The job that turns all of a study's rank files into its tables."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sbcflow.calibration.model_check import ModelCheck
from sbcflow.calibration.recommendation import COLUMNS, recommend
from sbcflow.calibration.stored import by_model_and_size, read_fits
from sbcflow.calibration.tables import write_table, write_tables
from sbcflow.calibration.verdict import NO_FINDING, Calibration
from sbcflow.config.grid import Cell
from sbcflow.core.errors import UserError, listed
from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.report.paper import latex_table, methods_text
from sbcflow.report.text import summary_text
from sbcflow.report.times import on_shared_simulations
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.provenance import provenance
from sbcflow.workflow.batch import finished_rows
from sbcflow.workflow.jobs.model_check import judged

type Rows = Callable[[Cell], pa.Table]


def _recommendations(folder: Path, summary: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    fits = read_fits(folder)
    fits_of, rows = by_model_and_size(fits), []
    for group, cells in by_model_and_size(summary).items():
        seconds = on_shared_simulations(cells, fits_of.get(group, fits[:0]))
        rows.append(recommend(cells, seconds, tolerance))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"N": "Int64"})


def write_all_tables(layout: Layout, folder: Path, rows: Rows, checks: list[ModelCheck]) -> None:
    plan, study = layout.plan, layout.plan.study
    findings = {check.group: check.finding for check in checks}

    def judged_cell(cell: Cell) -> tuple[Calibration, pa.Table]:
        table = rows(cell)
        calibration = Calibration.of_rows(cell, plan.cells[cell], table, study, plan.terms(cell))
        calibration.of_model = findings.get((cell.model, cell.N), NO_FINDING)
        return calibration, table

    of_choices = ((cell, rows(cell)) for cell in plan.fitted if cell not in plan.cells)
    summary = write_tables(folder, map(judged_cell, plan.cells), plan, of_choices)
    if plan.choices:
        from sbcflow.workflow.jobs.choices import write_choices  # other studies are spared it

        write_choices(layout, folder, rows, findings)
    recommended, made_from = _recommendations(folder, summary, study.tolerance), provenance(layout)
    write_table(folder / "recommendation.csv", recommended)
    write_text(folder / "summary.txt", summary_text(summary, recommended))
    write_text(folder / "summary.tex", latex_table(summary, study.alpha, study.tolerance))
    write_text(folder / "methods.txt", methods_text(plan, summary, made_from["versions"]))
    write_text(folder / "provenance.json", json.dumps(made_from, indent=2) + "\n")


def aggregate(layout: Layout, _: Watch, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.tables)
    if edited := layout.inputs.edited_files():
        raise UserError(f"{listed(edited, 3)} changed during the run. Run the command again.")
    rows = partial(finished_rows, layout)
    write_all_tables(layout, layout.folder, rows, judged(layout, rows))
