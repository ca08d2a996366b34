"""The job of one batch: find its fits in the store, make those that are missing, and rank them."""

import time
from typing import Any

import pyarrow as pa

from sbcflow.calibration.stopping import Monitor
from sbcflow.config.grid import Cell, parse_size
from sbcflow.core.errors import blaming
from sbcflow.core.records import write_text
from sbcflow.fit.rank_files import write_rank_file
from sbcflow.fit.watch import Watch
from sbcflow.study.batches import WAVE_EDGES, parse_batch
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.workflow.batch import Batch, read_batch
from sbcflow.workflow.progress import Count, Reporter


def _settled_after(layout: Layout, cell: Cell, sims: range) -> int | None:
    """Count the fits that have settled a cell with `auto`, if the waves before this batch have.

    If they have not, a file says so to the wave's other jobs.
    """
    plan, start = layout.plan, layout.wave_of(cell, sims).start
    unsettled = layout.ranks_folder(cell) / f"unsettled-after-{start}"
    if not start or unsettled.exists():
        return None
    from sbcflow.calibration.settling import settled_at  # other fit jobs are spared its imports

    earlier = (batch for batch, _ in layout.batches(cell) if batch.stop <= start)
    rows = pa.concat_tables(read_batch(layout, cell, batch) for batch in earlier)
    if settled := settled_at(cell, plan.cells[cell], rows, plan.study, plan.terms(cell)):
        return len(settled.fits)
    unsettled.touch()
    return None


class _EarlyStop:
    """This ends a cell's fits once they clearly fail with `stop_early`, or settle it with `auto`.

    The job that finds the stop tells the cell's other jobs through a file. The tables find the
    same stop from the ranks alone.
    """

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        study = layout.plan.study_of(cell)
        self._file = layout.ranks_folder(cell) / "stopped-after"
        self._monitor = Monitor(study.stopping_level, study.rank_draws)
        is_auto = layout.plan.terms(cell).is_auto
        self._is_monitored = study.stop_early and not is_auto
        self._is_on = study.stop_early or is_auto
        if is_auto and not self._file.exists() and (fits := _settled_after(layout, cell, sims)):
            write_text(self._file, str(fits))
        if self._is_monitored and not self._file.exists():
            for batch, finished in layout.batches(cell):
                if not finished or batch.stop > sims.start or batch.start >= WAVE_EDGES[-1]:
                    break
                if not self._monitor.has_stopped:
                    self._monitor.add_table(read_batch(layout, cell, batch))
            self._announce()

    def _announce(self) -> None:
        if self._monitor.has_stopped:
            write_text(self._file, str(self._monitor.fits))

    def add(self, row: dict[str, Any]) -> None:
        if self._is_monitored and row["sim"] == self._monitor.fits:
            self._monitor.add(row["status"], row["quantity"], row.get("rank"))
            self._announce()

    def is_before(self, sim: int) -> bool:
        return self._is_on and self._file.exists() and int(self._file.read_text()) <= sim


def fit(
    layout: Layout, watch: Watch, model: str, algorithm: str, N: str, fingerprint: str, name: str
) -> None:
    cell, sims = Cell(model, algorithm, parse_size(N)), parse_batch(name)
    require_unchanged(fingerprint == layout.fingerprints.ranks(cell))
    require_unchanged(layout.is_engine_checked(cell))
    batch, stop = Batch(layout, cell, sims, watch), _EarlyStop(layout, cell, sims)
    reporter, rows = Reporter(layout, cell, sims), []
    for simulation in batch.simulations():
        if stop.is_before(simulation.seeds.sim):
            break
        start = time.monotonic()
        with blaming(batch.functions.place_of(simulation.seeds)):
            fit, is_new = batch.fitter.find_or_make(simulation, neighbour=batch.neighbour)
            reporter.add(Count(1, 1, time.monotonic() - start) if is_new else Count(done=1))
            rows.append(batch.row(fit, simulation))
        stop.add(rows[-1])
    write_rank_file(layout.rank_file(cell, sims), rows)
    reporter.add(Count(spared=len(sims) - len(rows)), now=True)
