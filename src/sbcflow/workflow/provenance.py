"""What a study's results were made from."""

import platform
from importlib.metadata import version
from typing import Any

from sbcflow.stan import sources
from sbcflow.store import FORMAT_VERSION
from sbcflow.workflow.layout import Layout

_PACKAGES = (
    *("sbcflow", "snakemake", "cmdstanpy", "numpy", "scipy", "pandas", "arviz-stats"),
    *("stanli", "bridgestan", "dynesty"),
)


def provenance(layout: Layout) -> dict[str, Any]:
    plan = layout.plan
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    versions |= plan.inputs.packages()
    if layout.programs():
        versions["cmdstan"] = sources.cmdstan_version()
    return {
        "format_version": FORMAT_VERSION,
        "config": plan.resolved_config(),
        "versions": versions,
        "platform": platform.platform(),
        "sha256": plan.file_digests,
        "cells": [{**cell._asdict(), "store": layout.store(cell).name} for cell in plan.cells],
    }
