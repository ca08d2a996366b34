"""What a study's results were made from: its config, its files and the versions of its software."""

import platform
from importlib.metadata import version
from typing import Any

from sbcflow.core.records import FORMAT_VERSION
from sbcflow.models.opening import PACKAGES
from sbcflow.study.layout import Layout

_PACKAGES = ("sbcflow", "snakemake", "numpy", "scipy", "pandas", "arviz-stats", "dynesty")


def provenance(layout: Layout) -> dict[str, Any]:
    plan, versions = layout.plan, {"python": platform.python_version()}
    versions |= {name: version(name) for name in (*_PACKAGES, *PACKAGES)}
    versions |= layout.inputs.packages()
    for model in plan.models.values():
        versions |= model.versions()
    stores = {cell: layout.store(layout.fitting(cell)).name for cell in plan.batched}
    return {
        "format_version": FORMAT_VERSION,
        "config": plan.resolved_config(),
        "versions": versions,
        "platform": platform.platform(),
        "sha256": layout.fingerprints.files,
        "cells": [{**cell._asdict(), "store": stores[cell]} for cell in plan.fitted],
        "model_checks": [
            {"model": c.model, "N": c.N, "store": stores[c]} for c in plan.model_checks
        ],
    }
