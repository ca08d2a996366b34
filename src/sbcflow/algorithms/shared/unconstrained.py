"""Make a method of a function that finds points on the unconstrained scale."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow.algorithms.method import Method, Posterior, Problem, StanSettings
from sbcflow.errors import FitFailed
from sbcflow.simulate.data_files import read_values
from sbcflow.variables import Floats

if TYPE_CHECKING:
    from sbcflow.stan.density import Density


@dataclass(frozen=True)
class Target:
    density: "Density"
    draws: int
    """How many points to return, over all chains."""
    rng: np.random.Generator
    inits: Any = None

    def starts(self, count: int) -> Floats:
        return np.array([self.density.start(self.rng, self.inits) for _ in range(count)])


@dataclass(frozen=True)
class Points:
    points: Floats
    """Draws × size if they are independent, or chains × draws × size."""
    trouble: str = ""
    sampler: dict[str, Floats] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    log_q: Floats | None = None
    """The approximation's log density at the points, if it has one."""


def counts(density: "Density") -> dict[str, float]:
    return {"densities": density.densities, "gradients": density.gradients}


def _fit[S: StanSettings](
    find: Callable[[Target, S], Points], problem: Problem, settings: S, seed: int
) -> Posterior:
    density, rng, inits = problem.density(seed), np.random.default_rng(seed), settings.inits
    if isinstance(inits, str):
        inits = read_values(Path(inits))
    try:
        with np.errstate(all="ignore"):  # every method expects to stray where numbers overflow
            found = find(Target(density, problem.draws, rng, inits), settings)
    except np.linalg.LinAlgError as error:
        raise FitFailed(f"The posterior's scale could not be found: {error}.") from None
    if not np.isfinite(found.points).all():
        raise FitFailed("The draws are not finite. The posterior may be improper.")
    rows = density.constrain(found.points.reshape(-1, density.size), rng)

    def log_ratios() -> Floats:
        assert found.log_q is not None
        return np.array([density.value(point) for point in found.points]) - found.log_q

    diagnostics = found.diagnostics | counts(density)
    if getattr(settings, "psis", False):  # here the weights are part of the algorithm
        diagnostics["densities"] += len(found.points)
    return Posterior(
        density.names(everything=True),
        rows.reshape(*found.points.shape[:-1], -1),
        found.trouble,
        found.sampler,
        diagnostics,
        log_ratios=None if found.log_q is None else log_ratios,
    )


def on_density[S: StanSettings](
    settings: type[S], find: Callable[[Target, S], Points], **more: Any
) -> Method[S]:
    return Method(settings, partial(_fit, find), needs_density=lambda _: True, **more)
