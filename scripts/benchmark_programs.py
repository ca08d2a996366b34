"""Time sbcflow on Stan programs from elsewhere: on its default engine, on CmdStan, and the floor.

    ./run python scripts/benchmark_programs.py FOLDER/NAME.stan ...

Each program needs its dataset beside it, as NAME.json. Every simulation has that dataset, with a
draw from a short NUTS fit as its truth, so the verdicts mean nothing but the work is the usual.
"""

import argparse
import json
import math
import shutil
import statistics
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from benchmark_floor import floor
from benchmark_timing import SNAKEMAKE, timed

from sbcflow.algorithms import resolve
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import FitFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.values.files import read_values, values_as_json
from sbcflow.models.model import BoundModel
from sbcflow.models.opening import open_program
from sbcflow.study.layout import Layout

_LEAST_SECONDS_FOR_A_FIT, _SECONDS_FOR_A_STUDY, _LEAST_SIMULATIONS = 0.05, 80, 10
_SHORT_NUTS = NutsSettings(chains=1, iter_warmup=150, iter_sampling=100, max_treedepth=7)


def _slow_algorithm(bound: BoundModel) -> tuple[str, float]:
    """Take mean-field ADVI if its median fit is slow enough in CmdStan, and otherwise NUTS."""
    for name in ("meanfield", "nuts"):
        algorithm, seconds = resolve(name, {}, 99), []
        settings = algorithm.settings
        for seed in range(3):
            start = time.perf_counter()
            with suppress(FitFailed):
                bound.run(algorithm.method_name, settings, settings.default_draws(), seed)
            seconds.append(time.perf_counter() - start)
        if statistics.median(seconds) > 2 * _LEAST_SECONDS_FOR_A_FIT:  # reading may take half
            break
    return name, statistics.median(seconds)


def _write_study(program: Path) -> dict[str, Any]:
    model = open_program(program)
    model.install()
    for build in model.builds:
        build.make()
    data = model.complete_data(read_values(program.with_suffix(".json")))
    bound = model.bind(data, Path("scratch"))
    algorithm, seconds = _slow_algorithm(bound)
    count = max(math.ceil(_SECONDS_FOR_A_STUDY / seconds), _LEAST_SIMULATIONS)
    draws = bound.run("nuts", _SHORT_NUTS, 0, 1)
    truths = shaped(draws.names, draws.rows, model.parameters)
    for sim in range(count):
        for kind, values in {"truth": one_draw(truths, sim % draws.count), "data": data}.items():
            Path("datasets", kind).mkdir(parents=True, exist_ok=True)
            Path("datasets", kind, f"{sim}.json").write_text(values_as_json(values))
    entry = {"stan": str(program), "simulator": "datasets", "outcomes": []}
    block = {"models": "m", "algorithms": algorithm, "simulations": count}
    return {"name": "program", "models": {"m": entry}, "grid": [block], "model_check": False}


def compare(program: Path) -> float:
    """Print a program's row, and give the default engine's time as a multiple of the floor."""
    config, seconds = _write_study(program), {}
    for engine in ("cmdstan", "auto"):
        shutil.rmtree("results", ignore_errors=True)
        config["models"]["m"]["engine"] = engine
        Path("study.json").write_text(json.dumps(config))
        timed([*SNAKEMAKE, "programs"])
        seconds[engine] = timed(SNAKEMAKE).seconds
    layout = Layout(config)
    ((cell, count),), bare = layout.plan.cells.items(), floor(layout)[0]
    print(
        f"{program.stem}: {count} fits by {cell.algorithm}, {bare.cpu_seconds / count:.3f} s each, "
        f"in {layout.fitting(cell).engine}; {seconds['auto']:.1f} s is "
        f"{seconds['auto'] / bare.seconds:.2f} × the floor, and "
        f"{seconds['auto'] / seconds['cmdstan']:.2f} × `engine: cmdstan`",
        flush=True,
    )
    return seconds["auto"] / bare.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("programs", nargs="+", type=Path)
    ratios = []
    for program in [path.resolve() for path in parser.parse_args().programs]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            ratios.append(compare(program))
    print(f"The median is {statistics.median(ratios):.2f} × the floor.")


if __name__ == "__main__":
    main()
