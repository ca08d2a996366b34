"""The page and the text that set all of a study's fits to observed data side by side."""

from pathlib import Path

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.core.records import write_text
from sbcflow.observed.comparison import why_not_compared
from sbcflow.observed.summary import Summary
from sbcflow.report.figures.observed import loo_comparison
from sbcflow.report.figures.saving import save
from sbcflow.report.figures.sheet import styled
from sbcflow.report.templates import pictures, write_page
from sbcflow.report.text import checks_in_brief, observed_text
from sbcflow.study.names import PAGE


def write_observed_page(
    folder: Path, name: str, fits: list[Summary], table: pd.DataFrame, compared: list[pd.DataFrame]
) -> None:
    """Write the page. `table` has a row for each fit, and `compared` compares models."""
    for path in folder.glob("comparison-*.p[nd][gf]"):
        path.unlink()
    shown = []
    for number, comparison in enumerate(compared, 1):
        figure = f"comparison-{number}"
        with styled():
            save(loo_comparison(comparison), folder / figure)
        shown.append((rows_of(comparison), pictures(folder, {figure: "Comparison"})))
    table = table.assign(in_brief=list(map(checks_in_brief, rows_of(table))), shade=table["checks"])
    models = {model: rows_of(rows) for model, rows in table.groupby("model", sort=False)}
    not_compared = {
        model: why_not_compared([fit for fit in fits if fit.row["model"] == model])
        for model in models
        if not any(comparison["model"].eq(model).any() for comparison in compared)
    }
    values = {"models": models, "comparisons": shown, "not_compared": not_compared}
    write_page(folder / PAGE, "observed.html", name=name, **values)
    write_text(folder / "summary.txt", observed_text(table))
