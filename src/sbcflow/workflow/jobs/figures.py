"""The jobs that draw a study's figures and write its report, whole or from the fits so far."""

import functools
from pathlib import Path

from sbcflow.calibration.stored import read_table
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import parse_size
from sbcflow.fit.watch import Watch
from sbcflow.report.figures.catalogue import group_figures, study_figures
from sbcflow.report.figures.probabilities import model_choice
from sbcflow.report.figures.saving import save
from sbcflow.report.figures.sheet import styled
from sbcflow.report.figures.stock import STOCK
from sbcflow.report.page import write_report
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.names import CHOICE_FIGURE, figures_folder
from sbcflow.study.plan import Group, Plan
from sbcflow.workflow.batch import finished_rows, rows_so_far
from sbcflow.workflow.jobs.model_check import judged, write_model_checks
from sbcflow.workflow.jobs.tables import Rows, write_all_tables


def _plot_group(plan: Plan, group: Group, folder: Path, rows: Rows) -> None:
    cells = {
        cell.algorithm: Calibration.of_rows(
            cell, plan.cells[cell], rows(cell), plan.study, plan.terms(cell)
        )
        for cell in plan.groups[group]
    }
    with styled():
        for name, draw in group_figures(cells, plan.looks).items():
            if figure := draw():
                save(figure, folder / figures_folder(*group) / name)
                STOCK.give_back(figure)


def _write_report(plan: Plan, folder: Path) -> None:
    summary = read_table(folder, "summary")
    figures = study_figures(summary, plan.looks, plan.study.alpha) if plan.cells else {}
    if plan.choices:
        choices, evidences = (read_table(folder, name) for name in ("model_choice", "evidences"))
        figures[CHOICE_FIGURE] = functools.partial(
            model_choice, choices, evidences, plan.looks, plan.study.alpha
        )
    with styled():
        for name, draw in figures.items():
            save(figure := draw(), folder / "figures" / name)
            STOCK.give_back(figure)
    write_report(folder, plan.study)


def plot(layout: Layout, _: Watch, model: str, N: str) -> None:
    group = (model, parse_size(N))
    require_unchanged(layout.stamp(layout.fingerprints.figures(group)).exists())
    _plot_group(layout.plan, group, layout.folder, functools.partial(finished_rows, layout))


def report(layout: Layout, _: Watch) -> None:
    _write_report(layout.plan, layout.folder)


def partial(layout: Layout, _: Watch) -> None:
    # Read once, since a run may be adding fits: tables and figures must show the same ones.
    rows = functools.cache(functools.partial(rows_so_far, layout))
    if checks := judged(layout, rows):
        write_model_checks(layout.partial, checks)
    write_all_tables(layout, layout.partial, rows, checks)
    for group in layout.plan.groups:
        _plot_group(layout.plan, group, layout.partial, rows)
    _write_report(layout.plan, layout.partial)
