"""Time sbcflow, and bare CmdStan on the same fits, on 2 cores of an idle Linux machine.

    ./run python scripts/benchmark.py [ROW ...] [--peer seconds.json]

sbcflow's time is that of the whole command, with its programs built. docs/speed.md has the rest.
"""

import argparse
import json
import math
import shutil
import statistics
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd
from benchmark_floor import floor
from benchmark_timing import CORES, ROOT, SNAKEMAKE, Activity, timed

from sbcflow.config.read import read_config
from sbcflow.models.stan.cmdstan.install import cache_folder
from sbcflow.study.layout import Layout

type Row = dict[str, Any]


def _study(model: str, algorithm: str, size: int, simulations: int, **more: Any) -> Row:
    files = {"stan": f"stan/{model}.stan", "simulator": f"scripts/simulators/{model}.py"}
    block = {"models": model, "algorithms": algorithm, "N": size, "simulations": simulations}
    return {"models": {model: files}, "grid": [block], **more}


STUDIES = {
    "paper": read_config(ROOT / "config" / "config.yaml"),
    "meanfield": _study("poisson", "meanfield", 20, 10_000),
    "nuts": _study("poisson", "nuts", 20, 1000),
    "slow": _study("hmm_poisson", "meanfield", 100, 2000),
    "early": _study("hmm_poisson_ordered", "meanfield", 100, 1000, stop_early=True),
    "wide": _study("many_rates", "nuts", 2000, 20),
    "few": _study("hmm_poisson", "nuts", 100, 10),
    "edit": _study("poisson", "meanfield", 20, 100),
}
_WITH_FLOOR = ("paper", "meanfield", "nuts", "slow", "wide")
ROWS = [*STUDIES, "waits"]


def _write(name: str, share: float) -> Layout:
    config: Row = STUDIES[name] | {"name": name}
    counts = ({"simulations": math.ceil(share * block["simulations"])} for block in config["grid"])
    config["grid"] = [block | count for block, count in zip(config["grid"], counts, strict=True)]
    Path("study.json").write_text(json.dumps(config))
    return Layout(config)


def study(name: str, share: float) -> Iterator[Row]:
    layout = _write(name, share)
    timed([*SNAKEMAKE, "programs"])
    activity = Activity(layout.folder)
    row: Row = {"row": name, **timed(SNAKEMAKE)._asdict(), "busy": activity.busy_cores() / CORES}
    fits = pd.read_parquet(layout.folder / "fits.parquet")
    row |= {"fits": len(fits), "lengthening_seconds": fits["seconds_added"].sum()}
    if name in _WITH_FLOOR:
        cost, failed = floor(layout)
        if failed > fits["retries"].sum() + (fits["status"] != "ok").sum():
            raise SystemExit(f"{name}: {failed} bare runs failed, which is more than in the study.")
        row |= {"floor_seconds": cost.seconds, "floor_cpu_seconds": cost.cpu_seconds}
        row["times_the_floor"] = row["seconds"] / cost.seconds
    yield row


def edit(name: str, share: float) -> Iterator[Row]:
    """From a change that no cache has seen to the new report."""
    path = Path("stan", "poisson.stan")
    code = path.read_text()
    _write(name, share)
    timed(SNAKEMAKE)
    path.write_text(f"{code}// {uuid.uuid4()}\n")
    (program,) = _write(name, share).plan.builds
    try:
        yield {"row": name, **timed(SNAKEMAKE)._asdict()}
    finally:
        path.write_text(code)
        shutil.rmtree(cache_folder() / "programs" / program.parent.name, ignore_errors=True)


def waits(_: str, share: float) -> Iterator[Row]:
    """The median of five runs of each quick command, beside the paper study's results."""
    folder = _write("paper", share).folder
    timed(SNAKEMAKE)
    commands = {
        "nothing": SNAKEMAKE,
        "help": ["sbcflow", "--help"],
        "load": [sys.executable, "-c", f"import sbcflow; sbcflow.load('{folder}').summary"],
    }
    for name, command in commands.items():
        yield {"row": name, **statistics.median_low(timed(command) for _ in range(5))._asdict()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--peer", type=Path, help="a JSON file of another tool's seconds, by row")
    parser.add_argument("--share", type=float, default=1, help="of each study's simulations")
    parser.add_argument("--output", type=Path, default=Path("results", "benchmark.csv"))
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}. Choose from {', '.join(ROWS)}.")
    if options.peer and options.share != 1:
        parser.error("a peer's seconds are those of whole studies, so leave out --share.")
    peer = json.loads(options.peer.read_text()) if options.peer else {}
    output, rows = options.output.resolve(), []
    output.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in ("stan", "scripts/simulators"):
            shutil.copytree(ROOT / part, part)
        for name in dict.fromkeys(options.rows or ROWS):
            for row in {"edit": edit, "waits": waits}.get(name, study)(name, options.share):
                if seconds := peer.get(row["row"]):
                    row |= {"peer_seconds": seconds, "times_as_fast": seconds / row["seconds"]}
                shown = (f"{k} {round(v, 2):g}" for k, v in row.items() if k != "row")
                print(f"{row['row']}: {', '.join(shown)}", flush=True)
                rows.append(row)
                pd.DataFrame(rows).to_csv(output, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
