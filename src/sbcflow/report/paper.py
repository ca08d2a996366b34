"""What a paper needs of a study: its summary as a LaTeX table, and a paragraph on its methods."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.config.grid import size_text, with_size
from sbcflow.report import text
from sbcflow.report.citations import OF_METHODS, REFERENCES
from sbcflow.report.times import STANS_ENGINES, Scale, spelt
from sbcflow.study.plan import Plan

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--", "-": "{-}"}
)
_HEADINGS = ("Model", "Algorithm", "$N$", "Fits", "Verdict", "Error", "Within", "Seconds")
_ROWS_IN_A_TABLE = 35  # a float cannot run over a page


def _latex_row(cell: dict[str, Any], seconds: float) -> str:
    usable, failed = cell["fits_ok"], cell["fits_failed"]
    fits = f"{usable}/{usable + failed}" if failed else str(usable)
    names = (cell["model"], cell["algorithm"], size_text(cell["N"]).replace("-", "–"), fits)
    within = cell["within_tolerance"].replace("not settled", "?")
    result = (cell["verdict"], text.error(cell), within, text.seconds(seconds))
    return " & ".join(part.translate(_ESCAPES) for part in (*names, *result)) + r" \\"


def latex_table(summary: pd.DataFrame, alpha: float, tolerance: float) -> str:
    """Write the summary for `\\input`. It needs no package."""
    scale = Scale.of_summary(summary)
    rows = list(map(_latex_row, rows_of(summary), scale.seconds(summary)))
    caption = (
        "Simulation-based calibration. Fits are the usable ones, out of all if some failed. The "
        f"verdict is at level {alpha:g}. Error is the widest gap between any quantity's rank ECDF "
        f"and uniform, in percentage points, with a {100 * (1 - alpha):g}% interval. Within says "
        f"whether every interval's coverage is within {100 * tolerance:g} points of nominal, with "
        "? where neither is shown. Seconds are of the median fit"
        f"{f', {scale.label}' if scale.label else ''}."
    ).translate(_ESCAPES)
    lines = []
    for start in range(0, len(rows), _ROWS_IN_A_TABLE):
        lines += [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        lines += [
            rf"\caption{{{'Continued.' if start else caption}}}\smallskip",
            r"\begin{tabular}{llrrlrlr}",
        ]
        lines += [r"\hline", " & ".join(_HEADINGS) + r" \\", r"\hline"]
        lines += [
            *rows[start : start + _ROWS_IN_A_TABLE],
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _algorithm(plan: Plan, name: str) -> str:
    settings = plan.algorithms[name].as_entry()
    method = OF_METHODS.get(key := settings.pop("method"), key)
    if settings.get("psis"):
        method += ", with Pareto-smoothed importance sampling; Vehtari et al. 2024"
    given = ", ".join(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items())
    return f"{name} ({method}; {given})" if given else f"{name} ({method})"


def _on_ranks(plan: Plan) -> Iterator[str]:
    study = plan.study
    yield (
        f"Each true value was ranked among {study.rank_draws} draws. The ranks were tested for "
        "uniformity (Säilynoja et al. 2022) and compared between halves of the simulations, at a "
        f"level of {study.alpha:g} over all the quantities of one model, algorithm and N"
    )
    is_auto = [plan.terms(cell).is_auto for cell in plan.cells]
    if any(is_auto):
        yield (
            f"Simulations {'' if all(is_auto) else 'of some algorithms '}were added in waves until "
            "the error was shown to be within the tolerance or beyond it, or a cap was reached, "
            "with Bonferroni's correction for the waves"
        )
    if study.stop_early and not all(is_auto):
        yield "Simulation stopped early if an e-process rejected uniformity (Arnold et al. 2023)"
    yield (
        "The calibration error is the widest gap between any quantity's rank ECDF and uniform. An "
        "algorithm counted as good enough if the coverage of all its one-sided and central "
        f"intervals was shown to be within {100 * study.tolerance:g} percentage points of nominal, "
        "with Bonferroni's correction for the algorithms compared"
    )


def _sentences(plan: Plan, summary: pd.DataFrame, versions: dict[str, str]) -> Iterator[str]:
    study, made = plan.study, summary["fits_ok"] + summary["fits_failed"]
    yield (
        "We assessed each algorithm by simulation-based calibration (Talts et al. 2018; Modrák et "
        f"al. 2023), with sbcflow {versions['sbcflow']} and Snakemake {versions['snakemake']} "
        f"(Mölder et al. 2021), from the seed {study.seed}"
    )
    for model in summary["model"].unique():
        sizes = ", ".join(str(size) for size in plan.sizes(model) if size is not None)
        counts = made[summary["model"] == model]
        count = " to ".join(f"{n:,}" for n in sorted({counts.min(), counts.max()}))
        source = "its posterior given the observed data" if model in plan.origins else "its prior"
        yield (
            f"For the model {model}{f' at N = {sizes}' if sizes else ''}, each algorithm fitted "
            f"{count} datasets, simulated from {source}"
        )
    for (between, size), datasets in {(c.between, c.N): n for c, n in plan.choices.items()}.items():
        yield (
            f"To test the Bayes factors between {with_size(' and '.join(between), size)}, we drew "
            f"one of these models at random for each of {datasets:,} datasets, fitted them all, "
            "and compared their posterior probabilities with how often each was true, at a level "
            f"of {study.alpha:g}"
        )
    described = (_algorithm(plan, name) for name in dict.fromkeys(c.algorithm for c in plan.fitted))
    yield f"The algorithms, with default settings unless stated, were {'; '.join(described)}"
    engines = sorted(set(summary["engine"].dropna()) - {"python"})
    named = {name: f"{spelt(name)} {versions.get(name, '')}".strip() for name in engines}
    if of_stan := [named.pop(name) for name in engines if name in STANS_ENGINES]:
        yield f"Stan's algorithms (Carpenter et al. 2017) ran in {' and '.join(of_stan)}"
    if named:
        yield f"Models in Python were fitted by the algorithms of {' and '.join(named.values())}"
    if failed := summary["fits_failed"].sum():
        yield f"Of {made.sum():,} fits, {failed:,} failed and were left out"
    if plan.cells:
        yield from _on_ranks(plan)
    if plan.model_checks:
        yield (
            "Programs were tested against their simulators by short chains through the true "
            "values (Gandy and Scott 2020)"
        )
    if summary["partial"].any():
        yield "These results are partial: the study had not finished"


def methods_text(plan: Plan, summary: pd.DataFrame, versions: dict[str, str]) -> str:
    """Describe this study in a paragraph of plain text, followed by the works that it cites."""
    paragraph = ". ".join(_sentences(plan, summary, versions)) + "."
    cited = [reference for key, reference in sorted(REFERENCES.items()) if key in paragraph]
    wrapped = textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)
    return "\n".join([wrapped, "", *cited]) + "\n"
