"""Stan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022)."""

import numpy as np

from sbcflow.config.stan_settings import Bfgs, PathfinderSettings
from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.csv_files import Table
from sbcflow.models.stan.cmdstan.session import Session


def arguments(settings: PathfinderSettings, draws: int) -> list[str]:
    single = max(draws, settings.default_draws()) if settings.resamples() else draws
    kept = {"num_paths", "max_lbfgs_iters", "num_elbo_draws", "psis_resample", "calculate_lp"}
    return options(
        method="pathfinder",
        **settings.model_dump(include={*Bfgs.model_fields, *kept}),
        num_psis_draws=settings.draws or draws,
        num_draws=settings.num_single_draws or single,
    )


def fit(stan: Session, settings: PathfinderSettings, draws: int, seed: int) -> Draws:
    threads = settings.num_threads
    if threads and threads > 1 and not stan.program.has_threads:
        raise UserError("num_threads needs a model with `cpp_options: {STAN_THREADS: true}`.")
    method = arguments(settings, draws)

    def run(method: list[str]) -> Table:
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

    return Draws(
        *table.variables(),
        find_log_ratios=log_ratios if settings.calculate_lp else None,
        is_resampled=settings.resamples(),
    )
