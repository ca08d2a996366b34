"""The tables that end a run."""

import textwrap

import pandas as pd

from sbcflow.config.grid import size_text


def seconds(value: float) -> str:
    return (
        "–" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:#.2g}".rstrip(".")
    )


def p_value(value: float) -> str:
    return "–" if pd.isna(value) else "<1e-10" if value < 1e-10 else f"{value:.2g}"


def _aligned(rows: list[tuple[str, ...]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (zip(row, sides, widths, strict=True) for row in rows)
    return ["  ".join(f"{c:{side}{width}}" for c, side, width in row).rstrip() for row in padded]


def summary_text(summary: pd.DataFrame) -> str:
    header = ("model", "algorithm", "N", "verdict", "p", "usable fits", "failed", "s per fit")
    rows = [
        (
            *(row["model"], row["algorithm"], size_text(row["N"]), row["verdict"]),
            *(
                p_value(row["p_value"]),
                f"{row['fits_ok']} of {row['fits_ok'] + row['fits_failed']}",
            ),
            *(str(row["fits_failed"]), seconds(row["median_seconds"])),
        )
        for row in summary.to_dict("records")
    ]
    heading, *lines = _aligned([header, *rows], "<<><>>>>")
    parts = [heading]
    for line, reading in zip(lines, summary["reading"], strict=True):
        parts += [line, *(f"    {part}" for part in textwrap.wrap(reading, 94))]
    return "\n".join(parts) + "\n"


def observed_text(observed: pd.DataFrame) -> str:
    header = ("model", "algorithm", "distance", "noise", "elpd", "failed checks")
    numbers = {"wasserstein": ".3f", "wasserstein_noise": ".3f", "elpd_loo": ".1f"}
    rows = [
        (
            *(row["model"], row["algorithm"]),
            *("–" if pd.isna(row[k]) else format(row[k], form) for k, form in numbers.items()),
            textwrap.shorten(row["trouble"] or "none", 60),
        )
        for row in observed.to_dict("records")
    ]
    return "\n".join(["On the observed data:", *_aligned([header, *rows], "<<>>><")]) + "\n"
