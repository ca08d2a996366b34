"""`report.html`: one self-contained page, made from the tables and the figures."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.algorithms import BUILT_IN, METHODS
from sbcflow.calibration.stored import (
    HELPED,
    by_model_and_size,
    read_fits,
    read_if_there,
    read_model_checks,
    read_table,
    rows_of,
)
from sbcflow.config.grid import size_text, with_size
from sbcflow.config.study import Study
from sbcflow.models.opening import EMBEDDED
from sbcflow.report import text, times
from sbcflow.report.templates import pictures, write_page
from sbcflow.study.names import CHOICE_FIGURE, STUDY_FIGURES, figures_folder
from sbcflow.study.plan import Group

# Beyond so many cells, each has one figure in the page, or a browser would labour to open it.
ALL_FIGURES_UP_TO = 40
_QUANTITIES_SHOWN, _FAILURES_SHOWN = 20, 10

_CELL_FIGURES = {
    "ecdf_difference": "ECDF difference",
    "ecdf_by_half": "Where the errors lie",
    "probabilities": "Probabilities of binary quantities",
    "rank_histogram": "Rank histogram",
    "coverage": "Coverage",
    "ecdf": "ECDF",
    "estimates": "Estimate against truth",
    "contraction": "z-score against contraction",
    "troubled_fits": "Where in the prior fits are troubled",
    "ecdf_difference_converged": "ECDF difference, converged fits alone",
    "coverage_converged": "Coverage, converged fits alone",
}
_GROUP_FIGURES = {
    "overlay": "The algorithms overlaid",
    "time_per_fit": "Time per fit",
    "k_hat": "k-hat over datasets",
    "coverage_by_k_hat": "Coverage against k-hat",
}


def leaderboard(summary: pd.DataFrame) -> list[str]:
    """One model and N's algorithms: those that are good enough by time, then the rest by error."""
    is_good = summary.reindex(columns=["good_enough"])["good_enough"].eq(True)
    seconds = times.Scale.of_summary(summary).seconds(summary)
    score = seconds.where(is_good, summary["calibration_error"])
    ranked = summary.assign(is_other=~is_good, score=score).sort_values(["is_other", "score"])
    return list(ranked["algorithm"])


def _by_group(folder: Path, name: str) -> dict[Group, pd.DataFrame]:
    table = read_if_there(folder, name)
    return {} if table is None else by_model_and_size(table)


def _groups(
    folder: Path, summary: pd.DataFrame, checks: dict[Any, Any], limit: int | None
) -> list[dict[str, Any]]:
    cell = ["model", "algorithm", "N"]
    at_90 = read_table(folder, "coverage").query("width == 0.9")
    quantities = read_table(folder, "calibration").merge(at_90, "left", [*cell, "quantity"])
    quantities_of = by_model_and_size(quantities)
    fits = read_fits(folder, "message")
    fits_of = by_model_and_size(fits)
    recommended, repairs_of = (
        _by_group(folder, "recommendation"),
        _by_group(folder, "recalibration"),
    )

    # The grid sets all cells side by side, and the other tables only those of one model and N.
    summary = summary.assign(
        grid_seconds=times.Scale.of_summary(summary).seconds(summary),
        second_time=times.second_times(summary),
        is_untimed=times.untimed(summary),
    )
    groups = []
    for (model, size), rows in by_model_and_size(summary).items():
        scale = times.Scale.of_summary(rows)
        figures = folder / figures_folder(model, size)
        group_fits = fits_of.get((model, size), fits[:0])
        group_quantities = quantities_of.get((model, size), quantities[:0])
        repairs = rows_of(repairs_of.get((model, size), pd.DataFrame()))
        repairs = [repair for repair in repairs if repair["outcome"] in HELPED]
        cells = {}
        for place, row in zip(
            rows.index, rows_of(rows.assign(seconds=scale.seconds(rows))), strict=True
        ):
            name = row["algorithm"]
            ranked = group_quantities[group_quantities["algorithm"] == name]
            failed = group_fits[(group_fits["algorithm"] == name) & (group_fits["status"] != "ok")]
            # A summary from an earlier release lacks the newer columns.
            cells[name] = defaultdict(lambda: None, row) | {
                "anchor": f"cell-{place}",
                "quantities": rows_of(ranked.head(_QUANTITIES_SHOWN)),
                "quantity_count": len(ranked),
                "repairs": [r for r in repairs if r["algorithm"] == name][:_QUANTITIES_SHOWN],
                "failures": rows_of(failed.head(_FAILURES_SHOWN)),
                "figures": pictures(figures / name, _CELL_FIGURES, limit),
            }
        group: dict[str, Any] = {
            "model": model,
            "N": size_text(size),
            "title": with_size(model, size),
            "check": checks.get((model, size)),
            "cells": cells,
            "scale": scale,
            "leaderboard": leaderboard(rows),
        }
        group["recommended"] = next(iter(rows_of(recommended.get((model, size), rows[:0]))), None)
        groups.append(group | {"figures": pictures(figures, _GROUP_FIGURES, limit)})
    return groups


def _with_stopping_rule(study: Study, summary: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield each model and algorithm whose method, in that library, tests its own convergence."""
    for cell in rows_of(summary):
        name = cell["algorithm"]
        method = str((BUILT_IN.get(name, {}) | study.algorithms.get(name, {}))["method"])
        library = EMBEDDED.get(cell.get("engine") or "")
        settings = (
            library.settings[METHODS[method].library_method]
            if library
            else METHODS[method].settings
        )
        if METHODS[method].stopping_rule and settings.has_stopping_rule:
            yield cell["model"], name


def write_report(folder: Path, study: Study) -> None:
    summary = read_table(folder, "summary")
    table = read_model_checks(folder)
    checks = {(row["model"], row["N"]): row for row in ([] if table is None else rows_of(table))}
    choices = [] if (table := read_if_there(folder, "model_choice")) is None else rows_of(table)
    limit = None if len(summary) <= ALL_FIGURES_UP_TO else 1
    methods = folder / "methods.txt"  # tables that were stored in format 1 have none
    write_page(
        folder / "report.html",
        "report.html",
        study=study,
        algorithms=list(summary["algorithm"].unique()),
        with_stopping_rule=set(_with_stopping_rule(study, summary)),
        model_checks=list(checks.values()),
        groups=_groups(folder, summary, checks, limit),
        figures=pictures(folder / "figures", STUDY_FIGURES, None),
        choices=choices,
        choice_figures=pictures(folder / "figures", {CHOICE_FIGURE: "Calibration curves"}),
        has_observed=any(v.observed for k, v in study.models.items() if k in {*summary["model"]})
        and not summary["partial"].any(),
        text=text,
        times_note=text.times_note(summary),
        is_partial=summary["partial"].any() or any(row["partial"] for row in choices),
        methods=methods.read_text(encoding="utf-8") if methods.exists() else "",
        has_all_figures=limit is None,
        versions=json.loads((folder / "provenance.json").read_text())["versions"],
    )
