"""`sbcflow inspect`: make one fit of a study again, and keep all of it."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sbcflow.calibration.stored import read_table
from sbcflow.config.grid import Cell, matching, size_text
from sbcflow.core import lifeline
from sbcflow.core.errors import MachineError, UserError, blaming, listed
from sbcflow.fit.checks import checks_of
from sbcflow.fit.derived import Derived
from sbcflow.fit.findings import Check, gap_check
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.fit.supervisor import run_watched
from sbcflow.fit.watch import Watch
from sbcflow.interface import launch
from sbcflow.report.close_up import CloseUp
from sbcflow.report.text import checks_text
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.layout import Layout
from sbcflow.study.names import PAGE
from sbcflow.study.plan import Plan
from sbcflow.workflow.batch import Batch
from sbcflow.workflow.jobs import run_job
from sbcflow.workflow.jobs.engines import write_engine_check
from sbcflow.workflow.jobs.prepare import simulations


def choose_cell(plan: Plan, model: str, algorithm: str, size: int | None) -> Cell:
    """The cell that the user means. N may be left out if the grid has only one for the pair."""
    if model in {each.model for each in plan.candidates.values()} - {c.model for c in plan.cells}:
        raise UserError(
            f"{model} is only in a `between` block. To inspect it, give it a block of its own."
        )
    cells = matching(plan.cells, model=model, algorithm=algorithm, N=size)
    if len(cells) > 1:
        raise UserError(f"give --N, one of {listed(size_text(cell.N) for cell in cells)}.")
    return cells[0]


def _rows_of_cell(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    is_size = table["N"].isna() if cell.N is None else table["N"].eq(cell.N).fillna(False)
    return table[(table["model"] == cell.model) & (table["algorithm"] == cell.algorithm) & is_size]


def _worst(layout: Layout, cell: Cell) -> tuple[str | None, int | None, str]:
    """The cell's worst quantity, the simulation in which it is furthest off, and that in words."""
    for folder in (f for f in (layout.folder, layout.partial) if (f / "summary.csv").exists()):
        if rows := _rows_of_cell(read_table(folder, "summary"), cell).to_dict("records"):
            break
    else:
        return None, None, ""
    (row,) = rows
    if pd.isna(quantity := row["worst_quantity"]):
        return None, 0, "This is the cell's first fit, since nothing was ranked."
    wanted = [(key, "==", getattr(cell, key)) for key in ("model", "algorithm")]
    wanted.append(("quantity", "==", quantity))
    ranks = pd.read_parquet(folder / "ranks.parquet", filters=wanted)
    ranks = _rows_of_cell(ranks, cell).assign(
        edge=lambda rows: (rows["rank"] - rows["max_rank"] / 2).abs(),
        z=lambda rows: (rows["mean"] - rows["truth"]).abs() / rows["sd"],
    )
    sim = int(ranks.sort_values(["edge", "z"], ascending=False, kind="stable")["sim"].iloc[0])
    why = f"This is the fit that is furthest off for {quantity}, the worst quantity."
    return quantity, sim, why


def _agreement(batch: Batch, simulation: Simulation, fit: Fit, stored: Fit | None) -> str:
    """A sentence on whether a fit that was made again gave what the store holds."""
    if stored is None:
        return "The store has no such fit to compare with: it is yet to run, or the study changed."
    if stored.status != "ok" and stored.status == fit.status:
        return "It ended as the stored fit did."
    before, row = (batch.row(either, simulation) for either in (stored, fit))
    is_same = partial(np.array_equal, equal_nan=True)
    if is_same(stored.values, fit.values) and is_same(before["rank"], row["rank"]):
        return f"All {len(row['rank'])} ranks are the same as the stored ones."
    return (
        "The result differs from the stored one. The algorithm has randomness that does not come "
        "from its seed, or was cut off by the clock, or a library or the machine has changed."
    )


