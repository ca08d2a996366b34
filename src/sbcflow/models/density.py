"""A bound model's log density in this process, on the unconstrained scale and with the Jacobian."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sbcflow.core.errors import FitFailed, UserError
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names, tidy
from sbcflow.models.draws import Draws

START_RADIUS, START_TRIES = 2.0, 100  # as in Stan's own initialisation, and in NumPyro's


class Density(ABC):
    """Each library extends this. The methods that it shares with BridgeStan have their names."""

    size: int
    densities = 0
    """How often the density has been evaluated so far."""
    gradients = 0
    """How many of those evaluations took the gradient too."""
    keeps_constants: bool
    """Whether the density has all its constants, so that its integral is the evidence."""

    @abstractmethod
    def value(self, point: Floats) -> float:
        """The log density, which is −infinity wherever the model refuses the point."""

    @abstractmethod
    def gradient(self, point: Floats) -> tuple[float, Floats]:
        """Give `value` and its gradient, in an array that the next evaluation may overwrite."""

    @abstractmethod
    def log_density_gradient(self, theta_unc: Floats) -> tuple[float, Floats]:
        """Give `gradient` in a new array. It may raise `RuntimeError` if the point is refused."""

    @abstractmethod
    def param_constrain(self, theta_unc: Floats) -> Floats:
        """The parameters' elements at a point, in the order of `names`."""

    @abstractmethod
    def param_unconstrain(self, theta: Floats) -> Floats:
        """The point at which the parameters' elements have these values."""

    @abstractmethod
    def names(self, *, everything: bool = False) -> Names:
        """The names of the parameters' elements, or of those of every variable."""

    @abstractmethod
    def constrain(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Every variable at each row, with NaN for those that cannot be computed."""

    def values_at(self, points: Floats) -> Floats:
        return np.array([self.value(point) for point in points])

    def gradients_at(self, points: Floats) -> tuple[Floats, Floats]:
        """Give `gradient` at each row, with −infinity and zeros unless both are finite."""
        values, slopes = np.empty(len(points)), np.empty(points.shape)
        for row, point in enumerate(points):
            values[row], slopes[row] = self.gradient(point)
        unusable = ~np.isfinite(values + slopes.sum(axis=1))
        values[unusable], slopes[unusable] = -np.inf, 0
        return values, slopes

    def _with_values(self, point: Floats, inits: Mapping[str, Any]) -> Floats:
        """Put some parameters' values into a point."""
        values = self.param_constrain(point)
        columns = self.parameters(np.arange(len(values), dtype=float))
        for name in columns.keys() & inits.keys():
            given, shape = tidy(inits[name], name), np.shape(columns[name])
            if np.shape(given) != shape:
                raise UserError(f"inits: '{name}' has shape {np.shape(given)}, not {shape}.")
            values[columns[name]] = given
        return self.param_unconstrain(values)

    def start(self, rng: np.random.Generator, inits: Any = None) -> Floats:
        """A point with a finite density and gradient, chosen as Stan does from its `inits`."""
        radius = inits if isinstance(inits, int | float) else START_RADIUS
        cause = "The log density or its gradient is not finite."
        for _ in range(START_TRIES):
            point = rng.uniform(-radius, radius, self.size)
            try:
                if isinstance(inits, Mapping):
                    point = self._with_values(point, inits)
                value, slope = self.log_density_gradient(point)
                if np.isfinite(value + slope.sum()):
                    return point
            except RuntimeError as error:
                cause = str(error)
        raise FitFailed(f"Initialization failed after {START_TRIES} attempts. {cause}")

    def parameters(self, values: Floats) -> dict[str, Any]:
        """Arrange the values that `param_constrain` gave by name, in their declared shapes."""
        return one_draw(shaped(self.names(), values[None]), 0)

    def draws(self, points: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Every variable by name, with the leading axes of `points`, for a user's `fit`."""
        points = np.asarray(points, dtype=float)
        if points.ndim < 2 or points.shape[-1] != self.size:
            raise ValueError(f"points must have shape (draws, {self.size}), not {points.shape}.")
        rows = self.constrain(points.reshape(-1, self.size), rng)
        variables = shaped(self.names(everything=True), rows).items()
        return {name: v.reshape(*points.shape[:-1], *v.shape[1:]) for name, v in variables}

    def constrained(self, found: Draws, rng: np.random.Generator) -> Draws:
        """Turn a method's draws on the unconstrained scale into draws of every variable."""
        points, log_q = found.rows, found.log_q
        if not np.isfinite(points).all():
            raise FitFailed("The draws are not finite. The posterior may be improper.")
        values = self.constrain(points, rng).reshape(*found.values.shape[:-1], -1)

        def log_ratios(log_q: Floats) -> Floats:
            return self.values_at(points) - log_q

        find_log_ratios = found.find_log_ratios if log_q is None else partial(log_ratios, log_q)
        names = self.names(everything=True)
        return replace(found, names=names, values=values, find_log_ratios=find_log_ratios)
