"""The lines that close a run: the verdicts, where the results are, and any cell that has none."""

import csv
from collections.abc import Sequence
from pathlib import Path

from sbcflow.config.grid import Cell, parse_size

_TEXTS = ("model_check.txt", "summary.txt", "model_choice.txt", "observed/summary.txt")
# The tables of verdicts, with the columns that name the models and count what was usable.
_VERDICTS = {"summary.csv": ("model", "fits_ok"), "model_choice.csv": ("between", "simulations_ok")}
_PLACES = {
    "report.html": "Report",
    "observed/index.html": "Observed",
    "figures": "Figures",
    "summary.csv": "Table",
    "model_choice.csv": "Choice",
    "derived": "Derived",
}


def _is_current(path: Path, outdated: Sequence[Path]) -> bool:
    return path.exists() and not any(output.is_relative_to(path) for output in outdated)


def show_places(folder: Path, outdated: Sequence[Path] = ()) -> None:
    places = [(label, folder / name) for name, label in _PLACES.items()]
    if lines := [
        f"{label + ':':10}{path}" for label, path in places if _is_current(path, outdated)
    ]:
        print("", *lines, sep="\n", flush=True)


def show_results(folder: Path, outdated: Sequence[Path] = ()) -> None:
    """Print what `folder` holds, but nothing that is outdated or holds something outdated."""
    for path in (folder / name for name in _TEXTS):
        if _is_current(path, outdated) and (text := path.read_text(encoding="utf-8")).strip():
            print(f"\n{text}", end="", flush=True)
    show_places(folder, outdated)


def cell_without_fits(folder: Path) -> str | None:
    """Name the first cell in the folder's tables that has no usable fit, and say why."""
    for name, (model, usable) in _VERDICTS.items():
        if not (path := folder / name).exists():  # as after Snakemake's `--until`
            continue
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if row[usable] == "0":
                    cell = Cell(row[model], row["algorithm"], parse_size(row["N"]))
                    return f"{cell}: {row['reading']}"
    return None
