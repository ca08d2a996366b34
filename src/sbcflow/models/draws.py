"""What every method returns: draws, with what the method knows of their quality."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sbcflow.core.variables import Floats, Names, columns_of


@dataclass(frozen=True)
class Draws:
    names: Names
    """The quantity in each column. Draws that are still on the unconstrained scale have none."""
    values: Floats
    """Draws × columns if they are independent, or chains × draws × columns."""
    trouble: str = ""
    """Why the fit counts as not converged, if it does."""
    sampler: dict[str, Floats] = field(default_factory=dict)
    """Chains × draws of `lp`, `diverging`, `energy` and `reached_max_treedepth`, where known."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Columns of the fit's row in `fits.parquet`."""
    tuning: dict[str, Any] = field(default_factory=dict)
    """For one chain, the settings that its warm-up arrived at, such as `step_size`."""
    precision: float = 0.0
    """The relative rounding error of draws that are less precise than doubles."""
    find_log_density: Callable[[], Floats] | None = None
    """This gives `BoundModel.log_density` at each draw, if the method has that at hand."""
    log_q: Floats | None = None
    """For draws on the unconstrained scale, the log density of the approximation, if it has one."""
    find_log_ratios: Callable[[], Floats] | None = None
    """A method gives this in place of `log_ratios`, so that their cost stays off its clock."""
    log_ratios: Floats | None = None
    """The log of the posterior's density over the approximation's, at the approximation's draws."""
    is_resampled: bool = False
    """Whether the draws were resampled by those ratios, and so are not the approximation's own."""
    ignores_rng: bool = False
    """Whether the user's function drew nothing from the generator that it was given."""
    log_lik: Floats | None = None
    """Chains × draws × observations, if the user's function gave them apart from the draws."""

    @property
    def has_chains(self) -> bool:
        return self.values.ndim == 3

    @property
    def count(self) -> int:
        """The number of draws, over all chains."""
        return math.prod(self.values.shape[:-1])

    @property
    def rows(self) -> Floats:
        """The draws of all chains, one after another."""
        return self.values.reshape(self.count, self.values.shape[-1])

    def only(self, variables: Iterable[str]) -> Self:
        """The draws of those of `variables` that the fit has."""
        columns = columns_of(self.names, dict.fromkeys(variables))
        names = tuple(self.names[column] for column in columns)
        return replace(self, names=names, values=self.values[..., columns])
