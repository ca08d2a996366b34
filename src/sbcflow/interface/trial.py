"""Run parts of a study in a results folder that is then removed, and leave its own alone."""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import read_table
from sbcflow.interface import launch
from sbcflow.study.plan import Plan

MOST_SIMULATIONS = 1000


def _of_a_trial(plan: Plan, simulations: list[int]) -> dict[str, Any]:
    """Give the config under a new name, with so many simulations in each block."""
    config = plan.resolved_config()
    config.update(name=f"check-{uuid.uuid4().hex[:8]}", stop_early=False)
    blocks = zip(config["grid"], simulations, strict=True)
    config["grid"] = [
        block | {"simulations": count, "max_simulations": None} for block, count in blocks
    ]
    for model in config["models"].values():
        if model["observed"]:
            model["seeds"] = 1
        if model["observed"] and not plan.origins:  # only posterior SBC needs the long reference
            model.update(reference=False, reference_model=None)
    return config


@contextmanager
def _results(config: dict[str, Any], targets: list[str]) -> Iterator[Path]:
    folder = Path("results", config["name"])
    try:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(config, file)
            file.flush()
            launch.captured(Path(file.name), targets)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def model_check_config(plan: Plan) -> dict[str, Any]:
    """A trial's model check is the study's, but a large cell does not make it longer."""
    sizes = [min(block.most_simulations, MOST_SIMULATIONS) for block in plan.study.grid]
    return _of_a_trial(plan, sizes)


def model_checks(config: dict[str, Any]) -> pd.DataFrame:
    with _results(config, ["model_check"]) as folder:
        return read_table(folder, "model_check")


def one_fit_each(plan: Plan) -> pd.DataFrame:
    """Give each cell's first row of `fits.parquet`, having also fitted any observed data."""
    sizes = []
    for block in plan.study.grid:
        # A fixed seed shows only beside a second dataset, which must be simulated.
        runs_user_code = any(plan.algorithms[name].runs_user_code for name in block.algorithms)
        sizes.append(min(block.most_simulations, 2 if runs_user_code else 1))
    config = _of_a_trial(plan, sizes) | {"model_check": False}
    with _results(config, ["aggregate", "observed"]) as folder:
        fits = pd.read_parquet(folder / "fits.parquet")
    return fits.query("sim == 0").fillna({"engine_note": ""})
