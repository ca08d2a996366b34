"""The tables that the terminal shows."""

import textwrap
from collections.abc import Iterable
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.config.grid import size_text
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


def _with_readings(table: list[str], readings: Iterable[str]) -> list[str]:
    heading, *lines = table
    parts = [heading]
    for line, reading in zip(lines, readings, strict=True):
        parts += [line, *(f"    {part}" for part in textwrap.wrap(reading, 94))]
    return parts


def model_check_text(checks: pd.DataFrame) -> str:
    rows = []
    for row in rows_of(checks):
        evidence = (p_value(row["p_value"]), str(row["simulations"]))
        rows.append((row["model"], size_text(row["N"]), row["verdict"], *evidence))
    table = _aligned([("model", "N", "verdict", "p", "simulations"), *rows], "<><>>")
    return "\n".join(_with_readings(table, checks["reading"])) + "\n"


def times_note(summary: pd.DataFrame) -> str:
    """Say what the times are in a table of all these cells, if their engines were recorded."""
    scale = Scale.of_summary(summary)
    if scale.is_cmdstans and untimed(summary).any():
        return f"{scale.note} A cell that is {UNTIMED} has a dash."
    return scale.note


def summary_text(summary: pd.DataFrame) -> str:
    header = ("model", "algorithm", "N", "verdict", "p", "usable fits", "failed", "s per fit")
    rows = []
    times = Scale.of_summary(summary).seconds(summary)
    for row, time in zip(summary.to_dict("records"), times, strict=True):
        cell = (row["model"], row["algorithm"], size_text(row["N"]))
        usable, failed = row["fits_ok"], row["fits_failed"]
        fits = (f"{usable} of {usable + failed}", str(failed), seconds(time))
        rows.append((*cell, row["verdict"], p_value(row["p_value"]), *fits))
    parts = _with_readings(_aligned([header, *rows], "<<><>>>>"), summary["reading"])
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


def observed_text(observed: pd.DataFrame) -> str:
    header = ("model", "algorithm", "distance", "noise", "elpd", "checks")
    numbers = {"wasserstein": ".3f", "wasserstein_noise": ".3f", "elpd_loo": ".1f"}
    rows = []
    for row in observed.to_dict("records"):
        scores = ("–" if pd.isna(row[k]) else format(row[k], form) for k, form in numbers.items())
        checks = textwrap.shorten(checks_in_brief(row), 80)
        rows.append((row["model"], row["algorithm"], *scores, checks))
    return "\n".join(["On the observed data:", *_aligned([header, *rows], "<<>>><")]) + "\n"
