"""Stan's No-U-Turn sampler."""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sbcflow.algorithms.method import DEFAULT_DRAWS, Method, Posterior, Problem, StanSettings
from sbcflow.config.fields import File
from sbcflow.errors import FitFailed, MachineError, UserError, unknown
from sbcflow.simulate.data_files import read_values
from sbcflow.stan.arguments import options

if TYPE_CHECKING:
    from sbcflow.stan.tables import Output, Table


class NutsSettings(StanSettings):
    chains: int = Field(default=4, ge=1, le=1024)
    """The number of chains."""
    parallel_chains: PositiveInt | None = None
    """Chains that run at once. By default, as many as `threads` allows."""
    threads_per_chain: PositiveInt = 1
    """Threads within a chain; the model needs `cpp_options: {STAN_THREADS: true}`."""
    iter_warmup: NonNegativeInt | None = None
    """Warm-up iterations in each chain."""
    iter_sampling: int | None = Field(default=None, ge=8)
    """Iterations after warm-up in each chain. Once this is set, chains are never lengthened."""
    thin: PositiveInt = 1
    """Stan writes one iteration in this many."""
    max_treedepth: PositiveInt | None = None
    """The limit on a trajectory's doublings."""
    metric: Literal["diag_e", "dense_e", "unit_e", "diag", "dense", "unit"] | None = None
    """The form of the mass matrix."""
    inv_metric: list[float] | list[list[float]] | File | None = None
    """The inverse mass matrix to start from: its diagonal, its rows, or a JSON file."""
    step_size: PositiveFloat | None = None
    """The step size to start from."""
    adapt_engaged: bool = True
    """Tune the step size and the mass matrix during warm-up."""
    adapt_delta: float | None = Field(default=None, gt=0, lt=1)
    """The acceptance rate to aim for. Raise it against divergences."""
    adapt_init_phase: NonNegativeInt | None = None
    """Iterations in the first phase of warm-up."""
    adapt_metric_window: NonNegativeInt | None = None
    """Iterations in the first window that estimates the mass matrix."""
    adapt_step_size: NonNegativeInt | None = None
    """Iterations in the last phase of warm-up."""

    @model_validator(mode="after")
    def _adaptation_is_consistent(self) -> Self:
        given = self.model_dump(exclude_none=True, exclude={"adapt_engaged"})
        tuning = [name for name in given if name.startswith("adapt_")]
        if tuning and not self.adapt_engaged:
            raise ValueError(f"{tuning[0]} needs adapt_engaged: true.")
        if self.iter_warmup == 0 and self.adapt_engaged:
            raise ValueError("iter_warmup: 0 needs adapt_engaged: false.")
        return self

    def chains_at_once(self) -> int:
        return min(self.parallel_chains or self.threads // self.threads_per_chain or 1, self.chains)

    def cores(self) -> int:
        return max(self.threads, self.chains_at_once() * self.threads_per_chain)

    def default_draws(self) -> int:
        return self.chains * DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        return self.iter_sampling and self.chains * math.ceil(self.iter_sampling / self.thin)


def _inverse_metric(settings: NutsSettings) -> Any:
    if not isinstance(settings.inv_metric, str):
        return settings.inv_metric
    values = read_values(Path(settings.inv_metric))
    if "inv_metric" not in values:
        raise UserError(f"{settings.inv_metric}: {unknown('variable', 'inv_metric', values)}")
    return np.atleast_1d(values["inv_metric"])


def _metric(settings: NutsSettings) -> str | None:
    if settings.metric:
        return settings.metric.removesuffix("_e") + "_e"
    if (values := _inverse_metric(settings)) is None:
        return None
    return "dense_e" if np.ndim(np.array(values, dtype=object)) > 1 else "diag_e"


def arguments(settings: NutsSettings, draws: int, metric_file: object = None) -> list[str]:
    """All but the number of chains."""
    iterations = settings.iter_sampling or math.ceil(draws / settings.chains) * settings.thin
    sampler = options(
        method="sample",
        num_samples=iterations,
        num_warmup=settings.iter_warmup,
        thin=settings.thin,
        algorithm="hmc",
        engine="nuts",
        max_depth=settings.max_treedepth,
        stepsize=settings.step_size,
        metric=_metric(settings),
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


def _sample(problem: Problem, settings: NutsSettings, seed: int) -> list["Output"]:
    """Each chain's file. Chains that run one after another share a process."""
    stan, given = problem.stan, _inverse_metric(settings)
    file = None if given is None else stan.write_json("metric", {"inv_metric": given})
    # The warm-up is saved to count its gradients, as the clock counts its time.
    method = [*arguments(settings, problem.draws, file), "save_warmup=1"]
    chains, threads = range(1, settings.chains + 1), settings.threads_per_chain

    def run(path: Path, which: str) -> "Output":
        return stan.run([*method, which], path, seed, settings.inits, threads=threads)

    if settings.chains_at_once() == 1:
        output = run(stan.new_path("nuts.csv"), f"num_chains={len(chains)}")
        return list(map(output.of_chain, chains)) if len(chains) > 1 else [output]
    stan.file  # noqa: B018 (written once, before the threads ask for it)
    with ThreadPoolExecutor(settings.chains_at_once()) as pool:
        runs = [pool.submit(run, stan.new_path("nuts.csv"), f"id={chain}") for chain in chains]
    if failures := [failure for run in runs if (failure := run.exception())]:
        raise min(failures, key=lambda failure: isinstance(failure, FitFailed))
    return [run.result() for run in runs]


def _read_chain(output: "Output") -> tuple["Table", float, float]:
    """The draws, the leapfrog steps of all the rows, and the seconds."""
    steps: list[int] = []

    def after_warm_up() -> Iterator[bytes]:
        for piece in output.pieces():
            if output.comments:  # the first is Stan's report on the adaptation
                yield piece
            else:
                before = output.header.split(",", 10).index("n_leapfrog__")
                steps.extend(
                    map(int, re.findall(rb"\n(?:[^,]*,){%d}(\d+)" % before, b"\n" + piece))
                )

    table = output.table(after_warm_up())
    if not (total := re.search(rb"(\S+) seconds \(Total\)", output.comments)):
        raise MachineError("A chain's output was cut short. Is the disk full?")
    return table, sum(steps) + table.column("n_leapfrog__").sum(), float(total[1])


def fit(problem: Problem, settings: NutsSettings, seed: int) -> Posterior:
    if settings.threads_per_chain > 1 and not problem.stan.program.has_threads:
        raise UserError("threads_per_chain needs a model with `cpp_options: {STAN_THREADS: true}`.")
    chains, steps, seconds = zip(*map(_read_chain, _sample(problem, settings, seed)), strict=True)
    table: Table = chains[0]._replace(rows=np.stack([chain.rows for chain in chains]))
    depth_limit = settings.max_treedepth or 10
    return Posterior(
        *table.variables(),
        sampler={
            "lp": table.column("lp__"),
            "diverging": table.column("divergent__"),
            "energy": table.column("energy__"),
            "reached_max_treedepth": (table.column("treedepth__") >= depth_limit) * 1.0,
        },
        diagnostics={
            "longest_chain_seconds": max(seconds),
            "gradients": sum(steps) * settings.thin,
        },
    )


METHOD = Method(NutsSettings, fit, version=1, cost=15)
