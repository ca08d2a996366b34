"""`report.html`: one self-contained page, made from the tables and the figures."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from sbcflow.algorithms import BUILT_IN, METHODS
from sbcflow.calibration.stored import by_model_and_size, read_model_checks, read_table, rows_of
from sbcflow.config.grid import size_text, with_size
from sbcflow.config.study import Study
from sbcflow.report import times
from sbcflow.report.templates import pictures, write_page
from sbcflow.report.text import times_note
from sbcflow.study.names import STUDY_FIGURES, figures_folder

# Beyond so many cells, each has one figure in the page, or a browser would labour to open it.
ALL_FIGURES_UP_TO = 40
_QUANTITIES_SHOWN, _FAILURES_SHOWN = 20, 10

_CELL_FIGURES = {
    "ecdf_difference": "ECDF difference",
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


def fastest_that_passed(summary: pd.DataFrame, fits: pd.DataFrame) -> list[tuple[str, float, int]]:
    """The algorithms that passed on one model and N, fastest first on the simulations they share.

    Each comes with its median seconds and the number of those simulations. One that has no time on
    the cells' scale yet comes last, with NaN.
    """
    passed = fits[fits["algorithm"].isin(summary["algorithm"][summary["verdict"] == "pass"])]
    passed = passed[passed["status"] != "failed"]
    scale = times.Scale.of_summary(summary)
    passed = passed.assign(shown=scale.seconds(passed, "seconds"))
    sims = passed.pivot(index="sim", columns="algorithm", values="seconds").dropna().index
    shared = passed.pivot(index="sim", columns="algorithm", values="shown").loc[sims]
    medians = shared.median(skipna=False).sort_values()
    return [(str(name), seconds, len(shared)) for name, seconds in medians.items()]


def leaderboard(summary: pd.DataFrame) -> list[str]:
    """One model and N's algorithms: those that passed by time, then the rest by coverage error."""
    standing = summary["verdict"].map({"pass": 0, "inconclusive": 1, "fail": 2})
    seconds = times.Scale.of_summary(summary).seconds(summary)
    score = seconds.where(standing == 0, summary["coverage_error"])
    ranked = summary.assign(standing=standing, score=score).sort_values(["standing", "score"])
    return list(ranked["algorithm"])


def _groups(
    folder: Path, summary: pd.DataFrame, checks: dict[Any, Any], limit: int | None
) -> list[dict[str, Any]]:
    cell = ["model", "algorithm", "N"]
    at_90 = read_table(folder, "coverage").query("width == 0.9")
    quantities = read_table(folder, "calibration").merge(at_90, "left", [*cell, "quantity"])
    quantities_of = by_model_and_size(quantities)
    wanted = {*cell, "sim", "status", "message", "seconds", "engine", "cmdstan_seconds"}
    columns = [name for name in pq.read_schema(folder / "fits.parquet").names if name in wanted]
    fits = pd.read_parquet(folder / "fits.parquet", columns=columns)
    fits_of = by_model_and_size(fits)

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
        group["fastest"] = fastest_that_passed(rows, group_fits)
        groups.append(group | {"figures": pictures(figures, _GROUP_FIGURES, limit)})
    return groups


def _has_stopping_rule(study: Study, algorithm: str) -> bool:
    entry = BUILT_IN.get(algorithm, {}) | study.algorithms.get(algorithm, {})
    return bool(METHODS[str(entry["method"])].stopping_rule)


def write_report(folder: Path, study: Study) -> None:
    summary = read_table(folder, "summary")
    table = read_model_checks(folder)
    checks = {(row["model"], row["N"]): row for row in ([] if table is None else rows_of(table))}
    limit = None if len(summary) <= ALL_FIGURES_UP_TO else 1
    write_page(
        folder / "report.html",
        "report.html",
        study=study,
        algorithms=list(summary["algorithm"].unique()),
        with_stopping_rule={a for a in summary["algorithm"] if _has_stopping_rule(study, a)},
        model_checks=list(checks.values()),
        groups=_groups(folder, summary, checks, limit),
        figures=pictures(folder / "figures", STUDY_FIGURES, None),
        has_observed=any(model.observed for model in study.models.values())
        and not summary["partial"].any(),
        times_note=times_note(summary),
        is_partial=summary["partial"].any(),
        has_all_figures=limit is None,
        versions=json.loads((folder / "provenance.json").read_text())["versions"],
    )
