"""The tables that the terminal shows."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.config.grid import size_text, with_size
from sbcflow.fit.findings import Check
from sbcflow.report.times import UNTIMED, Scale, untimed


def seconds(value: float) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.2g}".rstrip(".")


def p_value(value: float) -> str:
    return "–" if pd.isna(value) else "<1e-10" if value < 1e-10 else f"{value:.2g}"


def _aligned(rows: list[tuple[str, ...]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (zip(row, sides, widths, strict=True) for row in rows)
    return ["  ".join(f"{c:{side}{width}}" for c, side, width in row).rstrip() for row in padded]


def _indented(sentences: str) -> list[str]:
    return [f"    {line}" for line in textwrap.wrap(sentences, 94, break_on_hyphens=False)]


def _with_readings(table: list[str], readings: Iterable[list[str]]) -> list[str]:
    heading, *lines = table
    parts = [heading]
    for line, reading in zip(lines, readings, strict=True):
        parts += [line, *reading]
    return parts


def model_check_text(checks: pd.DataFrame) -> str:
    rows = []
    for row in rows_of(checks):
        evidence = (p_value(row["p_value"]), str(row["simulations"]))
        rows.append((row["model"], size_text(row["N"]), row["verdict"], *evidence))
    table = _aligned([("model", "N", "verdict", "p", "simulations"), *rows], "<><>>")
    return "\n".join(_with_readings(table, map(_indented, checks["reading"]))) + "\n"


def model_choice_text(choices: pd.DataFrame) -> str:
    rows, readings = [], []
    for row in rows_of(choices):
        usable = f"{row['simulations_ok']} of {row['simulations_ok'] + row['simulations_failed']}"
        names = (row["between"], row["algorithm"], size_text(row["N"]), row["verdict"])
        rows.append((*names, p_value(row["p_value"]), usable, seconds(row["median_seconds"])))
        readings.append(_indented(row["reading"]))
        if row["observed_reading"]:
            readings[-1] += _indented(f"On the observed data: {row['observed_reading']}")
    header = ("between", "algorithm", "N", "verdict", "p", "usable", "s per dataset")
    table = _with_readings(_aligned([header, *rows], "<<><>>>"), readings)
    return "\n".join(["Bayes factors:", *table]) + "\n"


def times_note(summary: pd.DataFrame) -> str:
    """Say what the times are in a table of all these cells, if their engines were recorded."""
    scale = Scale.of_summary(summary)
    if scale.is_cmdstans and untimed(summary).any():
        return f"{scale.note} A cell that is {UNTIMED} has a dash."
    return scale.note


def _points(share: float) -> str:
    return f"{100 * share:.{0 if share >= 0.0995 or not share else 1}f}"


def error(cell: Mapping[str, Any]) -> str:
    """A cell's calibration error in percentage points, with its interval if that was recorded."""
    estimate, low, high = (cell.get(k) for k in ("calibration_error", "error_low", "error_high"))
    if estimate is None:
        return "–"
    if low is None or high is None:
        return _points(estimate)
    return f"{_points(estimate)} ({_points(low)}–{_points(high)})"


def verdict(cell: Mapping[str, Any]) -> str:
    """A cell's verdict, with how much it matters if it is a fail."""
    return ", ".join(filter(None, [cell["verdict"], cell.get("severity")]))


def advice_in_words(cell: Mapping[str, Any]) -> str:
    """A cell's advice without the config that it ends in."""
    return (cell.get("advice") or "").removesuffix(cell.get("advice_config") or "").strip()


def _under_a_cell(cell: Mapping[str, Any]) -> list[str]:
    """A cell's reading and advice. The config has a line to itself, so that it can be pasted."""
    lines = _indented(cell["reading"])
    if advice := advice_in_words(cell):
        lines += _indented(f"Next: {advice}")
    return lines + [f"      {config}" for config in [cell.get("advice_config")] if config]


def _recommendation_text(recommendations: pd.DataFrame) -> list[str]:
    lines = ["", "What to use:"]
    for row in rows_of(recommendations):
        lines.append(f"{with_size(row['model'], row['N'])}: {row['algorithm'] or 'none'}")
        lines += _indented(row["reading"])
    return lines


def summary_text(summary: pd.DataFrame, recommendations: pd.DataFrame | None = None) -> str:
    if summary.empty:  # the study has only `between` blocks
        return "\n"
    header = (
        "model",
        "algorithm",
        "N",
        "verdict",
        "error, points",
        "p",
        "usable fits",
        "s per fit",
    )
    cells, rows = rows_of(summary), []
    for cell, time in zip(cells, Scale.of_summary(summary).seconds(summary), strict=True):
        names = (cell["model"], cell["algorithm"], size_text(cell["N"]))
        fits = f"{cell['fits_ok']} of {cell['fits_ok'] + cell['fits_failed']}"
        rows.append(
            (*names, verdict(cell), error(cell), p_value(cell["p_value"]), fits, seconds(time))
        )
    parts = _with_readings(_aligned([header, *rows], "<<><>>>>"), map(_under_a_cell, cells))
    if recommendations is not None:
        parts += _recommendation_text(recommendations)
    engine_notes = summary.reindex(columns=["engine_note"])["engine_note"].dropna().unique()
    if notes := [
        line for note in (times_note(summary), *engine_notes) for line in textwrap.wrap(note, 98)
    ]:
        parts += ["", *notes]
    return "\n".join(parts) + "\n"


def checks_text(checks: list[Check]) -> list[str]:
    """A line for each of a fit's checks."""
    words = {"pass": "pass", "fail": "FAIL", "inconclusive": "INCONCLUSIVE"}
    rows = [("", words[check.verdict], f"{check.name}: {check.finding}") for check in checks]
    return _aligned([*rows], "<<<")


def checks_in_brief(row: dict[Any, Any]) -> str:
    """What a fit's row in `observed.csv` says of its checks, or why the fit has none."""
    if row["status"] != "ok":
        return str(row["message"])
    kinds = {"failed": row["failed_checks"], "inconclusive": row["inconclusive_checks"]}
    return "; ".join(f"{kind}: {names}" for kind, names in kinds.items() if names) or "pass"


def observed_text(rows: list[dict[str, Any]], readings: Iterable[str], notes: list[str]) -> str:
    """Lay out rows of `observed.csv`, with a reading under each and notes under them all."""
    header = ("model", "algorithm", "distance", "noise", "elpd", "seconds", "checks")
    numbers = {"wasserstein": ".3f", "wasserstein_noise": ".3f", "elpd_loo": ".1f"}
    cells = []
    for row in rows:
        scores = ("–" if pd.isna(row[k]) else format(row[k], form) for k, form in numbers.items())
        checks = textwrap.shorten(checks_in_brief(row), 80)
        cells.append((row["model"], row["algorithm"], *scores, seconds(row["seconds"]), checks))
    table = _with_readings(_aligned([header, *cells], "<<>>>><"), map(_indented, readings))
    closing = [line for note in notes for line in textwrap.wrap(note, 98)]
    return "\n".join(["On the observed data:", *table, "", *closing]) + "\n"
