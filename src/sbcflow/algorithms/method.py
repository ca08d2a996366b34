"""What a method is given and what it returns: data and a seed in, draws and diagnostics out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt

from sbcflow.config.fields import File, Section
from sbcflow.config.study import Model
from sbcflow.simulate.simulator import Simulator
from sbcflow.usercode import UserFile
from sbcflow.variables import Floats, Names

if TYPE_CHECKING:
    from sbcflow.stan.dataset import Dataset
    from sbcflow.stan.density import Density
    from sbcflow.stan.interpreted import Interpreted

DEFAULT_DRAWS = 1000  # Stan's
Tries = Annotated[int, Field(ge=1, le=100)]


class Settings(Section):
    """The settings of every method."""

    threads: int = Field(default=1, ge=1, le=1024)
    """Cores for one fit."""
    tries: Tries = 1
    """How often a fit is started, each time with a new seed, before it counts as failed."""

    def cores(self) -> int:
        return self.threads

    def default_draws(self) -> int:
        return DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        """How many draws the user has asked for, if they have."""
        return getattr(self, "draws", None)


class StanSettings(Settings):
    inits: NonNegativeFloat | dict[str, JsonValue] | File | None = None
    """Initial values: the half-width of their random range, values by name, or a JSON file."""


class ApproximationSettings(StanSettings):
    """The settings of the approximations whose draws come with their density."""

    tries: Tries = 3
    """How often a fit is started, each time with a new seed, before it counts as failed."""
    draws: int | None = Field(default=None, ge=25)
    """Draws from the approximation: by default 1,000, and with `psis` 4,000."""
    psis: bool = False
    """Correct the approximation by Pareto-smoothed importance resampling."""

    def default_draws(self) -> int:
        return DEFAULT_DRAWS * (4 if self.psis else 1)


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


@dataclass(frozen=True)
class Problem:
    """One dataset to fit. It never holds the truth."""

    data: dict[str, Any]
    draws: int
    """How many draws to return, over all chains."""
    simulator: Simulator
    dataset: "Dataset | None"
    file: UserFile | None
    interpreted: "Interpreted | None" = None

    @property
    def stan(self) -> "Dataset":
        assert self.dataset is not None
        return self.dataset

    def density(self, seed: int) -> "Density":
        from sbcflow.stan.density import Density

        assert self.interpreted is not None
        return Density(self.interpreted, self.data, seed)


@dataclass(frozen=True)
class Posterior:
    names: Names
    draws: Floats
    """Draws × names if they are independent, or chains × draws × names."""
    trouble: str = ""
    """Why the method holds that it did not converge, if it does."""
    sampler: dict[str, Floats] = field(default_factory=dict)
    """Chains × draws of `lp`, `diverging`, `energy` and `reached_max_treedepth`, where known."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Columns of the fit's row that only the method can fill."""
    precision: float = 0.0
    """The relative rounding error of draws that are less precise than doubles."""
    log_ratios: Callable[[], Floats] | None = None
    """The log of the target's density over the approximation's, at the approximation's draws."""
    is_resampled: bool = False
    """Whether `draws` were resampled by those ratios, and so are not the approximation's own."""
    ignores_rng: bool = False
    """Whether the user's function drew nothing from the generator that it was given."""
    log_lik: Floats | None = None
    """Chains × draws × observations, if the user's function gave them apart from the draws."""


@dataclass(frozen=True)
class Method[S: Settings]:
    settings: type[S]
    fit: Callable[[Problem, S, int], Posterior]
    version: int
    """Raise this when a seed would give other draws: it outdates the stored fits."""
    needs_stan: bool = True
    needs_density: Callable[[S], bool] = lambda _: False
    """Whether, with these settings, it calls `Problem.density`."""
    imports: tuple[str, ...] = ()
    """Modules that `fit` imports, which are slow to: they are loaded before the clock starts."""
    cost: float = 1
    """A fit's rough cost beside ADVI's. It sizes batches and gives the first estimate of time."""
    packages: tuple[str, ...] = ()
    """The installed packages that its draws come from. Another version of one outdates its fits."""
    source: Callable[[Model, S], str] | None = None
    """If the method runs the user's code, this checks that code and gives its fingerprint."""
    load: Callable[[S], UserFile] | None = None
    """Loads the method's own file, once and before the clock starts."""