def _checks(close_up: CloseUp) -> list[Check]:
    """All checks of a fit that has no reference and no predictions."""
    draws, simulation = close_up.fit.draws, close_up.simulation
    with bound_for_a_while(close_up.model, simulation.data) as bound:
        seed = simulation.seeds.seed("reason")
        reason = Derived(bound, draws.names, draws.rows, seed).reason_for_nan
        checks = checks_of(close_up.health, reason_for_nan=reason)
        gap = gap_check("log_lik", "log_lik", [draws.only(["log_lik"]).rows], reason)
    return [*checks, gap] if gap else checks


def _repeat(
    layout: Layout, cell: Cell, sim: int, first: str | None, why: str, watch: Watch
) -> None:
    """Make the fit, write its folder and print its checks. `first` is the quantity to stress."""
    folder, sims = layout.inspected(cell, sim), range(sim, sim + 1)
    if not layout.is_engine_checked(cell):
        checked = simulations(
            layout, watch, cell.model, cell.N, layout.plan.checked_simulations(cell)
        )
        write_engine_check(layout, watch, cell, list(checked))
    (simulation,) = simulations(layout, watch, cell.model, cell.N, sims)
    batch = Batch(layout, cell, sims, watch)
    fitter, fitting = batch.fitter, batch.fitter.fitting
    with blaming(batch.functions.place_of(simulation.seeds)):
        fingerprint = fitter.fingerprint(simulation)
        fit = fitter.make(simulation, fingerprint, folder)
        row = batch.row(fit, simulation)
        agreement = _agreement(batch, simulation, fit, fitter.find(fingerprint))

    variables = [*(fitting.variables or []), *simulation.truth, *fitting.model.parameters]
    shown = fitting.model.with_labels(fit.draws.only(variables), simulation.data)
    health = Health(shown, fitting.algorithm.method)
    name, notes = f"{cell}, simulation {sim}", [why, agreement] if why else [agreement]
    ranks = dict(zip(row["quantity"], row.get("rank", []), strict=False))
    close_up = CloseUp(folder, name, fitting.model, simulation, fit, health, notes, first, ranks)
    checks, lines = [], [f"  {fit.status}: {fit.message}"]
    if fit.status == "ok":
        close_up.write_tree([], {})
        lines = checks_text(checks := _checks(close_up))
    close_up.write_page(checks)
    print(f"{name}.", *notes, *lines, f"Page: {folder / PAGE}", sep="\n")


def inspect(path: Path, model: str, algorithm: str, size: int | None, sim: int | None) -> int:
    """Repeat one fit, by default the cell's worst, write its folder, and give the exit status."""
    layout = launch.laid_out(path)
    plan, cell = layout.plan, choose_cell(layout.plan, model, algorithm, size)
    first, worst, why = _worst(layout, cell)
    if sim is None and worst is None:
        raise UserError(f"{cell} has no results yet. Run the study first, or give --sim.")
    chosen, why = (worst or 0, why) if sim is None else (sim, "")
    if chosen not in range(plan.cells[cell]):
        raise UserError(f"{cell} has the simulations 0 to {plan.cells[cell] - 1}, not {chosen}.")
    shutil.rmtree(layout.inspected(cell, chosen), ignore_errors=True)

    parent = os.getppid()

    def is_abandoned() -> bool:
        return os.getppid() != parent

    source = plan.reference_model(plan.origins[cell.model]) if cell.model in plan.origins else None
    builds = [*plan.fitting(cell).model.builds, *plan.builds_to_simulate(cell.model)]
    if source:
        builds += plan.builds_to_observe(source)
    try:
        for build in builds:
            if not build.path.exists():
                run_job(layout, is_abandoned, "build", build.path.parent.name)
        if source:
            fingerprint = layout.fingerprints.reference(source)
            run_job(layout, is_abandoned, "reference", source, fingerprint)
        work = partial(_repeat, layout, cell, chosen, first, why)
        run_watched(work, plan.study.timeout, is_abandoned)
    except MachineError as error:
        raise UserError(str(error)) from None
    lifeline.send("folder", str(layout.inspected(cell, chosen)))
    return 0
