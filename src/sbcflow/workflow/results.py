"""From rank files to tables, figures and the report."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from sbcflow.calibration import tables
from sbcflow.calibration.stored import read_table
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.figures.places import figures_folder
from sbcflow.records import write_text
from sbcflow.report.text import summary_text
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.plan import Group, Plan
from sbcflow.workflow.provenance import provenance

type Rows = Callable[[Cell], pa.Table]


def write_tables(layout: Layout, folder: Path, rows: Rows) -> None:
    plan = layout.plan
    cells = ((cell, planned, rows(cell)) for cell, planned in plan.cells.items())
    write_text(folder / "summary.txt", summary_text(tables.write_tables(folder, plan.study, cells)))
    write_text(folder / "provenance.json", json.dumps(provenance(layout), indent=2) + "\n")


def plot_group(plan: Plan, group: Group, folder: Path, rows: Rows) -> None:
    from sbcflow.figures.algorithms import comparison_figures
    from sbcflow.figures.cell import cell_figures
    from sbcflow.figures.sheet import save, styled

    target, cells = folder / figures_folder(*group), {}
    figures: dict[str, Any] = {}
    for cell in plan.groups[group]:
        name = cell.algorithm
        cells[name] = Calibration.of_rows(cell, plan.cells[cell], rows(cell), plan.study)
        own = cell_figures(cells[name], plan.looks[name].colour)
        figures |= {f"{name}/{kind}": draw for kind, draw in own.items()}
    with styled():
        for name, draw in (figures | comparison_figures(cells, plan.looks)).items():
            if figure := draw():
                save(figure, target / name)


def write_overview_and_report(plan: Plan, folder: Path) -> None:
    from sbcflow.figures.sheet import save, styled
    from sbcflow.figures.study import STUDY_FIGURES
    from sbcflow.report.page import write_report

    summary = read_table(folder, "summary")
    with styled():
        for name, draw in STUDY_FIGURES.items():
            save(draw(summary, plan.looks, plan.study.alpha), folder / "figures" / name)
    write_report(folder, plan.study)
