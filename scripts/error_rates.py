"""Measure how often the verdict is wrong: false alarms for an exact sampler, and power.

    ./run python scripts/error_rates.py [STUDIES]

Each study draws standard normal truths and posterior draws, and goes through the pipeline's own
ranking, early stopping and tests.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcflow.calibration.ranked import Ranked
from sbcflow.calibration.stopping import Monitor
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.config.study import Block, Study
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import Floats
from sbcflow.interface.strict import reasons_to_fail
from sbcflow.stats.ranks import count_ranks, rank
from sbcflow.stats.symmetry import symmetry_p_value

ALPHA, DRAWS = 0.05, 99


class Case(NamedTuple):
    simulations: int
    quantities: int = 1
    bias: float = 0.0
    scale: float = 1.0


def simulate_ranks(case: Case, rng: np.random.Generator) -> Floats:
    size = case.simulations * case.quantities
    draws = case.bias + case.scale * rng.standard_normal((DRAWS, size))
    return rank(rng.standard_normal(size), draws, lambda _: rng).rank.reshape(case.simulations, -1)


def judge(ranks: Floats, study: Study) -> tuple[float, int]:
    """The p-value of a cell with these ranks, and how many fits it uses."""
    names = [f"x[{i}]" for i in range(ranks.shape[1])]
    monitor = Monitor(study.stopping_level, DRAWS)
    for row in ranks if study.stop_early else []:
        monitor.add("ok", names, row)
    if monitor.has_stopped:
        return monitor.p_value(), monitor.fits
    fits, unused = pd.DataFrame({"status": ["ok"] * len(ranks)}), np.zeros_like(ranks)
    cell, is_parameter = Cell("model", "algorithm", 0), np.ones(len(names), dtype=bool)
    arrays = (unused, ranks, unused, unused, unused, unused)
    ranked = Ranked(cell, len(ranks), DRAWS, fits, names, is_parameter, *arrays)
    return Calibration.of(ranked, study).p_value, len(ranks)


def one_study(case: Case, number: int) -> tuple[float, ...]:
    ranks = simulate_ranks(case, np.random.default_rng(int(fingerprint(case, number), 16)))
    (plain, _), (early, used) = (
        judge(ranks, Study.model_construct(alpha=ALPHA, stop_early=stop)) for stop in (False, True)
    )
    return plain < ALPHA, early < ALPHA, used


def strict_fails(cells: int, bias: float, number: int, simulations: int = 1000) -> bool:
    """Whether `--strict` fails a study that stops early, in which one cell has this bias."""
    rng = np.random.default_rng(int(fingerprint("strict", cells, bias, number), 16))
    names = [f"a{cell}" for cell in range(cells)]
    block = Block(models=["m"], algorithms=names, simulations=simulations)
    study = Study.model_construct(alpha=ALPHA, stop_early=True, strict=True, grid=[block])
    cases = [Case(simulations, bias=bias), *[Case(simulations)] * (cells - 1)]
    p_values = [judge(simulate_ranks(case, rng), study)[0] for case in cases]
    summary = {"model": "m", "algorithm": names, "N": 1, "p_value": p_values, "doubts": np.nan}
    return bool(reasons_to_fail(pd.DataFrame(summary), ALPHA))


def one_vsbc(case: Case, number: int) -> bool:
    rng = np.random.default_rng(int(fingerprint("vsbc", case, number), 16))
    return symmetry_p_value(count_ranks(simulate_ranks(case, rng), DRAWS), rng) < ALPHA


def main(studies: int = 2000) -> None:
    errors = [
        (0.1, 1),
        (0.2, 1),
        (0.3, 1),
        (0.5, 1),
        (0, 0.5),
        (0, 0.8),
        (0, 0.9),
        (0, 1.25),
        (0, 2),
    ]
    cases = dict.fromkeys([Case(100), Case(1000), Case(100, 200)], studies)
    cases |= {Case(size, 1, *error): studies // 4 for error in errors for size in (100, 1000)}
    with ProcessPoolExecutor() as pool:
        print("simulations quantities bias scale studies | failed | with stop_early, median fits")
        for case, count in cases.items():
            plain, early, used = np.array(
                [*pool.map(partial(one_study, case), range(count), chunksize=20)]
            ).T
            rates = f"{plain.mean():.1%} | {early.mean():.1%}, {np.median(used):.0f}"
            print(*case, count, "|", rates, flush=True)
        print("--strict with stop_early: cells, bias of one, studies | failed")
        for cells, bias in ((2, 0), (20, 0), (2, 0.3), (20, 0.3)):
            count = studies // 4 if bias else studies
            rate = np.mean([*pool.map(partial(strict_fails, cells, bias), range(count))])
            print(cells, bias, count, f"| {rate:.1%}", flush=True)
        print("VSBC: simulations scale studies | rejected")
        for case in (Case(100), Case(1000), Case(10_000), Case(1000, scale=0.5)):
            rate = np.mean([*pool.map(partial(one_vsbc, case), range(studies), chunksize=20)])
            print(case.simulations, case.scale, studies, f"| {rate:.1%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
