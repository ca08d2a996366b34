"""Stan's No-U-Turn sampler."""

import math
import re
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sbcflow.algorithms.method import DEFAULT_DRAWS, Method, Posterior, Problem, StanSettings
from sbcflow.config.fields import File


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
        tuning = [name for name in self.for_cmdstanpy("adapt_engaged") if name.startswith("adapt_")]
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


def _chain_seconds(csv_file: str) -> float:
    with Path(csv_file).open("rb") as file:
        file.seek(-200, 2)
        return float(re.findall(rb"(\S+) seconds \(Total\)", file.read())[0])


def fit(problem: Problem, settings: NutsSettings, seed: int) -> Posterior:
    stan = problem.stan
    per_chain = math.ceil(problem.draws / settings.chains)
    given: dict[str, Any] = settings.for_cmdstanpy() | {
        "iter_sampling": settings.iter_sampling or per_chain * settings.thin,
        "parallel_chains": settings.chains_at_once(),
    }
    if isinstance(settings.inv_metric, list):
        given["inv_metric"] = np.array(settings.inv_metric)
    with stan.program.running():
        result = stan.program.sample(
            **stan.arguments(seed),
            **given,
            save_warmup=True,  # to count its gradients, as the clock counts its time
            show_progress=False,
            force_one_process_per_chain=settings.chains_at_once() > 1,
        )
        iterations = result.draws(inc_warmup=True).swapaxes(0, 1)

    draws = iterations[:, result.num_draws_warmup :]
    column = {name: i for i, name in enumerate(result.column_names) if name.endswith("__")}
    depth_limit = settings.max_treedepth or 10
    return Posterior(
        *stan.variables(result.column_names, draws),
        sampler={
            "lp": draws[..., column["lp__"]],
            "diverging": draws[..., column["divergent__"]],
            "energy": draws[..., column["energy__"]],
            "reached_max_treedepth": (draws[..., column["treedepth__"]] >= depth_limit) * 1.0,
        },
        diagnostics={
            "longest_chain_seconds": max(map(_chain_seconds, result.csv_files)),
            "gradients": iterations[..., column["n_leapfrog__"]].sum() * settings.thin,
        },
    )


METHOD = Method(NutsSettings, fit, version=1, cost=15)
