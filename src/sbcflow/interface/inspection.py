"""`sbcflow inspect`: make one fit of a study again, and keep all of it."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sbcflow.calibration.stored import read_table
from sbcflow.config.grid import Cell, size_text
from sbcflow.errors import MachineError, UserError, listed, unknown
from sbcflow.fit.record import Fit
from sbcflow.fit.supervisor import run_watched
from sbcflow.fit.watch import Watch
from sbcflow.fit.whole import WholeFit, fit_whole
from sbcflow.interface import launch
from sbcflow.simulate.simulation import Simulation
from sbcflow.workflow import jobs
from sbcflow.workflow.batch import Batch
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.plan import Plan


def choose_cell(plan: Plan, model: str, algorithm: str, size: int | None) -> Cell:
    cells = list(plan.cells)
    for key, value in {"model": model, "algorithm": algorithm, "N": size}.items():
        choices = dict.fromkeys(size_text(getattr(cell, key)) for cell in cells)
        if value is not None and str(value) not in choices:
            raise UserError(unknown(key, value, choices))
        cells = [cell for cell in cells if value in (None, getattr(cell, key))]
    if len(cells) > 1:
        raise UserError(f"give --N, one of {listed(size_text(cell.N) for cell in cells)}.")
    return cells[0]


def _own(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    is_size = table["N"].isna() if cell.N is None else table["N"].eq(cell.N).fillna(False)
    return table[(table["model"] == cell.model) & (table["algorithm"] == cell.algorithm) & is_size]


def _worst(layout: Layout, cell: Cell) -> tuple[str | None, int | None, str]:
    """The cell's worst quantity, the simulation in which it is furthest off, and that in words."""
    for folder in (f for f in (layout.folder, layout.partial) if (f / "summary.csv").exists()):
        if rows := _own(read_table(folder, "summary"), cell).to_dict("records"):
            break
    else:
        return None, None, ""
    (row,) = rows
    if pd.isna(quantity := row["worst_quantity"]):
        return None, 0, "This is the cell's first fit, since nothing was ranked."
    wanted = [(key, "==", getattr(cell, key)) for key in ("model", "algorithm")]
    ranks = pd.read_parquet(
        folder / "ranks.parquet", filters=[*wanted, ("quantity", "==", quantity)]
    )
    ranks = _own(ranks, cell).assign(
        edge=lambda own: (own["rank"] - own["max_rank"] / 2).abs(),
        z=lambda own: (own["mean"] - own["truth"]).abs() / own["sd"],
    )
    sim = int(ranks.sort_values(["edge", "z"], ascending=False, kind="stable")["sim"].iloc[0])
    return (
        quantity,
        sim,
        f"This is the fit that is furthest off for {quantity}, the worst quantity.",
    )


def _agreement(batch: Batch, simulation: Simulation, fit: Fit, timeout: float | None) -> str:
    stored = batch.store.find(batch.key(simulation), timeout)
    if stored is None:
        return (
            "The store has no such fit to compare with: it is yet to run, or the study has changed."
        )
    if stored.status != "ok" and stored.status == fit.status:
        return "It ended as the stored fit did."
    before, row = (batch.row(own, simulation) for own in (stored, fit))
    if np.array_equal(stored.values, fit.values, equal_nan=True) and np.array_equal(
        before["rank"], row["rank"], equal_nan=True
    ):
        return f"All {len(row['rank'])} ranks are the same as the stored ones."
    return (
        "The result differs from the stored one. The algorithm has randomness that does not come "
        "from its seed, or was cut off by the clock, or a library or the machine has changed."
    )


def _repeat(
    layout: Layout,
    cell: Cell,
    sim: int,
    first: str | None,
    why: str,
    watch: Watch,
) -> None:
    from sbcflow.report.close_up import PAGE, CloseUp
    from sbcflow.report.text import checks_text

    plan, folder = layout.plan, layout.inspected(cell, sim)
    (simulation,) = jobs.simulations(layout, cell.model, cell.N, range(sim, sim + 1), watch)
    batch = Batch(layout, cell, range(sim, sim + 1))
    fitter = batch.fitter
    with batch.simulator.blamed_for(simulation.seeds):
        fitter.prepare(has_timeout=bool(plan.study.timeout))
        made = watch.fit(
            f"{cell}, simulation {sim}",
            batch.key(simulation),
            lambda: fit_whole(fitter, simulation, folder, has_truth=True),
            may_compile=fitter.runs_user_code,
        )
        whole = WholeFit(made) if isinstance(made, Fit) else made
        row = batch.row(whole.fit, simulation)
        notes = [why, _agreement(batch, simulation, whole.fit, plan.study.timeout)]

    parameters = fitter.program.blocks["parameters"] if fitter.program else []
    variables = [*(fitter.model.variables or []), *simulation.truth, *parameters]
    close_up = CloseUp(
        folder, f"{cell}, simulation {sim}", fitter.model, simulation, whole,
        fitter.algorithm.method_name, variables, fitter.executable, first,
        dict(zip(row["quantity"], row.get("rank", []), strict=False)),
        [note for note in notes if note],
    )  # fmt: skip
    close_up.write_inputs()
    lines = [f"{close_up.name}.", *close_up.notes]
    checks = []
    if whole.fit.status == "ok":
        close_up.write_tree([], {})
        checks = close_up.checks_alone()
        lines += checks_text(checks)
    else:
        lines.append(f"  {whole.fit.status}: {whole.fit.message}")
    close_up.write_page(checks)
    print(*lines, f"Page: {folder / PAGE}", sep="\n")


def inspect(path: Path, model: str, algorithm: str, size: int | None, sim: int | None) -> None:
    plan = launch.planned(path)
    layout, cell = Layout(plan), choose_cell(plan, model, algorithm, size)
    first, worst, why = _worst(layout, cell)
    if sim is None and worst is None:
        raise UserError(f"{cell} has no results yet. Run the study first, or give --sim.")
    chosen, why = (worst or 0, why) if sim is None else (sim, "")
    if chosen not in range(plan.cells[cell]):
        raise UserError(f"{cell} has the simulations 0 to {plan.cells[cell] - 1}, not {chosen}.")
    shutil.rmtree(layout.inspected(cell, chosen), ignore_errors=True)

    try:
        for program in layout.programs(cell.model):
            if not program.exists():
                jobs.run_job(layout, os.getppid(), "compile", program.parent.name)
        if origin := plan.origins.get(cell.model):
            source = str(plan.observed.reference_model(origin))
            jobs.run_job(
                layout, os.getppid(), "reference", source, plan.observed.reference_digest(source)
            )
        work = partial(_repeat, layout, cell, chosen, first, why)
        run_watched(work, plan.study.timeout, os.getppid())
    except MachineError as error:
        raise UserError(str(error)) from None
