"""The summary table that ends a run."""

import textwrap

import pandas as pd

from sbcflow.config.grid import size_text


def seconds(value: float) -> str:
    return (
        "–" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:#.2g}".rstrip(".")
    )


def p_value(value: float) -> str:
    return "–" if pd.isna(value) else "<1e-10" if value < 1e-10 else f"{value:.2g}"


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
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: tuple[str, ...]) -> str:
        aligned = zip(cells, "<<><>>>>", widths, strict=True)
        return "  ".join(f"{cell:{side}{width}}" for cell, side, width in aligned)

    lines = [line(header)]
    for row, reading in zip(rows, summary["reading"], strict=True):
        lines += [line(row), *(f"    {part}" for part in textwrap.wrap(reading, 94))]
    return "\n".join(lines) + "\n"
