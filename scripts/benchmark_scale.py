"""Measure how planning, aggregating and the number of files grow with a study.

    ./run python scripts/benchmark_scale.py

The aggregation is the real job, on rank files of random ranks: 10 quantities for each fit.
"""

import json
import os
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_timing import ROOT, SNAKEMAKE, timed

from sbcflow.fit.rank_files import write_rank_file
from sbcflow.study.batches import split
from sbcflow.study.layout import Layout


def write_study(algorithm: str, fits: int) -> dict[str, Any]:
    model = {"simulator": str(ROOT / "scripts" / "simulators" / "poisson.py")}
    if algorithm != "exact":
        model["stan"] = str(ROOT / "stan" / "poisson.stan")
    grid = {"models": "m", "algorithms": algorithm, "N": 20, "simulations": fits}
    config = {"name": "scale", "models": {"m": model}, "grid": grid}
    Path("study.json").write_text(json.dumps(config))
    return config


def measure(command: list[str]) -> str:
    cost = timed(command)
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB"


def plan(algorithm: str, fits: int) -> str:
    write_study(algorithm, fits)
    return measure([*SNAKEMAKE, "--dry-run"])


def aggregate(algorithm: str, fits: int) -> str:
    layout, rng = Layout(write_study(algorithm, fits)), np.random.default_rng(1)
    (cell,) = layout.plan.cells
    fixed = {"quantity": [f"x[{i}]" for i in range(1, 11)], "status": "ok", "converged": True}
    fixed |= {"ties": np.zeros(10), "nan_draws": np.zeros(10), "is_parameter": np.ones(10)}
    for sims in split(range(fits), 2000):
        ranks, values = rng.integers(0, 100, (len(sims), 10)), rng.random((len(sims), 3, 10))
        rows = [
            fixed
            | {"sim": sim, "seconds": sd[0], "rank": rank, "truth": truth, "mean": mean, "sd": sd}
            for sim, rank, (truth, mean, sd) in zip(sims, ranks, values, strict=True)
        ]
        write_rank_file(layout.rank_file(cell, sims), rows)
    layout.config.write_text(json.dumps(layout.plan.resolved_config()))
    job = ["python", "-m", "sbcflow.workflow.jobs", str(os.getpid()), str(layout.config)]
    return measure([*job, "aggregate.log", "aggregate", layout.fingerprints.tables])


def run(algorithm: str, fits: int) -> str:
    write_study(algorithm, fits)
    cost = measure(SNAKEMAKE)
    return f"{cost}, {sum(path.is_file() for path in Path().rglob('*')):,} files"


def main() -> None:
    cases = [(plan, "meanfield", 1_000_000), (plan, "nuts", 1_000_000)]
    cases += [
        (aggregate, "exact", 100_000),
        (aggregate, "exact", 1_000_000),
        (run, "exact", 100_000),
    ]
    for task, algorithm, fits in cases:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print(
                f"{task.__name__} {fits:,} fits of {algorithm}: {task(algorithm, fits)}", flush=True
            )


if __name__ == "__main__":
    main()
