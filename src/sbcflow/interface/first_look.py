"""A model check in this command's own child process, with nothing compiled and nothing stored."""

import itertools
import os
from functools import partial

from sbcflow.calibration.model_check import ModelCheck
from sbcflow.calibration.stopping import Monitor
from sbcflow.config.grid import Cell, with_size
from sbcflow.core.errors import MachineError, blaming
from sbcflow.fit.rank_files import rank_table
from sbcflow.fit.supervisor import run_watched
from sbcflow.fit.unused import MOST_DATASETS
from sbcflow.fit.watch import Watch
from sbcflow.report.text import model_check_text
from sbcflow.study.layout import Layout
from sbcflow.workflow.batch import Batch
from sbcflow.workflow.jobs.model_check import table_of, usage_of
from sbcflow.workflow.jobs.prepare import simulations


def judge(layout: Layout, check: Cell, watch: Watch) -> ModelCheck:
    """Simulate, search for unused data, and run chains until the check stops."""
    sims, study = range(layout.plan.model_checks[check]), layout.plan.study_of(check)
    batch, monitor = Batch(layout, check, sims, watch), Monitor(study.alpha, study.rank_draws)
    simulate = partial(simulations, layout, watch, check.model, check.N)
    first, rows = list(simulate(sims[:MOST_DATASETS])), []
    usage = usage_of(batch.fitter.fitting, lambda: first, watch)
    for simulation in itertools.chain(first, simulate(sims[MOST_DATASETS:])):
        with blaming(batch.functions.place_of(simulation.seeds)):
            fit = batch.fitter.make(simulation, batch.fitter.fingerprint(simulation))
            rows.append(row := batch.row(fit, simulation))
        monitor.add(row["status"], row["quantity"], row.get("rank"))
        if monitor.has_stopped:
            break
    return ModelCheck.of_rows(layout.plan, check, rank_table(rows), usage)


def _show(layout: Layout, check: Cell, watch: Watch) -> None:
    try:
        print(model_check_text(table_of([judge(layout, check, watch)])), end="", flush=True)
    except MachineError:  # some chain has turned to the trusted engine, which is not built yet
        print(f"{with_size(check.model, check.N)} can be checked only once it is compiled.")


def first_look(layout: Layout) -> None:
    """Print the result of each model check that needs nothing to be compiled."""
    plan, parent = layout.plan, os.getppid()
    checks = [
        check
        for check in plan.model_checks
        if plan.fitting(check).has_fast_draws
        and not (check.model in plan.origins or plan.builds_to_simulate(check.model))
    ]
    if checks:
        print("The model check, before anything is compiled:", flush=True)
    for check in checks:
        work = partial(_show, layout, check)
        run_watched(work, plan.study.timeout, lambda: os.getppid() != parent)
