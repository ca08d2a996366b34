"""The jobs that a fast engine needs: its check, its head start, and the other engine's times."""

import json
from collections.abc import Iterable
from contextlib import suppress

from sbcflow.config.grid import Cell, parse_size, with_size
from sbcflow.core.errors import MachineError, UserError, blaming
from sbcflow.core.records import write_text
from sbcflow.fit.engine_check import objection_to_engine
from sbcflow.fit.watch import Watch
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.batches import parse_batch
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.workflow.batch import Batch
from sbcflow.workflow.timings import write_timings


def write_engine_check(
    layout: Layout, watch: Watch, cell: Cell, simulations: Iterable[Simulation]
) -> None:
    model, path = layout.plan.fitting(cell).model, layout.engine_check(cell)
    assert path is not None
    with blaming(with_size(cell.model, cell.N)):
        objection = objection_to_engine(model, simulations, watch)
    print(model.engine, objection or "has passed its check.")
    write_text(path, json.dumps({"objection": objection}))


def check_engine(layout: Layout, watch: Watch, model: str, N: str, fingerprint: str) -> None:
    group = [c for c in layout.plan.batched if (c.model, c.N) == (model, parse_size(N))]
    cells = [cell for cell in group if layout.fingerprints.engine_check(cell) == fingerprint]
    require_unchanged(bool(cells))
    batch = Batch(layout, cells[0], layout.plan.checked_simulations(cells[0]))
    write_engine_check(layout, watch, cells[0], batch.simulations())


def head_start(layout: Layout, watch: Watch, model: str, algorithm: str, N: str, name: str) -> None:
    """Put a batch's fits into the store until the engine has been checked, and rank none of them.

    The batch's own job takes them from there, but only if the engine passes. That job also meets
    again, and reports, whatever goes wrong here.
    """
    cell = Cell(model, algorithm, parse_size(N))
    with suppress(UserError):
        batch = Batch(layout, cell, parse_batch(name), watch)
        for simulation in batch.simulations():
            if layout.is_engine_checked(cell):
                return
            with suppress(MachineError):  # this fit needs the trusted engine, which is not built
                batch.fitter.find_or_make(simulation)


def time_trusted(
    layout: Layout, watch: Watch, model: str, algorithm: str, N: str, fingerprint: str
) -> None:
    cell, seconds = Cell(model, algorithm, parse_size(N)), {}
    require_unchanged(fingerprint == layout.fingerprints.ranks(cell))
    fitting, path = layout.fitting(cell), layout.timings(cell)
    assert path is not None
    if fitting.has_fast_draws:  # after a failed check, all its fits are timed there anyway
        sims = layout.plan.timed_simulations(cell)
        batch = Batch(layout, cell, sims, watch, fitting.on_trusted_engine())
        for simulation in batch.simulations():
            with blaming(batch.functions.place_of(simulation.seeds)):
                fit, _ = batch.fitter.find_or_make(simulation)
            if fit.status != "timeout":
                seconds[simulation.seeds.sim] = fit.seconds
    write_timings(path, seconds)
