"""`sbcflow run --strict`: one verdict on a whole study, for a model's own CI."""

import json
import sys
from pathlib import Path

import pandas as pd

from sbcflow.calibration.stored import read_if_there, read_model_checks, read_table, rows_of
from sbcflow.config.grid import Cell, parse_size, with_size
from sbcflow.interface import launch
from sbcflow.interface.invocation import Invocation
from sbcflow.stats.uniformity import holm


def reasons_to_fail(summary: pd.DataFrame, alpha: float) -> list[str]:
    """Give a sentence for each cell that keeps the study from passing, after Holm's correction.

    Without that, a study of twenty correct cells would fail two times in three.
    """
    adjusted, found = holm(summary["p_value"].fillna(1).to_numpy(float)), []
    for row, p_value in zip(summary.to_dict("records"), adjusted, strict=True):
        cell = Cell(row["model"], row["algorithm"], parse_size(str(row["N"])))
        if p_value < alpha:
            found.append(f"{cell} fails, with an adjusted p-value of {p_value:.2g}.")
        elif pd.notna(row["doubts"]):
            found.append(f"{cell} is inconclusive: {row['doubts']}.")
    return found


def strict(path: Path, arguments: list[str]) -> int:
    """Run the study with these arguments for Snakemake, judge it, and give the exit status."""
    invocation = Invocation(path, arguments, strict=True)
    if status := launch.snakemake(path, arguments, strict=True):
        return status
    folder = invocation.current_folder("summary.csv")
    alpha = json.loads((folder / "provenance.json").read_text())["config"]["alpha"]
    verdicts = read_table(folder, "summary")
    if (choices := read_if_there(folder, "model_choice")) is not None:
        verdicts = pd.concat([verdicts, choices.rename(columns={"between": "model"})])
    found = reasons_to_fail(verdicts, alpha)
    if (checks := read_model_checks(folder)) is not None:
        failed = rows_of(checks[checks["verdict"] == "fail"])
        found[:0] = [f"{with_size(r['model'], r['N'])} fails its model check." for r in failed]
    for line in found or ["every cell passes, with Holm's correction across the cells."]:
        print(f"Strict: {line}", file=sys.stderr)
    return 1 if found else 0
