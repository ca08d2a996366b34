"""Some of a cell's simulations, with their stored fits and their ranks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from sbcflow import usersource
from sbcflow.config.grid import Cell
from sbcflow.errors import MachineError
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.ranking import rank_fit
from sbcflow.fit.record import Fit
from sbcflow.records import digest
from sbcflow.simulate.declared import outputs
from sbcflow.simulate.simulation import Simulation, read_simulations
from sbcflow.simulate.simulator import FUNCTIONS, Simulator
from sbcflow.stan.statements import outcomes
from sbcflow.store.rank_files import rank_table, read_rank_file
from sbcflow.workflow.layout import Layout


class Batch:
    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        self._layout, self._cell, self._sims = layout, cell, sims
        self._study = layout.plan.study
        self._recipe = layout.plan.recipe(cell)
        model = self._study.models[cell.model]
        self.simulator = Simulator(model)
        self.store = layout.fit_store(cell, sims)
        executable = layout.program(cell.model) if layout.plan.uses_stan(cell) else None
        algorithm = layout.plan.algorithms[cell.algorithm]
        self.fitter = Fitter(model, algorithm, self.simulator, self._study.rank_draws, executable)

        blocks = json.loads(executable.with_suffix(".json").read_text()) if executable else {}
        self._parameters = blocks.get("parameters", [])
        self._outcomes = outcomes(model, blocks["inputs"]) if algorithm.needs_stan else []
        has_log_lik = bool(blocks) and "log_lik" in outputs(blocks)
        self._sums_log_lik = has_log_lik and not self.simulator.has("log_likelihood")
        path = model.python_file
        self._sources = {
            function: usersource.source_digest(path, set(FUNCTIONS) - {function})
            for function in self.simulator.ranked_functions
            if path
        }

    def _read(self, sims: range) -> Iterator[Simulation]:
        for path, held in self._layout.datasets(self._cell.model, self._cell.N, sims).items():
            yield from read_simulations(path, held, sims)

    def simulations(self) -> Iterator[Simulation]:
        return self._read(self._sims)

    def neighbour(self, simulation: Simulation) -> Simulation | None:
        """Another simulation from the same file of datasets, if there is one."""
        sim = simulation.seeds.sim ^ 1
        return next(self._read(range(sim, sim + 1)), None)

    def key(self, simulation: Simulation) -> str:
        """The fingerprint of one fit."""
        functions = self.simulator.needing_more_than_stored(simulation)
        evaluated = [self._sums_log_lik, {name: self._sources[name] for name in functions}]
        if simulation.inits and self.fitter.algorithm.method.needs_stan:
            evaluated.append(simulation.inits)
        return digest(self._recipe, simulation.seeds, simulation.truth, simulation.data, evaluated)

    def row(self, fit: Fit, simulation: Simulation) -> dict[str, Any]:
        return rank_fit(fit, simulation, self.simulator, self._parameters, self._outcomes)

    def stored_rows(self) -> pa.Table:
        """The rows of the fits that are in the store."""
        rows = []
        with suppress(FileNotFoundError):  # the datasets from there on are not simulated yet
            for simulation in self.simulations() if self.store else []:
                if fit := self.store.find(self.key(simulation), self._study.timeout):
                    rows.append(self.row(fit, simulation))
        return rank_table(rows)


def read_batch(layout: Layout, cell: Cell, sims: range) -> pa.Table:
    """A finished batch's rows. If its rank file is damaged, they are made again from the store."""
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
    return pa.concat_tables(read_batch(layout, cell, sims) for sims, _ in layout.tiles(cell))


def rows_so_far(layout: Layout, cell: Cell) -> pa.Table:
    """The finished batches' rows, and those of stored fits whose batch has not ended."""
    tables = [rank_table([])]
    for sims, finished in layout.tiles(cell):
        if finished:
            tables.append(read_batch(layout, cell, sims))
        elif not layout.plan.uses_stan(cell) or layout.program(cell.model).exists():
            tables.append(Batch(layout, cell, sims).stored_rows())
    return pa.concat_tables(tables)
