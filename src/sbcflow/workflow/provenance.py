"""What a study's results were made from."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sbcflow import usercode
from sbcflow.stan import sources
from sbcflow.store import FORMAT_VERSION
from sbcflow.workflow.layout import Layout

_PACKAGES = ("sbcflow", "snakemake", "cmdstanpy", "numpy", "scipy", "pandas", "arviz-stats")


def provenance(layout: Layout) -> dict[str, Any]:
    plan, config = layout.plan, layout.plan.resolved_config()
    files = {*usercode.named_files([config["models"], config["algorithms"]])}
    for path in [path for path in files if path.suffix == ".py"]:
        files.update(usercode.imported_files(path))
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    for model in {cell.model for cell in plan.cells if plan.uses_stan(cell)}:
        files.update(sources.source_files(plan.study.models[model]))
        versions["cmdstan"] = sources.cmdstan_version()
    return {
        "format_version": FORMAT_VERSION,
        "config": config,
        "versions": versions,
        "platform": platform.platform(),
        "sha256": dict(sorted((_shown(path), usercode.file_digest(path)) for path in files)),
        "cells": [{**cell._asdict(), "store": layout.store(cell).name} for cell in plan.cells],
    }


def _shown(path: Path) -> str:
    return os.path.relpath(path.resolve())
