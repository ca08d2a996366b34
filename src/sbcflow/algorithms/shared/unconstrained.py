"""Make a method of a function that finds points on the unconstrained scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.algorithms.method import Method, Problem
from sbcflow.config.settings import SettingsWithInits
from sbcflow.core.errors import FitFailed
from sbcflow.core.values.files import read_values
from sbcflow.core.variables import Floats
from sbcflow.models.density import Density
from sbcflow.models.draws import Draws


@dataclass(frozen=True)
class Target:
    """The posterior that a method is to find draws from, on the unconstrained scale."""

    density: Density
    draws: int
    """How many points to return, over all chains."""
    rng: np.random.Generator
    inits: Any = None

    def starts(self, count: int) -> Floats:
        return np.array([self.density.start(self.rng, self.inits) for _ in range(count)])


def counts(density: Density) -> dict[str, float]:
    """Give the evaluations so far, as columns of the fit's row in `fits.parquet`."""
    return {"densities": density.densities, "gradients": density.gradients}


def _fit[S: SettingsWithInits](
    find: Callable[[Target, S], Draws], problem: Problem, settings: S, seed: int
) -> Draws:
    density, rng, inits = problem.model.density(seed), np.random.default_rng(seed), settings.inits
    if isinstance(inits, str):
        inits = read_values(Path(inits))
    try:
        with np.errstate(all="ignore"):  # every method expects to stray where numbers overflow
            found = find(Target(density, problem.draws, rng, inits), settings)
    except np.linalg.LinAlgError as error:
        raise FitFailed(f"The posterior's scale could not be found: {error}.") from None
    diagnostics = found.diagnostics | counts(density)
    if getattr(settings, "psis", False):  # here the weights are part of the algorithm
        diagnostics["densities"] += found.count
    return replace(density.constrained(found, rng), diagnostics=diagnostics)


def on_density[S: SettingsWithInits](
    settings: type[S], find: Callable[[Target, S], Draws], **more: Any
) -> Method[S]:
    """Make a method of `find`, whose draws are on the unconstrained scale and have no names."""
    return Method(settings, partial(_fit, find), needs_density=lambda _: True, **more)
