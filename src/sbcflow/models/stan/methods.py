"""What the settings and results of Stan's four methods mean, whichever engine runs them."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.config.stan_settings import (
    AdviSettings,
    LaplaceSettings,
    NutsSettings,
    PathfinderSettings,
)
from sbcflow.core.errors import FitFailed, UserError, unknown
from sbcflow.core.values.files import read_values
from sbcflow.core.variables import Floats, Names
from sbcflow.models.draws import Draws

DEFAULT_TREE_DEPTH = 10


def stan_seed(seed: int) -> int:
    """Reduce a seed to the range that CmdStan accepts."""
    return seed % 2**31


def inverse_metric(settings: NutsSettings) -> Any:
    if not isinstance(settings.inv_metric, str):
        return settings.inv_metric
    values = read_values(Path(settings.inv_metric))
    if "inv_metric" not in values:
        raise UserError(f"{settings.inv_metric}: {unknown('variable', 'inv_metric', values)}")
    return np.atleast_1d(values["inv_metric"])


def metric(settings: NutsSettings) -> str | None:
    """Give Stan's name for the form of the mass matrix, or None for its default."""
    if settings.metric:
        return settings.metric.removesuffix("_e") + "_e"
    if (values := inverse_metric(settings)) is None:
        return None
    return "dense_e" if np.ndim(np.array(values, dtype=object)) > 1 else "diag_e"


def inits_of_chains(settings: NutsSettings) -> list[Any] | None:
    """Give each chain's own initial values, if Pathfinder has put such a list into `inits`."""
    inits: Any = settings.inits
    return inits if isinstance(inits, list) else None


def sampling_iterations(settings: NutsSettings, draws: int) -> int:
    """Count the iterations after warm-up that each chain needs for so many draws in all."""
    return settings.iter_sampling or math.ceil(draws / settings.chains) * settings.thin


def nuts_draws(
    settings: NutsSettings,
    variables: tuple[Names, Floats],
    column: Callable[[str], Floats],
    steps: float,
    longest_chain_seconds: float,
) -> Draws:
    """Describe NUTS's chains. `column` gives one of the sampler's statistics, such as `lp__`.

    `steps` counts the leapfrog steps of the iterations that were written, warm-up included.
    """
    is_deepest = column("treedepth__") >= (settings.max_treedepth or DEFAULT_TREE_DEPTH)
    return Draws(
        *variables,
        sampler={
            "lp": column("lp__"),
            "diverging": column("divergent__"),
            "energy": column("energy__"),
            "reached_max_treedepth": is_deepest.astype(float),
        },
        diagnostics={
            "longest_chain_seconds": longest_chain_seconds,
            "gradients": steps * settings.thin,
        },
    )


def advi_trouble(settings: AdviSettings, console: str) -> str:
    """Say whether ADVI ran out of iterations, which fails the fit if the settings ask for that."""
    if "The maximum number of iterations is reached" not in console:
        return ""
    trouble = "ADVI reached its cap on iterations."
    if settings.require_converged:
        raise FitFailed(trouble)
    return trouble


def search_trouble(settings: LaplaceSettings, has_converged: bool) -> str:
    """Say whether the optimiser fell short, which fails the fit if the settings ask for that."""
    if has_converged:
        return ""
    trouble = "The optimiser did not converge."
    if settings.opt_args.require_converged:
        raise FitFailed(trouble)
    return trouble


def hessian_trouble(hessian: Floats) -> str:
    """Say why the Hessian is unusable, if it is. Stan would go on to draw finite nonsense."""
    if np.isfinite(hessian).all() and (not hessian.size or np.linalg.eigvalsh(hessian).max() < 0):
        return ""
    return "The Hessian at the optimiser's result is not negative definite."


def draws_of_a_path(settings: PathfinderSettings, draws: int) -> int:
    """Count the draws from each path's approximation, for a fit of so many draws."""
    enough = max(draws, settings.default_draws()) if settings.resamples() else draws
    return settings.num_single_draws or enough
