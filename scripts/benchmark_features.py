"""Time each feature at its usual size and at ten times that, on the pooled radon model.

./run python scripts/benchmark_features.py
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd
from benchmark_timing import ROOT, SNAKEMAKE, timed

from sbcflow.algorithms import BUILT_IN

HOMES, SIMULATIONS = 200, 100
MODEL = {
    "stan": str(ROOT / "stan" / "radon_pooled.stan"),
    "simulator": str(ROOT / "scripts" / "simulators" / "radon.py"),
    "options": {"pooled": True},
}


def _write(name: str, algorithms: Any, homes: int, simulations: int, **model: Any) -> None:
    block = {"models": "m", "algorithms": algorithms, "N": homes, "simulations": simulations}
    config = {"name": name, "models": {"m": MODEL | model}, "grid": block}
    Path("study.json").write_text(json.dumps(config))


def _python(call: str) -> list[str]:
    return [sys.executable, "-c", f"import sbcflow; sbcflow.{call}"]


def features(scale: int) -> Iterator[tuple[str, float]]:
    _write("stages", "laplace", HOMES, SIMULATIONS * scale)
    timed([*SNAKEMAKE, "programs"])
    for target in ("datasets", "tables", "all"):
        yield f"snakemake, on to `{target}`", timed([*SNAKEMAKE, target]).seconds
    yield "sbcflow run, nothing to do", timed(["sbcflow", "run", "study.json"]).seconds
    yield "sbcflow.run, nothing to do", timed(_python("run('study.json')")).seconds

    homes = HOMES * scale
    _write("methods", [name for name in BUILT_IN if name != "exact"], homes, 1)
    timed([*SNAKEMAKE, "tables"])
    fits = pd.read_parquet("results/methods/fits.parquet")
    yield from zip(fits["algorithm"], fits["seconds"], strict=True)

    _write("one", "laplace", homes, 1)
    yield "sbcflow check", timed(["sbcflow", "check", "study.json"]).seconds
    one = ["--model=m", "--algorithm=laplace", "--sim=0"]
    yield "sbcflow inspect", timed(["sbcflow", "inspect", "study.json", *one]).seconds
    next(Path("results/one/inspect").rglob("data.json")).rename("data.json")
    _write("one", "laplace", homes, 1, observed="data.json", held_out="data.json", reference=False)
    yield "sbcflow.observe, with LOO", timed(_python("observe('study.json')")).seconds


if __name__ == "__main__":
    table = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            table[f"× {scale}"] = dict(features(scale))
    print(pd.DataFrame(table).round(2).to_string())
