"""The settings that several methods share."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from sbcflow.config.fields import File, Section

DEFAULT_DRAWS = 1000  # Stan's
FROM_PATHFINDER = "pathfinder"  # the value of `inits` that names no file
Inits = NonNegativeFloat | dict[str, JsonValue] | File | None
Tries = Annotated[int, Field(ge=1, le=100)]


class Settings(Section):
    """The settings of every method."""

    threads: int = Field(default=1, ge=1, le=1024)
    """Cores for one fit."""
    tries: Tries = 1
    """How often a fit is started, each time with a new seed, before it counts as failed."""

    counterparts: ClassVar[dict[str, str]] = {}
    """For a library other than Stan, the settings that it has under other names than Stan's."""
    has_stopping_rule: ClassVar[bool] = True
    """False if this library's form of the method takes all its steps, and tests nothing."""

    @classmethod
    def own_name(cls, setting: str) -> str | None:
        """Name the setting that does what one of Stan's does, if there is one."""
        own = cls.counterparts.get(setting, setting)
        return own if own in cls.model_fields else None

    def cores(self) -> int:
        """How many cores a job must ask for."""
        return self.threads

    def default_draws(self) -> int:
        """How many draws a fit has, over all chains, unless the user sets that."""
        return DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        """How many draws the user has asked for, if they have."""
        return getattr(self, "draws", None)


class SettingsWithInits(Settings):
    """The settings of the methods that start from initial values."""

    inits: Inits = None
    """Initial values: the half-width of their random range, values by name, or a JSON file."""
    takes_pathfinder: ClassVar[bool] = False

    @field_validator("inits", mode="wrap")
    @classmethod
    def _pathfinder_is_no_file(cls, given: Any, validate: Any) -> Any:
        if given != FROM_PATHFINDER:
            return validate(given)
        if not cls.takes_pathfinder:
            raise ValueError("only the method nuts can start from pathfinder, and only Stan's.")
        return given


class ApproximationSettings(SettingsWithInits):
    """The settings of the approximations whose draws come with their density."""

    tries: Tries = 3
    """How often a fit is started, each time with a new seed, before it counts as failed."""
    draws: int | None = Field(default=None, ge=25)
    """Draws from the approximation: by default 1,000, and with `psis` 4,000."""
    psis: bool = False
    """Correct the approximation by Pareto-smoothed importance resampling."""

    def default_draws(self) -> int:
        return DEFAULT_DRAWS * (4 if self.psis else 1)


class Lbfgs(Section):
    """The settings of L-BFGS under SciPy's names, which two libraries' Pathfinder has."""

    maxcor: PositiveInt | None = None
    """How many updates L-BFGS remembers."""
    maxiter: PositiveInt | None = None
    """The cap on each path's iterations."""
    ftol: PositiveFloat | None = None
    """Tolerance on the relative change in the objective."""
    gtol: PositiveFloat | None = None
    """Tolerance on the gradient's norm."""
    maxls: PositiveInt | None = None
    """The cap on the steps of each line search."""
