"""An embedded model's log density, for the methods that run in Python and for the model check."""

import math

import numpy as np

from sbcflow.core.variables import Floats, Names
from sbcflow.models.density import Density
from sbcflow.models.embedded.compiled import Traced


class EmbeddedDensity(Density):
    keeps_constants = True

    def __init__(self, traced: Traced) -> None:
        self._compiled, self._given = traced.compiled, traced.given
        self._gradient, self.size = self._compiled.gradient(self._given), self._compiled.size

    def value(self, point: Floats) -> float:
        self.densities += 1
        value = self._gradient(point)[0]
        return value if value < math.inf else -math.inf

    def gradient(self, point: Floats) -> tuple[float, Floats]:
        self.densities += 1
        self.gradients += 1
        value, slope = self._gradient(point)
        return value if value < math.inf else -math.inf, slope

    def values_at(self, points: Floats) -> Floats:
        self.densities += len(points)
        values = self._compiled.densities(self._given, points)
        return np.where(values < np.inf, values, -np.inf)

    def names(self, *, everything: bool = False) -> Names:
        return self._compiled.outline.all_names if everything else self._compiled.outline.names

    def constrain(self, points: Floats, rng: np.random.Generator) -> Floats:
        return self._compiled.constrain(self._given, points)

    def param_unc_num(self) -> int:
        return self.size

    def log_density(self, theta_unc: Floats) -> float:
        return self.value(np.asarray(theta_unc, dtype=float))

    def log_density_gradient(self, theta_unc: Floats) -> tuple[float, Floats]:
        value, slope = self.gradient(np.asarray(theta_unc, dtype=float))
        return value, slope.copy()

    def param_constrain(self, theta_unc: Floats) -> Floats:
        points = np.asarray(theta_unc, dtype=float)[None]
        return self._compiled.constrain(self._given, points)[0, : len(self.names())].copy()

    def param_unconstrain(self, theta: Floats) -> Floats:
        return self._compiled.unconstrain(self._given, np.asarray(theta, dtype=float)[None])[0]
