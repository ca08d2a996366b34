"""Stan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022)."""

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from sbcflow.algorithms.method import Bfgs, Method, Posterior, Problem, StanSettings, Tries
from sbcflow.errors import UserError
from sbcflow.stan.arguments import options
from sbcflow.variables import Floats

if TYPE_CHECKING:
    from sbcflow.stan.tables import Table


class PathfinderSettings(Bfgs, StanSettings):
    tries: Tries = 3
    """How often a fit is started, each time with a new seed, before it counts as failed."""
    num_paths: PositiveInt = 4
    """The number of optimisation paths."""
    max_lbfgs_iters: PositiveInt | None = None
    """The cap on each path's iterations."""
    draws: PositiveInt | None = None
    """Draws after importance resampling."""
    num_single_draws: PositiveInt | None = None
    """Draws from each path's approximation."""
    num_elbo_draws: PositiveInt | None = None
    """Draws for each estimate of the ELBO."""
    psis_resample: bool = True
    """Resample the paths' draws by their importance weights."""
    calculate_lp: bool = True
    """Evaluate the density at the draws. Without it there is no resampling and no k-hat."""
    num_threads: PositiveInt | None = None
    """Paths that run at once; the model needs `cpp_options: {STAN_THREADS: true}`."""

    @model_validator(mode="after")
    def _one_path_has_one_number_of_draws(self) -> Self:
        if self.num_paths == 1 and len({self.draws, self.num_single_draws} - {None}) > 1:
            raise ValueError("with num_paths: 1, give draws or num_single_draws, not both.")
        return self

    def cores(self) -> int:
        return max(self.threads, self.num_threads or 1)

    def resamples(self) -> bool:
        return self.num_paths > 1 and self.psis_resample and self.calculate_lp

    def fixed_draws(self) -> int | None:
        if self.num_single_draws and not self.resamples():
            return self.num_single_draws * self.num_paths
        return self.draws


def arguments(settings: PathfinderSettings, draws: int) -> list[str]:
    single = max(draws, settings.default_draws()) if settings.resamples() else draws
    kept = {"num_paths", "max_lbfgs_iters", "num_elbo_draws", "psis_resample", "calculate_lp"}
    return options(
        method="pathfinder",
        **settings.model_dump(include={*Bfgs.model_fields, *kept}),
        num_psis_draws=settings.draws or draws,
        num_draws=settings.num_single_draws or single,
    )


def fit(problem: Problem, settings: PathfinderSettings, seed: int) -> Posterior:
    stan, threads = problem.stan, settings.num_threads
    if threads and threads > 1 and not stan.program.has_threads:
        raise UserError("num_threads needs a model with `cpp_options: {STAN_THREADS: true}`.")
    method = arguments(settings, problem.draws)

    def run(method: list[str]) -> "Table":
        path = stan.new_path("pathfinder.csv")
        table = stan.run(method, path, seed, settings.inits, threads=threads, refresh=1).table()
        # Threads write the paths in whichever order they finish.
        return table._replace(rows=table.rows[np.argsort(table.column("path__"), kind="stable")])

    table = run(method)

    def log_ratios() -> Floats:
        # Stan writes only the resampled draws. The same seed gives those before resampling.
        unweighted = ["psis_resample=0" if a == "psis_resample=1" else a for a in method]
        raw = run(unweighted) if settings.resamples() else table
        return raw.column("lp__") - raw.column("lp_approx__")

    return Posterior(
        *table.variables(),
        log_ratios=log_ratios if settings.calculate_lp else None,
        is_resampled=settings.resamples(),
    )


METHOD = Method(PathfinderSettings, fit, version=2, cost=3)
