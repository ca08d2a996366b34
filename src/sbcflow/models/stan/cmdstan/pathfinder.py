"""Stan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022)."""

import numpy as np

from sbcflow.config.stan_settings import Bfgs, PathfinderSettings
from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.model import Columns
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.csv_files import Output, Table
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.methods import draws_of_a_path
from sbcflow.models.stan.pathfinder_starts import ONE_PATH


def arguments(settings: PathfinderSettings, draws: int) -> list[str]:
    kept = {"num_paths", "max_lbfgs_iters", "num_elbo_draws", "psis_resample", "calculate_lp"}
    return options(
        method="pathfinder",
        **settings.model_dump(include={*Bfgs.model_fields, *kept}),
        num_psis_draws=settings.draws or draws,
        num_draws=draws_of_a_path(settings, draws),
    )


def start(
    stan: Session, settings: PathfinderSettings, draws: int, seed: int, *, resample: bool = True
) -> Output:
    method, path = arguments(settings, draws), stan.new_path("pathfinder.csv")
    if not resample:
        method = ["psis_resample=0" if word == "psis_resample=1" else word for word in method]
    return stan.run(method, path, seed, settings.inits, threads=settings.num_threads, refresh=1)


def one_draw_of_a_path(stan: Session, seed: int, path_id: int) -> tuple[Columns, str]:
    """Run a single path to start a chain from, and give its draw and its console."""
    method = [*arguments(ONE_PATH, 1), f"id={path_id}"]
    output = stan.run(method, stan.new_path("pathfinder.csv"), seed, refresh=1)
    return output.table().variables(), output.console()


def _in_order(output: Output) -> Table:
    """Threads write the paths in whichever order they finish."""
    table = output.table()
    return table._replace(rows=table.rows[np.argsort(table.column("path__"), kind="stable")])


def fit(stan: Session, settings: PathfinderSettings, draws: int, seed: int) -> Draws:
    if (settings.num_threads or 1) > 1 and not stan.program.has_threads:
        raise UserError("num_threads needs a model with `cpp_options: {STAN_THREADS: true}`.")
    table = _in_order(start(stan, settings, draws, seed))

    def log_ratios() -> Floats:
        raw = table
        # Stan writes only the resampled draws. The same seed gives those before resampling.
        if settings.resamples():
            raw = _in_order(start(stan, settings, draws, seed, resample=False))
        return raw.column("lp__") - raw.column("lp_approx__")

    return Draws(
        *table.variables(),
        find_log_ratios=log_ratios if settings.calculate_lp else None,
        is_resampled=settings.resamples(),
    )
