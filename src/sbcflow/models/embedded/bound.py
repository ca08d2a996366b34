"""A PyMC or NumPyro model joined to one dataset."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sbcflow.config.settings import Settings
from sbcflow.core.errors import FitFailed, NoDensityAtTruth, TruthOnBound, UserError
from sbcflow.core.values.files import read_values
from sbcflow.core.variables import Floats, Names, columns_by_variable, columns_of, flatten, match
from sbcflow.models.draws import Draws
from sbcflow.models.embedded import chain
from sbcflow.models.embedded.density import EmbeddedDensity
from sbcflow.models.model import BoundModel, Columns, Values

if TYPE_CHECKING:
    from sbcflow.models.embedded.model import EmbeddedModel

_ROUNDING = 1e-5  # a truth may have been through a text file


@contextmanager
def quietly() -> Iterator[None]:
    """Every method strays where numbers overflow, and the libraries warn of what a fit records."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


class EmbeddedBound(BoundModel):
    model: "EmbeddedModel"

    def __init__(self, model: "EmbeddedModel", data: Values, scratch: Path) -> None:
        super().__init__(model, data, scratch)
        self._traced = model.traced(data)
        self._compiled, self._given = self._traced.compiled, self._traced.given
        self._outline = self._compiled.outline

    def density(self, seed: int) -> EmbeddedDensity:
        return EmbeddedDensity(self._traced)

    def compile(self, method: str, settings: Settings, draws: int) -> None:
        with quietly():
            density, points = self.density(0), np.zeros((2, self._compiled.size))
            density.param_unconstrain(density.param_constrain(points[0]))
            density.gradient(points[0])
            density.values_at(points)
            self._compiled.constrain(self._given, points)
            if method in self.model.settings:
                self._compiled.algorithm(self._given, method, settings, draws)

    def run(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        density, rng = self.density(seed), np.random.default_rng(seed)
        inits = getattr(settings, "inits", None)
        inits = read_values(Path(inits)) if isinstance(inits, str) else inits

        def starts(count: int) -> Floats:
            return np.array([density.start(rng, inits) for _ in range(count)])

        with quietly():
            fit = self._compiled.algorithm(self._given, method, settings, draws)
            return density.constrained(fit(self._given, starts, rng), rng)

    def points_of(self, names: Names, rows: Floats) -> Floats:
        """Unconstrain some rows, which may hold other variables too."""
        columns = match(tuple(self._outline.parameters), self._outline.names, names)
        with quietly():
            return self._compiled.unconstrain(self._given, rows[:, columns])

    def _is_outside(self, names: Names, row: Floats) -> bool:
        """Tell a value beyond a bound from one that has rounded to it, as a simplex's may to 0."""
        moved = np.where(row == 0, np.finfo(float).tiny, row)
        return bool(np.isnan(self.points_of(names, moved[None])).any())

    def starting_points(self, count: int, seed: int) -> Columns:
        density, rng = self.density(seed), np.random.default_rng(seed)
        with quietly():
            points = np.array([density.start(rng) for _ in range(count)])
            return self._outline.all_names, density.constrain(points, rng)

    def gradients(self, names: Names, rows: Floats, seed: int) -> Floats:
        values, slopes = self.density(seed).gradients_at(self.points_of(names, rows))
        if not np.isfinite(values).all():
            raise FitFailed("The program refuses a point.")
        return slopes

    def _origin(self, parameters: Values, density: EmbeddedDensity) -> Floats:
        names, row = flatten(parameters)
        (point,) = self.points_of(names, row[None])
        if not np.isfinite(point).all() and not self._is_outside(names, row):
            raise TruthOnBound("The truth lies on a bound of the parameters.")
        back = density.param_constrain(point)[match(tuple(parameters), names, density.names())]
        # A transform may map a value that it cannot give, such as a simplex's with another sum.
        is_same = np.isclose(back, row, rtol=_ROUNDING, atol=_ROUNDING * np.abs(row).max())
        if not is_same.all():
            raise NoDensityAtTruth(f"{names[is_same.argmin()]} is outside the range of its prior.")
        value, slope = density.gradient(point)
        if not np.isfinite(value):
            raise NoDensityAtTruth("The program gives the truth no density.")
        if not np.isfinite(slope).all():
            raise TruthOnBound("The gradient at the truth is not finite.")
        return point

    def chain_through(
        self, parameters: Values, steps: tuple[int, int], inits: Values, seed: int
    ) -> Draws:
        density, rng = self.density(seed), np.random.default_rng(seed)
        with quietly():
            # Tuning goes first, so that impossible data are not held against the truth.
            tuning = chain.tuned(density, inits or None, rng)
            points = chain.through(density, self._origin(parameters, density), tuning, steps, rng)
            return Draws(self._outline.all_names, density.constrain(points, rng))

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        points = self.points_of(names, rows)
        if not (is_inside := np.isfinite(points).all(axis=1)).all():
            self.is_outside_bounds = self._is_outside(names, rows[is_inside.argmin()])
            where = "outside" if self.is_outside_bounds else "on the edge of"
            self.complaint = f"A parameter is {where} the range of its prior."
        with quietly():
            densities = self._compiled.densities(self._given, points)
        return np.where(is_inside, densities, np.nan)

    def variables_at(self, parameters: Values, seed: int) -> Columns:
        if parameters.keys() >= columns_by_variable(self._outline.names).keys():
            names, row = flatten(parameters)
        else:
            names, (row,) = self.starting_points(1, seed)
            given, values = flatten(parameters)
            row[match(tuple(parameters), given, names)] = values
        with quietly():
            (found,) = self._compiled.constrain(self._given, self.points_of(names, row[None]))
        return self._outline.all_names, found

    def log_lik(self, names: Names, rows: Floats) -> Floats:
        """The pointwise log-likelihood at each row, with NaN where the row is refused."""
        points = self.points_of(names, rows)
        with quietly():
            log_lik = self._compiled.terms(self._given, points).log_lik
        return np.where(np.isfinite(points).all(axis=1, keepdims=True), log_lik, np.nan)

    def derive(self, variable: str, names: Names, rows: Floats, seed: int) -> Columns:
        try:
            if variable not in self._outline.deterministics:
                return flatten({"log_lik": self.log_lik(names, rows)}, (len(rows),))
            with quietly():
                values = self._compiled.constrain(self._given, self.points_of(names, rows))
        except UserError as error:
            raise FitFailed(f"The data must leave the parameters' sizes be: {error}") from None
        columns = columns_of(self._outline.all_names, [variable])
        return tuple(self._outline.all_names[column] for column in columns), values[:, columns]
