"""`sbcflow check`: the study with one simulation in each cell, in a folder that is then removed."""

import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pandas as pd

from sbcflow.interface import launch
from sbcflow.report.text import seconds
from sbcflow.study.plan import Plan
from sbcflow.workflow.progress import duration

# Roughly what diagnosing and ranking add to a fit, and what jobs and figures add to a cell.
_SECONDS_BESIDE_A_FIT, _SECONDS_BESIDE_A_CELL = 0.002, 3


def _one_fit_each(plan: Plan) -> pd.DataFrame:
    config = plan.resolved_config()
    config.update(name=f"check-{uuid.uuid4().hex[:8]}", stop_early=False)
    config["grid"] = [block | {"simulations": 1} for block in config["grid"]]
    # A fixed seed shows only beside a second dataset, which must be simulated.
    for block, given in zip(config["grid"], plan.resolved_config()["grid"], strict=True):
        if any(plan.algorithms[name].runs_user_code for name in block["algorithms"]):
            block["simulations"] = min(given["simulations"], 2)
    for model in config["models"].values():
        if model["observed"] and not plan.origins:  # only posterior SBC needs the long reference
            model.update(reference=False, reference_model=None)
    folder = Path("results", config["name"])
    try:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(config, file)
            file.flush()
            launch.captured(Path(file.name), ["aggregate", "observed"])
        return (
            pd.read_parquet(folder / "fits.parquet").query("sim == 0").fillna({"engine_note": ""})
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check(path: Path) -> int:
    """Try each cell, print the time that the whole study would take, and give the exit status."""
    plan = launch.laid_out(path).plan
    print(f"{path} is valid. Compiling, simulating and making one fit of each cell.", flush=True)

    fits, cores, work = _one_fit_each(plan), os.cpu_count() or 1, 0.0
    for (cell, count), fit in zip(plan.cells.items(), fits.to_dict("records"), strict=True):
        note = "".join(f" {text}" for text in (fit["message"], fit["engine_note"]) if text)
        print(f"  {cell}: {fit['status']} in {seconds(fit['seconds'])} s.{note}")
        busy = min(plan.algorithms[cell.algorithm].settings.cores(), cores)
        work += count * (fit["seconds"] + _SECONDS_BESIDE_A_FIT) * busy + _SECONDS_BESIDE_A_CELL
    total, wait = sum(plan.cells.values()), duration(work / cores)
    print(f"At those speeds, all {total:,} fits take about {wait} on {cores} cores.")
    return 0 if (fits["status"] == "ok").all() else 1
