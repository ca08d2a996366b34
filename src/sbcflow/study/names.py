"""The names of the files that people open in a results folder."""

from pathlib import Path

from sbcflow.config.grid import Size, size_folder

TABLES: tuple[str, ...] = (
    *("summary.csv", "calibration.csv", "coverage.csv", "ranks.parquet", "fits.parquet"),
    *("recommendation.csv", "recalibration.csv"),
    *("summary.txt", "summary.tex", "methods.txt", "provenance.json"),
)
DERIVED_NOTE = "about-these-programs.txt"
MODEL_CHECK_FILES = ("model_check.csv", "model_check.txt")
CHOICE_FILES = ("model_choice.csv", "model_choice.txt", "evidences.csv")
CHOICE_FIGURE = "model_choice"
CHOICE_FIGURE_FILES = [f"figures/{CHOICE_FIGURE}.{kind}" for kind in ("png", "pdf")]
OBSERVED_FILES = (
    *("observed.csv", "predictive.csv", "distances.csv", "comparison.csv"),
    *("seeds.csv", "references.csv", "observed/index.html", "observed/summary.txt"),
)
STUDY_FIGURES = {"overview": "Calibration error against time", "calibration_by_N": "Against N"}
"""The figures of a whole study, with their titles in the report."""
STUDY_FIGURE_FILES = [f"figures/{name}.{kind}" for name in STUDY_FIGURES for kind in ("png", "pdf")]
PAGE = "index.html"
REFERENCE = "@reference"
"""The folder of a model's reference, beside its algorithms'. No config can give this name."""


def forest_plot(model: str) -> str:
    """Name a model's forest plot in the folder `observed`, without the file's ending."""
    return f"forest-{model}"


def figures_folder(model: str, size: Size) -> Path:
    return Path("figures", model, size_folder(size))
