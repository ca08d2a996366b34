"""The page and the text that set all of a study's fits to observed data side by side."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.core.records import write_text
from sbcflow.observed.comparison import why_not_compared
from sbcflow.observed.summary import Summary
from sbcflow.report.answer import observed_answer, reference_reading, seeds_reading
from sbcflow.report.figures.margins import forest
from sbcflow.report.figures.observed import loo_comparison
from sbcflow.report.figures.saving import save
from sbcflow.report.figures.sheet import styled
from sbcflow.report.observed_fit import MARGINALS
from sbcflow.report.templates import pictures, write_page
from sbcflow.report.text import checks_in_brief
from sbcflow.study.colours import Look
from sbcflow.study.names import PAGE, REFERENCE, forest_plot


def _section(
    folder: Path, model: str, fits: list[Summary], reference: Summary | None, looks: dict[str, Look]
) -> dict[str, Any]:
    """Draw one model's forest plot, and give all that the page shows of that model."""
    with styled():
        if figure := forest(model, fits, reference, looks):
            save(figure, folder / forest_plot(model))
    rows = [f.row | {"in_brief": checks_in_brief(f.row), "shade": f.row["checks"]} for f in fits]
    titles = {f"{row['algorithm']}/{MARGINALS}": f"Marginals of {row['algorithm']}" for row in rows}
    return {
        "rows": rows,
        "readings": {fit.row["algorithm"]: seeds_reading(fit) for fit in fits},
        "reference_reading": reference_reading(model, reference),
        "reference_folder": reference and f"{reference.row['model']}/{REFERENCE}",
        "figures": pictures(folder, {forest_plot(model): "Forest plot"})
        + pictures(folder / model, titles),
    }


def write_observed_page(
    folder: Path,
    name: str,
    fits: list[Summary],
    references: dict[str, Summary],
    compared: list[pd.DataFrame],
    looks: dict[str, Look],
) -> None:
    """Write the page and the text. `references` go by model, and `compared` compares models."""
    for stem in ("comparison-*", forest_plot("*")):
        for path in filter(Path.is_file, folder.glob(f"{stem}.p[nd][gf]")):
            path.unlink()
    shown = []
    for number, comparison in enumerate(compared, 1):
        figure = f"comparison-{number}"
        with styled():
            save(loo_comparison(comparison), folder / figure)
        shown.append((rows_of(comparison), pictures(folder, {figure: "Comparison"})))
    by_model: dict[str, list[Summary]] = defaultdict(list)
    for fit in fits:
        by_model[fit.row["model"]].append(fit)
    models = {
        model: _section(folder, model, of_model, references.get(model), looks)
        for model, of_model in by_model.items()
    }
    not_compared = {
        model: why_not_compared(of_model)
        for model, of_model in by_model.items()
        if not any(comparison["model"].eq(model).any() for comparison in compared)
    }
    values = {"models": models, "comparisons": shown, "not_compared": not_compared}
    write_page(folder / PAGE, "observed.html", name=name, **values)
    write_text(folder / "summary.txt", observed_answer(fits, references))
