"""Stan's No-U-Turn sampler."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import FitFailed, MachineError, UserError
from sbcflow.models.draws import Draws
from sbcflow.models.stan import methods
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.csv_files import Output, Table
from sbcflow.models.stan.cmdstan.session import Inits, Session


def arguments(settings: NutsSettings, draws: int, metric_file: object = None) -> list[str]:
    """Write the method's part of the command line, apart from the number of chains."""
    sampler = options(
        method="sample",
        num_samples=methods.sampling_iterations(settings, draws),
        num_warmup=settings.iter_warmup,
        thin=settings.thin,
        algorithm="hmc",
        engine="nuts",
        max_depth=settings.max_treedepth,
        stepsize=settings.step_size,
        metric=methods.metric(settings),
        metric_file=metric_file,
    )
    adaptation = options(
        engaged=settings.adapt_engaged,
        delta=settings.adapt_delta,
        init_buffer=settings.adapt_init_phase,
        window=settings.adapt_metric_window,
        term_buffer=settings.adapt_step_size,
    )
    return [*sampler, "adapt", *adaptation]


def start(stan: Session, settings: NutsSettings, draws: int, seed: int) -> list[Output]:
    """Run the chains, and give each one's file. If they can, they share a process."""
    given = methods.inverse_metric(settings)
    file = None if given is None else stan.write_json("metric", {"inv_metric": given})
    # The warm-up is saved to count its gradients, as the clock counts its time.
    method = [*arguments(settings, draws, file), "save_warmup=1"]
    chains, threads = range(1, settings.chains + 1), settings.threads_per_chain
    separate_inits = methods.inits_of_chains(settings)

    def run(path: Path, which: str, inits: Inits) -> Output:
        return stan.run([*method, which], path, seed, inits, threads=threads)

    if settings.chains_at_once() == 1 and not separate_inits:
        output = run(stan.new_path("nuts.csv"), f"num_chains={len(chains)}", settings.inits)
        return list(map(output.of_chain, chains)) if len(chains) > 1 else [output]
    with ThreadPoolExecutor(settings.chains_at_once()) as pool:
        runs = [
            pool.submit(run, stan.new_path("nuts.csv"), f"id={chain}", inits)
            for chain, inits in enumerate(separate_inits or [settings.inits] * len(chains), 1)
        ]
    if failures := [failure for run in runs if (failure := run.exception())]:
        raise min(failures, key=lambda failure: isinstance(failure, FitFailed))
    return [run.result() for run in runs]


def _read_chain(output: Output) -> tuple[Table, float, float]:
    """Read a chain's draws, its leapfrog steps including those of warm-up, and its seconds."""
    steps: list[int] = []

    def after_warm_up() -> Iterator[bytes]:
        for piece in output.pieces():
            if output.comments:  # the first is Stan's report on the adaptation
                yield piece
            else:
                before = output.header.split(",", 10).index("n_leapfrog__")
                counts = re.findall(rb"\n(?:[^,]*,){%d}(\d+)" % before, b"\n" + piece)
                steps.extend(map(int, counts))

    table = output.table(after_warm_up())
    if not (total := re.search(rb"(\S+) seconds \(Total\)", output.comments)):
        raise MachineError("A chain's output was cut short. Is the disk full?")
    return table, sum(steps) + table.column("n_leapfrog__").sum(), float(total[1])


def _tuning(output: Output) -> dict[str, Any]:
    """Read the step size and the diagonal metric from Stan's report on its adaptation."""
    if not (found := re.search(rb"Step size = (\S+)\n# Diagonal .*\n# (.+)", output.comments)):
        return {}
    return {"step_size": float(found[1]), "inv_metric": list(map(float, found[2].split(b",")))}


def fit(stan: Session, settings: NutsSettings, draws: int, seed: int) -> Draws:
    if settings.threads_per_chain > 1 and not stan.program.has_threads:
        raise UserError("threads_per_chain needs a model with `cpp_options: {STAN_THREADS: true}`.")
    outputs = start(stan, settings, draws, seed)
    chains, steps, seconds = zip(*map(_read_chain, outputs), strict=True)
    table: Table = chains[0]._replace(rows=np.stack([chain.rows for chain in chains]))
    found = methods.nuts_draws(settings, table.variables(), table.column, sum(steps), max(seconds))
    return replace(found, tuning=_tuning(outputs[0])) if len(outputs) == 1 else found
