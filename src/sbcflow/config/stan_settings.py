"""The settings of Stan's own four methods, under CmdStanPy's names."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sbcflow.config.fields import File, Section
from sbcflow.config.settings import (
    DEFAULT_DRAWS,
    ApproximationSettings,
    Inits,
    Settings,
    SettingsWithInits,
    Tries,
)


class NutsSettings(SettingsWithInits):
    takes_pathfinder = True

    inits: Inits = None
    """Initial values: the half-width of a range, values by name, a JSON file or `pathfinder`."""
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


class AdviSettings(ApproximationSettings):
    algorithm: Literal["meanfield", "fullrank"] = "meanfield"
    """Independent normals, or one multivariate normal."""
    iter: PositiveInt | None = None
    """The cap on iterations."""
    grad_samples: PositiveInt | None = None
    """Draws for each estimate of the gradient."""
    elbo_samples: PositiveInt | None = None
    """Draws for each estimate of the ELBO."""
    eta: PositiveFloat | None = None
    """The scale of the step size; Stan uses it only with `adapt_engaged: false`."""
    adapt_engaged: bool = True
    """Search for `eta`."""
    adapt_iter: PositiveInt | None = None
    """Iterations for each candidate `eta`."""
    tol_rel_obj: PositiveFloat | None = None
    """Stop when the ELBO's relative change is below this."""
    eval_elbo: PositiveInt | None = None
    """Iterations between estimates of the ELBO."""
    require_converged: bool = False
    """Count a fit that reaches `iter` as failed, where it would be ranked as not converged."""


class Bfgs(Section):
    """The settings of Stan's quasi-Newton optimisers."""

    init_alpha: PositiveFloat | None = None
    """The first step of the line search."""
    tol_obj: PositiveFloat | None = None
    """Tolerance on the change in the objective."""
    tol_rel_obj: PositiveFloat | None = None
    """Tolerance on the relative change in the objective."""
    tol_grad: PositiveFloat | None = None
    """Tolerance on the gradient's norm."""
    tol_rel_grad: PositiveFloat | None = None
    """Tolerance on the gradient's relative norm."""
    tol_param: PositiveFloat | None = None
    """Tolerance on the change in the parameters."""
    history_size: PositiveInt | None = None
    """How many updates L-BFGS remembers."""


class Optimizer(Bfgs):
    algorithm: Literal["lbfgs", "bfgs", "newton"] | None = None
    """The optimiser."""
    iter: PositiveInt | None = None
    """The cap on iterations."""
    require_converged: bool = True
    """Count a search that does not converge as a failed try."""

    @model_validator(mode="after")
    def _settings_suit_the_algorithm(self) -> Self:
        unused = {"newton": list(Bfgs.model_fields), "bfgs": ["history_size"]}
        for name in unused.get(str(self.algorithm), []):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is not a setting of {self.algorithm}.")
        return self


class LaplaceSettings(ApproximationSettings):
    jacobian: bool = True
    """Take the mode on the unconstrained scale. Without it, this is rstan's `optimizing`."""
    opt_args: Optimizer = Optimizer()
    """The optimiser's settings."""


class PathfinderSettings(Bfgs, SettingsWithInits):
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


SETTINGS: dict[str, type[Settings]] = {
    "nuts": NutsSettings,
    "advi": AdviSettings,
    "laplace": LaplaceSettings,
    "pathfinder": PathfinderSettings,
}
