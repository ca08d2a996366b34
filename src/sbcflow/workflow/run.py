"""What happens before a run's first job, and after its last."""

import json
import logging
import os
import shutil
import sys
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.logging import logger

from sbcflow.core import lifeline
from sbcflow.core.errors import RESUME, UserError
from sbcflow.core.locks import locked
from sbcflow.core.records import remove, write_text
from sbcflow.core.writable import require_writable
from sbcflow.study.damaged import remove_damaged
from sbcflow.study.layout import Layout
from sbcflow.study.outdated import outdated_outputs, remove_outdated
from sbcflow.study.owner import Owner
from sbcflow.study.plan import Plan
from sbcflow.workflow import jobs
from sbcflow.workflow.closing import cell_without_fits, show_results
from sbcflow.workflow.progress import Progress
from sbcflow.workflow.slurm import choose_status_command
from sbcflow.workflow.start import socket_beside
from sbcflow.workflow.warm import warm_process

_WITHOUT_FITS = {"programs", "derived", "datasets", "observed", "model_check"}  # no fits to count
_WITH_VERDICTS = {"all", "tables", "figures", "report"}  # these fail if a cell has no usable fit


def _modules(plan: Plan) -> list[str]:
    """List the modules that the study's jobs will import, in the order in which they need them."""
    kinds = dict.fromkeys(jobs.MODULES.values())
    if not plan.observed_pairs:
        del kinds["observed"]
    packages = [name for each in plan.algorithms.values() for name in each.method.packages]
    return [*(f"{jobs.__name__}.{kind}" for kind in kinds), *packages]


def end_local_jobs(workflow: Any) -> None:
    """When interrupted, Snakemake cancels its jobs on a cluster, but only waits for local ones."""
    if workflow.local_exec:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                child.terminate()


class Run:
    """The Snakefile's hooks call `start`, and then `succeed` or `fail`."""

    def __init__(self, layout: Layout, workflow: Any, config_files: list[Path]) -> None:
        self._layout, self._workflow, self._config_files = layout, workflow, config_files
        self._progress: Progress | None = None
        self._stack = ExitStack()
        self._config, self._folder = layout.config, layout.folder

    @cached_property
    def _owner(self) -> Owner:
        return Owner(self._layout, self._config_files)

    def prepare(self) -> None:
        """Look at the results folder before Snakemake works out from it what is to be done."""
        self._owner.require_free()
        if self._workflow.output_settings.dryrun:
            return
        remove_damaged(self._layout)
        require_writable(outdated_outputs(self._layout))
        logger.addFilter(self._end_if_idle)

    def _end_if_idle(self, record: logging.LogRecord) -> bool:
        """Snakemake calls no hook when there is nothing to do. It only logs a line."""
        if record.msg != NOTHING_TO_BE_DONE_MSG or self._workflow.dryrun:
            return True
        print("Nothing to be done.", file=sys.stderr)
        if not (outdated := outdated_outputs(self._layout)):
            with suppress(OSError):  # results that are read-only can still be shown
                self._owner.claim()
        show_results(self._folder, outdated)
        self._require_fits()
        return False

    def _require_fits(self) -> None:
        targets = self._workflow.dag_settings.targets or ["all"]
        if _WITH_VERDICTS.intersection(targets) and (cell := cell_without_fits(self._folder)):
            print(file=sys.stderr)
            lifeline.exit_with_error(cell)

    def _take_lock(self) -> None:
        """Unlike Snakemake's own lock, this one ends with the process, however that ends."""
        try:
            self._stack.enter_context(locked(self._config.with_name("lock"), wait=False))
        except BlockingIOError:
            raise UserError(
                f"{self._folder} is in use by a run that is still going on. Wait for it, or "
                "stop it. The target `partial` gives its results so far."
            ) from None

    def start(self) -> None:
        try:
            self._start()
        except (UserError, OSError) as error:
            lifeline.exit_with_error(str(error))

    def _start(self) -> None:
        layout, targets = self._layout, self._workflow.dag_settings.targets
        if "partial" in targets:  # it only reads the study's files, so it can go beside a run
            if len(targets) > 1:
                raise UserError("ask for the target `partial` on its own.")
            self._config, self._folder = layout.partial_config, layout.partial
        require_writable(layout.folder / name for name in (".", "work", "store", "logs"))
        self._take_lock()
        choose_status_command(self._workflow.executor_settings)
        for path in (layout.errors(self._config), layout.partial):
            remove(path)
        write_text(self._config, json.dumps(layout.plan.resolved_config()))
        if "partial" not in targets:
            self._owner.claim()
            remove_outdated(layout)
            layout.inputs.begin_generations()
            remove(Path(socket_beside(str(self._config))))
            if self._workflow.local_exec:
                self._stack.enter_context(warm_process(self._config, _modules(layout.plan)))
            if not targets or set(targets) - _WITHOUT_FITS:
                self._progress = Progress(layout)
                self._progress.start()

    def _finish(self) -> None:
        if self._progress:
            self._progress.stop()
            remove(self._layout.progress)
        self._stack.close()

    def succeed(self) -> None:
        if self._progress:
            remove(self._layout.partial)
        self._finish()
        show_results(self._folder)
        self._require_fits()

    def fail(self) -> None:
        self._finish()
        if lifeline.interrupted.is_set():
            sys.exit(f"The run was interrupted. {RESUME}")
        show_results(self._folder)
        paths = sorted(self._layout.errors(self._config).glob("*.txt"), key=os.path.getmtime)
        # Many jobs may meet one fault, each in a simulation of its own.
        messages = [path.read_text(encoding="utf-8") for path in paths[-2:]]
        if shutil.disk_usage(self._layout.folder).free < 1_000_000:
            messages.append(f"the disk that holds {self._layout.folder} is full. {RESUME}")
        for message in messages or [f"a job ended with no message; see above. {RESUME}"]:
            print(f"\nError: {message}", file=sys.stderr)
            lifeline.send("error", message)
