"""Adapt Snakemake's Slurm plugin to a cluster that keeps no accounts of its jobs."""

import subprocess
from contextlib import suppress
from typing import Any


def choose_status_command(executor_settings: Any) -> None:
    """The plugin asks `sacct` wherever that is installed, and waits for ever if it is disabled."""
    if getattr(executor_settings, "status_command", None) != "sacct":
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run(["sacct", "--starttime=now"], capture_output=True, timeout=30)
        if b"accounting storage is disabled" in answer.stderr:
            executor_settings.status_command = "squeue"
