"""Run a study, or a part of one, from Python. It is given as a file, or as that file's content."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.core.errors import UserError
from sbcflow.core.writable import require_writable
from sbcflow.interface import launch, trial
from sbcflow.interface.observed import FitFolder, Observed
from sbcflow.interface.results import Results, load
from sbcflow.report.text import model_check_text
from sbcflow.study.owner import DICT_PREFIX

type Given = str | os.PathLike[str] | Mapping[str, Any]


@contextmanager
def _as_file(study: Given) -> Iterator[Path]:
    if not isinstance(study, Mapping):
        yield Path(study)
        return
    require_writable([Path()])
    with tempfile.NamedTemporaryFile("w", suffix=".json", prefix=DICT_PREFIX, dir=".") as file:
        json.dump(study, file, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        file.flush()
        yield Path(file.name)


def _made(
    path: Path,
    targets: list[str],
    arguments: Sequence[str],
    table: str,
    show_progress: bool = False,
) -> Path:
    """Run the study, and give its results folder once the named table there is current."""
    if not arguments:
        launch.captured(path, targets, show_progress=show_progress)
        return Path("results", launch.prepare(path).name)
    from sbcflow.interface.invocation import Invocation  # it imports Snakemake, which is slow

    invocation = Invocation(path, [*targets, *arguments])
    launch.captured(path, [*targets, *arguments], show_progress=show_progress)
    return invocation.current_folder(table)


def run(study: Given, *arguments: str, report: bool = True, progress: bool = True) -> Results:
    """Run a study in the working folder.

    `arguments` go to Snakemake. With `report=False`, only the tables are written. If a cell has
    no usable fit, this raises `UserError` once the files are written, and `load` opens them.
    """
    targets = [] if report else ["tables"]
    with _as_file(study) as path:
        return load(_made(path, targets, arguments, "summary.csv", show_progress=progress))


def check(study: Given) -> pd.DataFrame:
    """Make only a study's model checks, and give their table. Nothing is kept.

    This raises `AssertionError` with the readings unless every check passes, so a test needs no
    more than the call.
    """
    with _as_file(study) as path:
        if not (plan := launch.laid_out(path).plan).model_checks:
            raise UserError("the study has no model check: it is off, or no cell uses a program.")
        checks = trial.model_checks(trial.model_check_config(plan))
    if len(others := checks[checks["verdict"] != "pass"]):
        raise AssertionError(f"The model check did not pass:\n{model_check_text(others)}")
    return checks


def observe(study: Given, *arguments: str) -> Observed:
    """Make only a study's fits to observed data."""
    with _as_file(study) as path:
        if not launch.laid_out(path).plan.observed_pairs:
            raise UserError("no model in the grid has `observed`.")
        return Observed(_made(path, ["observed"], arguments, "observed.csv"))


def inspect(
    study: Given, model: str, algorithm: str, *, N: int | None = None, sim: int | None = None
) -> FitFolder:
    """Repeat one fit, by default the worst, as `sbcflow inspect` does."""
    given = {"model": model, "algorithm": algorithm, "N": N, "sim": sim}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    with _as_file(study) as path:
        command = [sys.executable, "-P", "-m", "sbcflow", "inspect", str(path), *options]
        return FitFolder(Path(launch.quietly(command)["folder"][0]))
