"""Measure how often the model check is wrong, on the programs of config/faults.yaml.

    ./run python scripts/model_check_rates.py

Each study has its own seed, and goes through the pipeline's own chains, early stop and tests, at a
level of 0.05. Nothing is compiled: every fit runs in stanli.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.config.read import read_config
from sbcflow.fit.rank_files import rank_table
from sbcflow.fit.watch import Watch
from sbcflow.simulate.simulator import Simulator
from sbcflow.study.layout import Layout
from sbcflow.study.plan import MODEL_CHECK
from sbcflow.workflow.batch import Batch

LEVEL = 0.05
FAULTS = read_config(Path("config", "faults.yaml"))


def one_study(cell: Cell, simulations: int, seed: int) -> tuple[bool, float]:
    """Say whether a study fails, and give the processor seconds of one of its simulations."""
    layout = Layout(FAULTS | {"seed": seed, "algorithms": {"nuts": {}} | FAULTS["algorithms"]})
    plan, batch = layout.plan, Batch(layout, cell, range(simulations), Watch(None))
    simulator, rows = Simulator(plan.models[cell.model], batch.functions), []
    start = time.process_time()
    for sim in range(simulations):
        simulation = simulator.simulate(plan.seeds(cell.model, cell.N, sim))
        rows.append(batch.row(batch.fitter.make(simulation, ""), simulation))
    seconds = (time.process_time() - start) / simulations
    study = plan.study_of(cell).model_copy(update={"alpha": LEVEL})
    vars(study).pop("stopping_level", None)  # it was worked out from the old level
    return not Calibration.of_rows(
        cell, simulations, rank_table(rows), study
    ).rejected.empty, seconds


def main() -> None:
    cases = [(Cell("normal", MODEL_CHECK.name, 5), 200, 500)]
    for model, size in (("no_jacobian", 5), ("heavy_tails", 20), ("scale_as_rate", 20)):
        cases += [(Cell(model, name, size), 100, 40) for name in (MODEL_CHECK.name, "nuts")]
    print("cell | simulations, studies | failed | ms for a simulation")
    with ProcessPoolExecutor() as pool:
        for cell, simulations, studies in cases:
            results = pool.map(partial(one_study, cell, simulations), range(1, studies + 1))
            failed, seconds = np.mean(list(results), axis=0)
            print(
                f"{cell} | {simulations}, {studies} | {failed:.1%} | {1e3 * seconds:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
