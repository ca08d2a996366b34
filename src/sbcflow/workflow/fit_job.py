"""One batch: find its fits in the store, make those that are missing, and rank them all."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sbcflow import usercode
from sbcflow.calibration.stopping import WAVE_EDGES, Monitor
from sbcflow.config.grid import Cell
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.ranking import rank_fit
from sbcflow.fit.record import Fit
from sbcflow.fit.supervisor import Watch
from sbcflow.records import digest, write_text
from sbcflow.simulate.simulation import Simulation, read_simulations
from sbcflow.simulate.simulator import FUNCTIONS, Simulator
from sbcflow.store.fits import FitStore
from sbcflow.store.rank_files import read_rank_files, write_rank_file
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.progress import Reporter


class Batch:
    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        self._layout, self._cell, self._sims = layout, cell, sims
        self._study = layout.plan.study
        self._recipe = layout.plan.recipe(cell)
        model = self._study.models[cell.model]
        self.simulator = Simulator(model)
        self.store = FitStore(layout.store(cell), sims)
        executable = layout.program(cell.model) if layout.plan.uses_stan(cell) else None
        algorithm = layout.plan.algorithms[cell.algorithm]
        self.fitter = Fitter(model, algorithm, self.simulator, self._study.rank_draws, executable)

        blocks = json.loads(executable.with_suffix(".json").read_text()) if executable else {}
        self._parameters = blocks.get("parameters", [])
        has_log_lik = any("log_lik" in names for names in blocks.values())
        self._sums_log_lik = has_log_lik and not self.simulator.has("log_likelihood")
        self._sources = {
            function: usercode.source_digest(Path(model.simulator), set(FUNCTIONS) - {function})
            for function in self.simulator.ranked_functions
        }

    def simulations(self) -> Iterator[Simulation]:
        for path, held in self._layout.datasets(self._cell.model, self._cell.N, self._sims).items():
            yield from read_simulations(path, held, self._sims)

    def key(self, simulation: Simulation) -> str:
        """The fingerprint of one fit."""
        functions = self.simulator.needing_more_than_stored(simulation)
        evaluated = [self._sums_log_lik, {name: self._sources[name] for name in functions}]
        return digest(self._recipe, simulation.seeds, simulation.truth, simulation.data, evaluated)

    def row(self, fit: Fit, simulation: Simulation) -> dict[str, Any]:
        return rank_fit(fit, simulation, self.simulator, self._parameters)


class _EarlyStop:
    """Jobs share the news through a file. The tables find the same stop in the ranks alone."""

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        study = layout.plan.study
        self._file = layout.ranks_folder(cell) / "stopped-after"
        self._monitor = Monitor(study.alpha, study.rank_draws)
        self._is_on = study.stop_early
        if self._is_on and not self._file.exists():
            earlier = []
            for batch, finished in layout.tiles(cell):
                if not finished or batch.stop > sims.start or batch.start >= WAVE_EDGES[-1]:
                    break
                earlier.append(layout.rank_file(cell, batch))
            self._monitor.add_table(read_rank_files(earlier))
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
                reporter.add(done=1)
            else:
                batch.fitter.prepare()
                start = time.monotonic()
                with watch.fitting(key):
                    fit = batch.fitter.fit(simulation)
                batch.store.add(key, fit)
                reporter.add(done=1, made=1, seconds=time.monotonic() - start)
            rows.append(batch.row(fit, simulation))
        stop.add(rows[-1])
    write_rank_file(layout.rank_file(cell, sims), rows)
    reporter.add(done=len(sims) - len(rows), now=True)
