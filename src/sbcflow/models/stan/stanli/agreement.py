"""Check stanli against CmdStan, so that a wrong density is never taken for a wrong algorithm.

The two are compared on one dataset at a time: at its truth, at draws from a short chain, and at
random points such as the algorithms start from.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sbcflow.config.stan_settings import AdviSettings, NutsSettings
from sbcflow.core.errors import DataRefused, EngineFailed, FitFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats
from sbcflow.models.density import START_RADIUS, START_TRIES
from sbcflow.models.draws import Draws
from sbcflow.models.model import Values
from sbcflow.models.stan.cmdstan import advi
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.stanli import approximations, nuts
from sbcflow.models.stan.stanli.binding import Binding
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.density import Density
from sbcflow.models.stan.stanli.forms import Form

_RANDOM_POINTS, _REFUSED_POINTS = 4, 2
_SHORT_CHAIN = NutsSettings(chains=1, iter_warmup=20, iter_sampling=8, thin=3, max_treedepth=4)
# CmdStan gives a density with its constants only at the draws of ADVI.
_ONE_STEP_OF_ADVI = AdviSettings(iter=1, adapt_engaged=False, eta=1e-6)
# The two agree to about 14 digits. This leaves room for the transforms there and back.
_RELATIVE, _ABSOLUTE = 1e-8, 1e-6
_REPEATS = 50  # to tell the generated quantities that are random


class Mismatch(EngineFailed):
    """stanli gives other values than CmdStan does."""


def _differ(ours: Floats, theirs: Floats, scale: Any) -> Any:
    margin = _ABSOLUTE + _RELATIVE * np.nan_to_num(scale, posinf=0)
    return ~((np.abs(ours - theirs) <= margin) | np.isclose(ours, theirs, 0, 0, equal_nan=True))


def _require_same(what: Callable[[int], str], ours: Floats, theirs: Floats, scale: Any) -> None:
    """Raise for the first value that differs. `what` names a value by its place."""
    if (differs := _differ(ours, theirs, scale)).any():
        place = differs.argmax()
        raise Mismatch(f"{what(place)} is {ours[place]:.12g}, not {theirs[place]:.12g}")


@dataclass
class Comparison:
    """It compares one form of a program in stanli with the program as written in CmdStan."""

    bindings: Bindings
    form: Form
    cmdstan: Session
    seed: int
    truth: Values = field(default_factory=dict)
    density: Density | None = None
    """Check this in place of the form's own density. It has random numbers of its own."""

    @property
    def _binding(self) -> Binding:
        return self.bindings.of(self.form, self.seed)

    @property
    def _transform(self) -> Binding:
        return self.bindings.of(self.form.with_jacobian, self.seed)

    def _parameters(self, point: Floats) -> Values:
        names, row = self._transform.parameter_names, self._transform.constrain(point)
        return one_draw(shaped(names, row[None]), 0)

    def _in_stanli(self, points: Floats) -> Floats:
        """Give the log density and then its gradient at each point. Refused points have NaN."""
        if self.density:
            return np.column_stack(self.density.gradients_at(points))
        slopes = np.zeros(points.shape)
        return np.column_stack([self._binding.densities(points, slopes), slopes])

    def _in_cmdstan(self, rows: Floats) -> Floats:
        """Give the same from constrained values, which checks the transforms too."""
        names, jacobian = self._transform.parameter_names, self.form.has_jacobian
        try:
            return self.cmdstan.densities_and_gradients(names, rows, self.seed, jacobian=jacobian)
        except FitFailed:
            if len(rows) == 1:
                return np.full((1, 1 + self._binding.size), np.nan)
        return np.vstack([self._in_cmdstan(row[None]) for row in rows])

    def _points_near_the_posterior(self) -> list[Floats]:
        points, inits = [], None
        with suppress(EngineFailed):  # the truth need not cover the parameters
            points.append(self.bindings.point_of(self.form, self.truth, self.seed))
            inits = self.truth
        with suppress(EngineFailed):
            settings = _SHORT_CHAIN.model_copy(update={"inits": inits})
            draws = nuts.fit(self.bindings, settings, 0, self.seed)
            points += list(self.bindings.points_of(self.form, draws.names, draws.rows, self.seed))
        return points

    def _require_refused(self, point: Floats) -> None:
        path = self.cmdstan.new_path("point.json")
        path.write_text(json.dumps({"params_r": point.tolist()}))
        jacobian = self.form.has_jacobian
        method = options(method="log_prob", unconstrained_params=path, jacobian=jacobian)
        with suppress(FitFailed):
            if np.isfinite(self.cmdstan.evaluate(method, self.seed).rows).all():
                raise Mismatch("it has no finite density at a point where CmdStan has one")

    def _usable_points(self) -> list[Floats]:
        """List points with a finite density, having checked that CmdStan refuses some others."""
        near, rng = self._points_near_the_posterior(), np.random.default_rng(self.seed)
        starts = rng.uniform(-START_RADIUS, START_RADIUS, (START_TRIES, self._binding.size))
        usable, refused = [], 0
        for point in [*near, *starts]:
            if np.isfinite(self._in_stanli(point[None])).all():
                usable.append(point)
            elif (refused := refused + 1) <= _REFUSED_POINTS:
                self._require_refused(point)
            if len(usable) == len(near) + _RANDOM_POINTS:
                break
        return usable

    def _compare_densities(self, usable: list[Floats]) -> Floats:
        """Compare densities and gradients, and give the points at which that could be done."""
        names, rows, points = self._transform.parameter_names, [], []
        # A unit vector's transform is not one to one, so both start from the constrained values.
        for point in usable:
            with suppress(EngineFailed):  # rounding may have put a value on its bound
                row = self._transform.constrain(point)
                points += list(self.bindings.points_of(self.form, names, row[None], self.seed))
                rows.append(row)
        if not rows:
            return np.empty(0)
        ours, theirs = self._in_stanli(np.array(points)), self._in_cmdstan(np.array(rows))
        if ours.shape != theirs.shape:
            sizes = f"{ours.shape[1] - 1} unconstrained parameters, not {theirs.shape[1] - 1}"
            raise Mismatch(f"it has {sizes}")
        is_finite = np.isfinite(ours).all(axis=1)
        if not np.isfinite(theirs[is_finite]).all():
            raise Mismatch("it has a finite density at a point where CmdStan has none")
        ours, theirs = ours[is_finite], theirs[is_finite]
        for our_row, their_row in zip(ours[:, 1:], theirs[:, 1:], strict=True):
            _require_same(self._name_of_slope, our_row, their_row, np.abs(their_row).max())
        if len(ours):
            # Which constants are dropped depends on the optimiser in Stan's compiler.
            nearest = np.abs(theirs[:, 0]).argmin()
            is_whole = self.form is Form.AS_WRITTEN and self._binding.program.keeps_constants
            offset = 0 if is_whole else theirs[nearest, 0] - ours[nearest, 0]
            scale = np.abs(theirs[:, 0]) + np.abs(ours[:, 0])
            _require_same(lambda _: "the log density", ours[:, 0] + offset, theirs[:, 0], scale)
        return np.array(points)[is_finite]

    def _name_of_slope(self, place: int) -> str:
        names = self._transform.parameter_names
        if len(names) != self._binding.size:
            return f"the gradient for unconstrained parameter {place + 1}"
        start = np.zeros(len(names))
        moved = self._transform.constrain(np.eye(1, len(names), place)[0])
        return f"the gradient for {names[(moved != self._transform.constrain(start)).argmax()]}"

    def _compare_variables(self, point: Floats) -> None:
        binding = self._binding
        names, theirs = self.cmdstan.variables_at(self._parameters(point), self.seed)
        our_names, ours = binding.variables_at(point, self.seed)
        if our_names != names:
            odd = sorted({*our_names} ^ {*names})
            raise Mismatch(f"only one of them has {odd[0]}" if odd else "its columns are reordered")
        if np.isnan(ours).all() and np.isnan(theirs).any():  # both raised an error
            return
        scale = np.abs(ours)
        if self.density and binding.program.is_random and _differ(ours, theirs, scale).any():
            again = [binding.variables_at(point, seed)[1] for seed in range(_REPEATS)]
            # A random whole number may well repeat, and a random draw may raise in CmdStan alone.
            is_random = (np.ptp(again, axis=0) != 0) | (ours % 1 == 0) | np.isnan(theirs)
            ours = np.where(is_random, theirs, ours)
        _require_same(names.__getitem__, ours, theirs, scale)

    def _compare_constants(self, point: Floats) -> bool:
        """Give both the same step of ADVI. False means that it failed in both, as it may."""
        settings = _ONE_STEP_OF_ADVI.model_copy(update={"inits": self._parameters(point)})
        fits: list[Draws] = []
        for fit in (partial(approximations.advi, self.bindings), partial(advi.fit, self.cmdstan)):
            with suppress(FitFailed, EngineFailed):
                fits.append(fit(settings, 2, self.seed))
        if len(fits) == 1:
            raise Mismatch("a step of ADVI fails in only one of them")
        ratios = [fit.find_log_ratios() for fit in fits if fit.find_log_ratios]
        if not ratios:
            return False
        ours, theirs = ratios
        _require_same(lambda _: "the log density with its constants", ours, theirs, abs(ours) / 100)
        return bool(np.isfinite(ours).any())

    def agrees(self) -> bool:
        """Raise `EngineFailed` unless stanli gives CmdStan's values.

        Returns False if this dataset settles nothing, because both refuse it or every point.
        """
        try:
            self._binding  # noqa: B018
        except EngineFailed:
            try:
                self.cmdstan.variables_at({}, self.seed)
            except DataRefused:
                return False
            except FitFailed:  # CmdStan took the data, and only found no point to start from
                pass
            raise
        with np.errstate(all="ignore"):
            if not len(points := self._compare_densities(self._usable_points())):
                return False
            for place in sorted({0, len(points) // 3, len(points) - 1}):
                self._compare_variables(points[place])
            return self.form is not Form.WITH_CONSTANTS or self._compare_constants(points[0])
