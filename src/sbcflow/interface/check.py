"""`sbcflow check`: the model check, and then one fit of each cell. Nothing is kept."""

import os
from pathlib import Path

from sbcflow.interface import launch, trial
from sbcflow.interface.first_look import first_look
from sbcflow.report.text import model_check_text, seconds
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Plan
from sbcflow.workflow.progress import duration

# Roughly what diagnosing and ranking add to a fit, and what jobs and figures add to a cell.
_SECONDS_BESIDE_A_FIT, _SECONDS_BESIDE_A_CELL = 0.002, 3


def _models_fail(plan: Plan) -> bool:
    """Print the model checks at once where that can be done, and then as CmdStan confirms them."""
    first_look(Layout(config := trial.model_check_config(plan)))
    if plan.builds:
        print("\nCompiling, to confirm the model check against CmdStan.", flush=True)
    checks = trial.model_checks(config)
    print(model_check_text(checks), flush=True)
    return bool(checks["verdict"].eq("fail").any())


def check(path: Path) -> int:
    """Check each model, try each cell, print the whole study's time, and give the exit status."""
    plan = launch.laid_out(path).plan
    print(f"{path} is valid.", flush=True)
    if plan.model_checks and _models_fail(plan):
        return 1

    print("Making one fit of each cell.", flush=True)
    fits, cores, work = trial.one_fit_each(plan), os.cpu_count() or 1, 0.0
    for (cell, count), fit in zip(plan.fitted.items(), fits.to_dict("records"), strict=True):
        note = "".join(f" {text}" for text in (fit["message"], fit["engine_note"]) if text)
        print(f"  {cell}: {fit['status']} in {seconds(fit['seconds'])} s.{note}")
        busy = min(plan.algorithms[cell.algorithm].settings.cores(), cores)
        work += count * (fit["seconds"] + _SECONDS_BESIDE_A_FIT) * busy + _SECONDS_BESIDE_A_CELL
    total, wait = sum(plan.fitted.values()), duration(work / cores)
    print(f"At those speeds, all {total:,} fits take about {wait} on {cores} cores.")
    if any(plan.terms(cell).is_auto for cell in plan.fitted):
        print("That is at the caps of `simulations: auto`, which most cells stop short of.")
    return 0 if (fits["status"] == "ok").all() else 1
