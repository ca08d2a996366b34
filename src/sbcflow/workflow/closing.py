"""The lines that close a run: the verdicts, where the results are, and any cell that has none."""

import csv
from collections.abc import Sequence
from pathlib import Path

from sbcflow.config.grid import Cell, parse_size

_TEXTS = ("model_check.txt", "summary.txt", "observed/summary.txt")
_PLACES = {
    "report.html": "Report",
    "observed/index.html": "Observed",
    "figures": "Figures",
    "summary.csv": "Table",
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
        if _is_current(path, outdated):
            print(f"\n{path.read_text(encoding='utf-8')}", end="", flush=True)
    show_places(folder, outdated)


def cell_without_fits(folder: Path) -> str | None:
    """Name the first cell in the folder's tables that has no usable fit, and say why."""
    if not (summary := folder / "summary.csv").exists():  # as after Snakemake's `--until`
        return None
    with summary.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["fits_ok"] == "0":
                cell = Cell(row["model"], row["algorithm"], parse_size(row["N"]))
                return f"{cell}: {row['reading']}"
    return None
