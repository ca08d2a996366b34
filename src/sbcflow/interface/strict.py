"""`sbcflow run --strict`: one verdict on a whole study, for a model's own CI."""

import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
from snakemake.cli import parse_args, parse_config

from sbcflow.calibration.stored import read_table
from sbcflow.config.grid import Cell, parse_size
from sbcflow.errors import UserError
from sbcflow.interface import launch
from sbcflow.stats.uniformity import holm
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.plan import Plan
from sbcflow.workflow.rules import merged_config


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


def _last_start(layout: Layout) -> int | None:
    """Each run that does any work begins by writing this file anew."""
    return layout.config.stat().st_mtime_ns if layout.config.exists() else None


def strict(path: Path, arguments: list[str]) -> int:
    """Run the study with these arguments for Snakemake, judge it, and give the exit status."""
    launch.prepare(path)
    words = launch.command(path, arguments, strict=True)
    options = parse_args(words[words.index("--snakefile") :])[1]
    if options.dryrun or options.touch:
        raise UserError("--strict judges a study that it has run, so it takes no dry run.")
    config = merged_config(options.configfile, parse_config(options.config))
    folder = options.directory or "."
    with chdir(folder):
        before = _last_start(layout := Layout(Plan(config)))
    if status := launch.snakemake(path, arguments, strict=True):
        return status

    with chdir(folder):
        # Many of Snakemake's options and targets end well and leave the tables as they were.
        plan = Plan(config, is_frozen=_last_start(layout) != before)
        if not (
            layout.stamp(plan.tables_digest).exists() and (plan.folder / "summary.csv").exists()
        ):
            raise UserError("--strict needs current tables, which this command did not make.")
        found = objections(read_table(plan.folder, "summary"), plan.study.alpha)
    for line in found or ["every cell passes, with Holm's correction across the cells."]:
        print(f"Strict: {line}", file=sys.stderr)
    return 1 if found else 0
