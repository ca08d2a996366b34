"""The job of one batch: find its fits in the store, make those that are missing, and rank them."""

import time
from typing import Any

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


class _EarlyStop:
    """With `stop_early`, this ends a cell's fits once its ranks clearly fail.

    The job that finds the stop tells the cell's other jobs through a file. The tables find the
    same stop from the ranks alone.
    """

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        study = layout.plan.study_of(cell)
        self._file = layout.ranks_folder(cell) / "stopped-after"
        self._monitor = Monitor(study.stopping_level, study.rank_draws)
        self._is_on = study.stop_early
        if self._is_on and not self._file.exists():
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
        if self._is_on and row["sim"] == self._monitor.fits:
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
