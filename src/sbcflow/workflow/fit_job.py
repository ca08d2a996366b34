"""One batch: find its fits in the store, make those that are missing, and rank them all."""

import time
from typing import Any

from sbcflow.algorithms.method import Posterior
from sbcflow.calibration.stopping import WAVE_EDGES, Monitor, stopping_level
from sbcflow.config.grid import Cell
from sbcflow.fit.fixed_seed import refuse_a_fixed_seed
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Watch
from sbcflow.records import write_text
from sbcflow.simulate.simulation import Simulation
from sbcflow.store.rank_files import write_rank_file
from sbcflow.workflow.batch import Batch, read_batch
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.progress import Count, Reporter


class _EarlyStop:
    """Jobs share the news through a file. The tables find the same stop in the ranks alone."""

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        study = layout.plan.study
        self._file = layout.ranks_folder(cell) / "stopped-after"
        self._monitor = Monitor(stopping_level(study), study.rank_draws)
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


class _Maker:
    """Makes a batch's missing fits, and checks the first that has no use for `rng`."""

    def __init__(self, batch: Batch, cell: Cell, sims: range, watch: Watch) -> None:
        self._batch, self._cell, self._watch = batch, cell, watch
        # The check costs two fits, so of many small batches only the first makes it.
        self._checks_seed = sims.start == 0 or len(sims) >= 10

    def _fit(self, simulation: Simulation, key: str) -> tuple[Fit, Posterior | None]:
        fitter, label = self._batch.fitter, f"{self._cell}, simulation {simulation.seeds.sim}"
        fitter.prepare(has_timeout=bool(self._watch.timeout))
        made = self._watch.fit(
            label, key, lambda: fitter.fit(simulation), may_compile=fitter.runs_user_code
        )
        return (made, None) if isinstance(made, Fit) else made

    def make(self, simulation: Simulation, key: str) -> Fit:
        batch, (fit, posterior) = self._batch, self._fit(simulation, key)
        if posterior and posterior.ignores_rng and self._checks_seed:
            self._checks_seed = False
            if neighbour := batch.neighbour(simulation):
                refuse_a_fixed_seed(
                    self._cell.algorithm,
                    posterior,
                    simulation,
                    neighbour,
                    lambda other: self._fit(other, batch.key(other))[1],
                )
        return batch.fitter.signed(fit)


def fit_batch(layout: Layout, cell: Cell, sims: range, watch: Watch) -> None:
    batch, stop = Batch(layout, cell, sims), _EarlyStop(layout, cell, sims)
    maker, reporter, rows = _Maker(batch, cell, sims, watch), Reporter(layout, cell, sims), []
    for simulation in batch.simulations():
        if stop.is_before(simulation.seeds.sim):
            break
        place = batch.simulator.place_of(simulation.seeds)
        with batch.simulator.blamed_for(simulation.seeds):
            with watch.calling(place):
                key = batch.key(simulation)
            if fit := batch.store.find(key, layout.plan.study.timeout):
                reporter.add(Count(done=1))
            else:
                start = time.monotonic()
                batch.store.add(key, fit := maker.make(simulation, key))
                reporter.add(Count(done=1, made=1, seconds=time.monotonic() - start))
            with watch.calling(place):
                rows.append(batch.row(fit, simulation))
        stop.add(rows[-1])
    write_rank_file(layout.rank_file(cell, sims), rows)
    reporter.add(Count(spared=len(sims) - len(rows)), now=True)
