"""The settings of PyMC's four methods, under the names that PyMC and pymc-extras give them."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sbcflow.config.settings import (
    DEFAULT_DRAWS,
    ApproximationSettings,
    Lbfgs,
    Settings,
    SettingsWithInits,
    Tries,
)


class NutsSettings(SettingsWithInits):
    counterparts = {"adapt_delta": "target_accept", "iter_sampling": "draws"}

    chains: int = Field(default=4, ge=1, le=1024)
    """The number of chains, which run one after another."""
    tune: NonNegativeInt = 1000
    """Warm-up iterations in each chain."""
    draws: int | None = Field(default=None, ge=8)
    """Iterations after warm-up in each chain. Once this is set, chains are never lengthened."""
    target_accept: float = Field(default=0.8, gt=0, lt=1)
    """The acceptance rate to aim for. Raise it against divergences."""
    max_treedepth: PositiveInt = 10
    """The limit on a trajectory's doublings."""
    init: Literal["jitter+adapt_diag", "adapt_diag", "jitter+adapt_full", "adapt_full"] = (
        "jitter+adapt_diag"
    )
    """Whether the chains' starts are scattered, and the form of the mass matrix."""

    def default_draws(self) -> int:
        return self.chains * DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        return self.draws and self.chains * self.draws


class AdviSettings(ApproximationSettings):
    counterparts = {"iter": "n", "grad_samples": "obj_n_mc"}
    has_stopping_rule = False

    algorithm: Literal["meanfield", "fullrank"] = "meanfield"
    """`pm.ADVI` or `pm.FullRankADVI`."""
    n: PositiveInt = 10_000
    """The number of steps. All are taken, as in `pm.fit`."""
    obj_n_mc: PositiveInt = 1
    """Draws for each estimate of the gradient."""
    obj_optimizer: Literal["adagrad_window", "adagrad", "adam", "adamax", "rmsprop", "sgd"] = (
        "adagrad_window"
    )
    """The optimiser."""
    learning_rate: PositiveFloat | None = None
    """The optimiser's learning rate."""


class LaplaceSettings(ApproximationSettings):
    optimize_method: Literal["BFGS", "L-BFGS-B", "Newton-CG", "trust-ncg", "trust-exact"] = "BFGS"
    """The optimiser. The first two give an estimate of the Hessian, and the rest its value."""
    maxiter: PositiveInt | None = None
    """The cap on iterations."""
    jacobian: bool = False
    """Take the mode on the unconstrained scale. `fit_laplace` itself never does."""


class PathfinderSettings(Lbfgs, Settings):
    tries: Tries = 3
    """How often a fit is started, each time with a new seed, before it counts as failed."""
    num_paths: PositiveInt = 4
    """The number of optimisation paths."""
    num_draws: PositiveInt | None = None
    """Draws after importance resampling, by default 1,000."""
    num_draws_per_path: PositiveInt = 1000
    """Draws from each path's approximation."""
    num_elbo_draws: PositiveInt = 10
    """Draws for each estimate of the ELBO."""
    jitter: NonNegativeFloat = 2.0
    """The half-width of the range around the initial point in which a path starts."""
    importance_sampling: Literal["psis", "psir", "identity"] = "psis"
    """How the paths' draws are resampled."""

    def fixed_draws(self) -> int | None:
        return self.num_draws


SETTINGS: dict[str, type[Settings]] = {
    "nuts": NutsSettings,
    "advi": AdviSettings,
    "laplace": LaplaceSettings,
    "pathfinder": PathfinderSettings,
}
