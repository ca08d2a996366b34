"""`sbcflow run --strict`: one verdict on a whole study, for a model's own CI."""

import json
import sys
from pathlib import Path

import pandas as pd

from sbcflow.calibration.stored import read_table
from sbcflow.config.grid import Cell, parse_size
from sbcflow.errors import UserError
from sbcflow.interface.launch import results_folder
from sbcflow.stats.uniformity import holm

_LEAVES_TABLES_OUT = {
    *("-n", "--dry-run", "--dryrun"),
    *("partial", "programs", "datasets", "fits", "observed"),
}


def objections(summary: pd.DataFrame, alpha: float) -> list[str]:
    """Without the correction, a study of twenty correct cells would fail two times in three."""
    adjusted, found = holm(summary["p_value"].fillna(1).to_numpy(float)), []
    for row, p_value in zip(summary.to_dict("records"), adjusted, strict=True):
        cell = Cell(row["model"], row["algorithm"], parse_size(str(row["N"])))
        if p_value < alpha:
            found.append(f"{cell} fails, with an adjusted p-value of {p_value:.2g}.")
        elif pd.notna(row["doubts"]):
            found.append(f"{cell} is inconclusive: {row['doubts']}.")
    return found


def strict(path: Path, arguments: list[str]) -> int:
    """The exit status, once the study has run with these arguments for Snakemake."""
    if conflict := _LEAVES_TABLES_OUT & {*arguments}:
        raise UserError(f"--strict needs the study's tables, which {conflict.pop()} does not make.")
    folder = results_folder(path, arguments)
    alpha = json.loads((folder / "provenance.json").read_text())["config"]["alpha"]
    found = objections(read_table(folder, "summary"), alpha)
    for line in found or ["every cell passes, with Holm's correction across the cells."]:
        print(f"Strict: {line}", file=sys.stderr)
    return 1 if found else 0
