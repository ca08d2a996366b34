"""Every figure of a study's calibration by its name, for the jobs and for `Results.figure`."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from sbcflow.core.errors import UserError, listed, unknown
from sbcflow.report.figures.algorithms import Cells, comparison_figures
from sbcflow.report.figures.cell import cell_figures
from sbcflow.report.figures.probabilities import model_choice
from sbcflow.report.figures.sheet import styled
from sbcflow.report.figures.study import calibration_by_size, overview
from sbcflow.study.colours import Look
from sbcflow.study.names import STUDY_FIGURES

_WHY_EMPTY = {"ecdf_by_half": "no halves differ", "probabilities": "no quantity is binary"}


def study_figures(
    summary: pd.DataFrame, looks: dict[str, Look], alpha: float
) -> dict[str, Callable[[], Figure]]:
    pairs = zip(STUDY_FIGURES, (overview, calibration_by_size), strict=True)
    return {name: partial(draw, summary, looks, alpha) for name, draw in pairs}


def group_figures(cells: Cells, looks: dict[str, Look]) -> dict[str, Callable[[], Figure | None]]:
    """The figures of one model and N. Those of a single cell are named `<algorithm>/<figure>`."""
    figures = comparison_figures(cells, looks)
    for algorithm, calibration in cells.items():
        for name, draw in cell_figures(calibration, looks[algorithm].colour).items():
            figures[f"{algorithm}/{name}"] = draw
    return figures


def draw_study_figure(
    name: str, summary: pd.DataFrame, looks: dict[str, Look], alpha: float
) -> Figure:
    with styled():
        return study_figures(summary, looks, alpha)[name]()


def draw_choice_figure(
    choices: pd.DataFrame, evidences: pd.DataFrame, looks: dict[str, Look], alpha: float
) -> Figure:
    with styled():
        return model_choice(choices, evidences, looks, alpha)


def draw_group_figure(name: str, cells: Cells, looks: dict[str, Look]) -> Figure:
    """One figure of a model and N by its bare name, which for a cell's must leave no choice."""
    figures = {key.rpartition("/")[2]: draw for key, draw in group_figures(cells, looks).items()}
    if name not in figures:
        raise UserError(unknown("figure", name, [*figures, *STUDY_FIGURES]))
    if len(cells) > 1 and name not in comparison_figures(cells, looks):
        raise UserError(f"{name} shows one algorithm: give one of {listed(cells)}.")
    with styled():
        if figure := figures[name]():
            return figure
    why = _WHY_EMPTY.get(name, "no fits, or all of them, are troubled")
    raise UserError(f"{name} would show nothing: {why}.")
