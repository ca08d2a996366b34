"""The settings of NumPyro's four methods, under the names that NumPyro and BlackJAX give them."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from sbcflow.config.settings import (
    DEFAULT_DRAWS,
    ApproximationSettings,
    Lbfgs,
    Settings,
    SettingsWithInits,
    Tries,
)


class NutsSettings(SettingsWithInits):
    counterparts = {
        "adapt_delta": "target_accept_prob",
        "max_treedepth": "max_tree_depth",
        "iter_sampling": "num_samples",
    }

    num_chains: int = Field(default=4, ge=1, le=1024)
    """The number of chains, which run one after another."""
    num_warmup: NonNegativeInt = 1000
    """Warm-up iterations in each chain."""
    num_samples: int | None = Field(default=None, ge=8)
    """Iterations after warm-up in each chain. Once this is set, chains are never lengthened."""
    target_accept_prob: float = Field(default=0.8, gt=0, lt=1)
    """The acceptance rate to aim for. Raise it against divergences."""
    max_tree_depth: int = Field(default=10, ge=1, le=30)
    """The limit on a trajectory's doublings."""
    dense_mass: bool = False
    """Tune a whole mass matrix, and not only its diagonal."""
    step_size: PositiveFloat = 1.0
    """The step size to start from."""
    adapt_step_size: bool = True
    """Tune the step size during warm-up."""
    adapt_mass_matrix: bool = True
    """Tune the mass matrix during warm-up."""

    def default_draws(self) -> int:
        return self.num_chains * DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        return self.num_samples and self.num_chains * self.num_samples


class AdviSettings(ApproximationSettings):
    counterparts = {"iter": "num_steps", "grad_samples": "num_particles"}
    has_stopping_rule = False

    algorithm: Literal["meanfield", "fullrank"] = "meanfield"
    """The guide `AutoDiagonalNormal` or `AutoMultivariateNormal`."""
    num_steps: PositiveInt = 10_000
    """The number of steps, all of which are taken. NumPyro has no default."""
    step_size: PositiveFloat = 0.01
    """Adam's step size. NumPyro has no default."""
    num_particles: PositiveInt = 1
    """Draws for each estimate of the gradient."""
    init_scale: PositiveFloat = 0.1
    """The guide's sd at the start."""


class LaplaceSettings(ApproximationSettings):
    num_steps: PositiveInt = 5
    """How often `optim.Minimize` runs BFGS, each time from where the last run ended."""


class PathfinderSettings(Lbfgs, SettingsWithInits):
    tries: Tries = 3
    """How often a fit is started, each time with a new seed, before it counts as failed."""
    num_paths: PositiveInt = 4
    """The number of optimisation paths."""
    draws: PositiveInt | None = None
    """Draws after importance resampling, by default 1,000."""
    num_samples: int = Field(default=200, ge=25)
    """Draws from each path's approximation, and for each estimate of the ELBO."""


SETTINGS: dict[str, type[Settings]] = {
    "nuts": NutsSettings,
    "advi": AdviSettings,
    "laplace": LaplaceSettings,
    "pathfinder": PathfinderSettings,
}
