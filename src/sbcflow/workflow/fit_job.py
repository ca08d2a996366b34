"""One batch: find its fits in the store, make those that are missing, and rank them all."""

import time
from typing import Any

from sbcflow.calibration.stopping import WAVE_EDGES, Monitor
from sbcflow.config.grid import Cell
from sbcflow.fit.supervisor import Watch
from sbcflow.records import write_text
from sbcflow.store.rank_files import write_rank_file
from sbcflow.workflow.batch import Batch, read_batch
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.progress import Count, Reporter


class _EarlyStop:
    """Jobs share the news through a file. The tables find the same stop in the ranks alone."""

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        study = layout.plan.study
        self._file = layout.ranks_folder(cell) / "stopped-after"
        self._monitor = Monitor(study.alpha, study.rank_draws)
        self._is_on = study.stop_early
        if self._is_on and not self._file.exists():
            for batch, finished in layout.tiles(cell):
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


def fit_batch(layout: Layout, cell: Cell, sims: range, watch: Watch) -> None:
    batch, stop = Batch(layout, cell, sims), _EarlyStop(layout, cell, sims)
    reporter, rows = Reporter(layout, cell, sims), []
    for simulation in batch.simulations():
        if stop.is_before(simulation.seeds.sim):
            break
        with batch.simulator.blamed_for(simulation.seeds):
            key = batch.key(simulation)
            if fit := batch.store.find(key, layout.plan.study.timeout):
                reporter.add(Count(done=1))
            else:
                batch.fitter.prepare(layout.plan.store, has_timeout=bool(layout.plan.study.timeout))
                start = time.monotonic()
                with watch.fitting(key):
                    fit = batch.fitter.fit(simulation)
                batch.store.add(key, fit)
                reporter.add(Count(done=1, made=1, seconds=time.monotonic() - start))
            rows.append(batch.row(fit, simulation))
        stop.add(rows[-1])
    write_rank_file(layout.rank_file(cell, sims), rows)
    reporter.add(Count(spared=len(sims) - len(rows)), now=True)
