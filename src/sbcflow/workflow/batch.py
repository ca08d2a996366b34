"""A batch of a cell's simulations, with their stored fits and their ranks."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from sbcflow.config.grid import Cell
from sbcflow.core.errors import MachineError
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.rank_files import rank_table, read_rank_file
from sbcflow.fit.ranking import rank_fit
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Watch
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation, read_simulations
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Fitting
from sbcflow.workflow.timings import with_cmdstan_seconds


class Batch:
    """Some consecutive simulations of one cell, which one job fits and ranks."""

    def __init__(
        self,
        layout: Layout,
        cell: Cell,
        sims: range,
        watch: Watch | None = None,
        fitting: Fitting | None = None,
    ) -> None:
        """The cell is fitted as its layout says, unless another `fitting` is given."""
        self._layout, self._cell, self._sims, self._watch = layout, cell, sims, watch or Watch(None)
        self.functions = Functions(layout.plan.study.models[cell.model])
        fitting = fitting or layout.fitting(cell)
        self.fitter = Fitter(layout, fitting, self.functions, self._watch, sims)

    def _read(self, sims: range) -> Iterator[Simulation]:
        for path, held in self._layout.datasets(self._cell.model, self._cell.N, sims).items():
            for simulation in read_simulations(path, held, sims):
                self.fitter.fitting.model.look_at(simulation.data)
                yield simulation

    def simulations(self) -> Iterator[Simulation]:
        return self._read(self._sims)

    def neighbour(self, simulation: Simulation) -> Simulation | None:
        """Read another simulation from the same file of datasets, if there is one."""
        sim = simulation.seeds.sim ^ 1
        return next(self._read(range(sim, sim + 1)), None)

    def row(self, fit: Fit, simulation: Simulation) -> dict[str, Any]:
        fitting = self.fitter.fitting
        with self._watch.calling(self.functions.place_of(simulation.seeds)):
            row = rank_fit(fit, simulation, fitting, self.functions)
        # A fit that an earlier release stored does not name its engine.
        return {"engine": fitting.engine, "engine_note": fitting.engine_note or None} | row

    def stored_rows(self) -> pa.Table:
        """Rank those of the batch's fits that are in the store, and make no new ones."""
        rows = []
        with suppress(FileNotFoundError):  # the datasets from there on are not simulated yet
            for simulation in self.simulations():
                if fit := self.fitter.find(self.fitter.fingerprint(simulation)):
                    rows.append(self.row(fit, simulation))
        return rank_table(rows)


def read_batch(layout: Layout, cell: Cell, sims: range) -> pa.Table:
    """Read a finished batch's rank file or, if that is damaged, rank its stored fits again."""
    path = layout.rank_file(cell, sims)
    try:
        return read_rank_file(path)
    except (pa.ArrowException, OSError) as error:
        rows = Batch(layout, cell, sims).stored_rows()
        if len(rows) == len(sims):
            return rows
        path.unlink(missing_ok=True)
        raise MachineError(f"{path} was damaged ({error}), and is removed.") from None


def finished_rows(layout: Layout, cell: Cell) -> pa.Table:
    tables = (read_batch(layout, cell, sims) for sims, _ in layout.batches(cell))
    return with_cmdstan_seconds(layout, cell, pa.concat_tables(tables))


def rows_so_far(layout: Layout, cell: Cell) -> pa.Table:
    """Read the finished batches' rank files, and rank the stored fits of the other batches."""
    tables = [rank_table([])]
    if not layout.is_engine_checked(cell):  # the store may hold fits that must not count yet
        return tables[0]
    for sims, finished in layout.batches(cell):
        if finished:
            tables.append(read_batch(layout, cell, sims))
        elif layout.store(layout.fitting(cell)).exists():
            tables.append(Batch(layout, cell, sims).stored_rows())
    return with_cmdstan_seconds(layout, cell, pa.concat_tables(tables))
