"""The floor: a finished study's fits again, as bare CmdStan processes whose output nobody reads.

They have the same executables, datasets, seeds and settings, and the tries that the study needed.
They write what CmdStan writes by default. So all that sbcflow adds counts against it: full
precision, the warm-up's rows, densities, diagnostics, and chains that it runs again for longer.
"""

import os
import resource
import select
import signal
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stanio
from benchmark_timing import CORES, Cost

from sbcflow.config.settings import Settings
from sbcflow.config.stan_settings import AdviSettings, LaplaceSettings, NutsSettings
from sbcflow.models.stan.cmdstan import advi, laplace, nuts
from sbcflow.models.stan.cmdstan.session import SIG_FIGS
from sbcflow.models.stan.cmdstan.stall import LEAST_SECONDS
from sbcflow.models.stan.methods import stan_seed
from sbcflow.study.layout import Layout
from sbcflow.workflow.batch import Batch, finished_rows

type Try = tuple[list[list[str]], list[Path]]
"""Commands, each of which runs if the one before it succeeded, and the files that they write."""

_SILENT = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]


def _methods(settings: Settings, stem: Path) -> Try:
    draws = settings.fixed_draws() or settings.default_draws()
    output, mode = Path(f"{stem}.csv"), Path(f"{stem}-mode.csv")
    writing = ["output", f"file={output}"]
    if isinstance(settings, AdviSettings):
        return [advi.arguments(settings, draws) + writing], [output]
    if isinstance(settings, NutsSettings):
        chains = [Path(f"{stem}_{chain + 1}.csv") for chain in range(settings.chains)]
        return [[*nuts.arguments(settings, draws), f"num_chains={len(chains)}", *writing]], chains
    assert isinstance(settings, LaplaceSettings)
    # Stan can refuse a mode that was rounded.
    search = [*laplace.search_arguments(settings), "output", f"file={mode}", f"sig_figs={SIG_FIGS}"]
    return [search, laplace.draw_arguments(settings, mode, draws) + writing], [mode, output]


def tries(layout: Layout, folder: Path) -> Iterator[Try]:
    plan = layout.plan
    # The costly methods go first, so that no core waits at the end.
    cells = sorted(plan.cells, key=lambda cell: -plan.algorithms[cell.algorithm].method.cost)
    for number, cell in enumerate(cells):
        (build,) = plan.models[cell.model].builds
        program = str(build.path.resolve())
        retries = finished_rows(layout, cell)["retries"].to_pylist()
        simulations = Batch(layout, cell, range(plan.cells[cell])).simulations()
        for simulation, again in zip(simulations, retries, strict=True):
            data = folder / f"{number}-{simulation.seeds.sim}.json"
            data.write_text(stanio.dump_stan_json(simulation.data))
            for retry in range(again + 1):
                seed = stan_seed(simulation.seeds.seed("fit", retry))
                given = ["data", f"file={data}", "random", f"seed={seed}"]
                stem = folder / f"{data.stem}-{retry}"
                methods, files = _methods(plan.algorithms[cell.algorithm].settings, stem)
                yield [[program, *method, *given] for method in methods], files


def floor(layout: Layout) -> tuple[Cost, int]:
    """The cost, and the number of tries that ended in an error."""
    environment = dict(os.environb)

    def succeeds(command: list[str]) -> bool:
        ended, held = os.pipe()  # the first can be read once the process has let go of the second
        actions = [*_SILENT, (os.POSIX_SPAWN_DUP2, held, 0)]
        process = os.posix_spawn(command[0], command, environment, file_actions=actions)
        os.close(held)
        # The optimiser's line search can loop for ever.
        if "method=optimize" in command and not select.select([ended], [], [], LEAST_SECONDS)[0]:
            os.kill(process, signal.SIGKILL)
        os.close(ended)
        return not os.waitpid(process, 0)[1]

    def failures(queue: Iterator[Try]) -> int:
        count = 0
        for commands, files in queue:
            count += not all(map(succeeds, commands))
            for file in files:
                file.unlink(missing_ok=True)
        return count

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        queue = iter(list(tries(layout, Path(folder))))
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        failed = sum(pool.map(failures, [queue] * CORES))
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds, sum(after[:2]) - sum(before[:2]), 0.0), failed
