"""The jobs that Snakemake's rules start, each by a verb and its rule's wildcards."""

import gc
import json
import os
import pkgutil
import sys
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sbcflow.core import reads
from sbcflow.core.errors import RESUME, MachineError
from sbcflow.core.records import fingerprint, write_text
from sbcflow.fit.supervisor import run_watched
from sbcflow.fit.watch import Watch
from sbcflow.study.layout import Layout
from sbcflow.workflow.start import send_output_to

# The module that has each verb's function. Only that is imported, since figures alone take seconds.
MODULES = {
    **dict.fromkeys(["build", "simulate", "check_density", "reference"], "prepare"),
    "derive": "derive",
    "fit": "fit",
    **dict.fromkeys(["check_engine", "head_start", "time_trusted"], "engines"),
    **dict.fromkeys(["observe", "compare"], "observed"),
    **dict.fromkeys(["unused", "judge_models"], "model_check"),
    "weigh": "choices",
    "aggregate": "tables",
    **dict.fromkeys(["plot", "report", "partial"], "figures"),
}
# The jobs that run the user's code, and how many of their wildcards name the scope of its inputs.
_SCOPES = {"simulate": 1, "reference": 1}
_SCOPES |= dict.fromkeys(["fit", "head_start", "time_trusted", "observe", "weigh"], 2)


def do_job(layout: Layout, name: str, verb: str, wildcards: tuple[str, ...], watch: Watch) -> None:
    """Do a job in this process. The files that the user's code reads are recorded under `name`."""
    job = pkgutil.resolve_name(f"{__name__}.{MODULES[verb]}:{verb}")
    if verb not in _SCOPES:
        return job(layout, watch, *wildcards)
    recorder = reads.Recorder(layout.inputs, wildcards[: _SCOPES[verb]], name, watch.scratch)
    with reads.recording(recorder):
        job(layout, watch, *wildcards)


def run_job(layout: Layout, is_abandoned: Callable[[], bool], verb: str, *wildcards: str) -> None:
    """Do a job in a child process, under the supervisor."""
    work = partial(do_job, layout, uuid.uuid4().hex, verb, wildcards)
    run_watched(work, layout.plan.timeout(verb), is_abandoned)


def tune() -> None:
    """Set Python and Arrow up for the short life of a job."""
    gc.set_threshold(100_000)  # collecting often takes a tenth of the time of imports and figures
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own hoards a third more


def main(
    is_abandoned: Callable[[], bool], config: str, log: str, verb: str, *wildcards: str
) -> int:
    """Do the job of a rule's command, with its output in `log`, and give the exit status."""
    try:
        send_output_to(log)
        # Partial results begin no run, so they must look for themselves at what has changed.
        layout = Layout(json.loads(Path(config).read_text()), is_frozen=verb != "partial")
        run_job(layout, is_abandoned, verb, *wildcards)
    except Exception as error:
        message = f"{error}\n{RESUME}" if isinstance(error, MachineError | OSError) else str(error)
        print(message, file=sys.stderr)
        write_text(Layout.errors(Path(config)) / f"{fingerprint(message)}.txt", message)
        return 3
    return 0
