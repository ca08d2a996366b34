"""Stan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022)."""

from typing import Any, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from sbcflow.algorithms.method import Bfgs, Method, Posterior, Problem, StanSettings, Tries
from sbcflow.variables import Floats, Names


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


def fit(problem: Problem, settings: PathfinderSettings, seed: int) -> Posterior:
    stan = problem.stan
    counts = {"draws": problem.draws, "num_single_draws": problem.draws}
    if settings.resamples():
        counts["num_single_draws"] = max(problem.draws, settings.default_draws())

    def run(**changes: Any) -> tuple[Names, Floats]:
        with stan.program.running():
            given: dict[str, Any] = counts | settings.for_cmdstanpy() | changes
            result = stan.program.pathfinder(**stan.arguments(seed), **given, refresh=1)
            draws = result.draws()
        # Threads write the paths in whichever order they finish.
        path = draws[:, result.column_names.index("path__")]
        return result.column_names, draws[np.argsort(path, kind="stable")]

    columns, draws = run()

    def log_ratios() -> Floats:
        # Stan writes only the resampled draws. The same seed gives those before resampling.
        raw = run(psis_resample=False, time_fmt="raw")[1] if settings.resamples() else draws
        return raw[:, columns.index("lp__")] - raw[:, columns.index("lp_approx__")]

    return Posterior(
        *stan.variables(columns, draws),
        log_ratios=log_ratios if settings.calculate_lp else None,
        is_resampled=settings.resamples(),
    )


METHOD = Method(PathfinderSettings, fit, version=1, cost=3)
