"""A Stan program's log density in this process: stanli behind BridgeStan's interface."""

import ctypes
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import stanli

from sbcflow.core.errors import FitFailed, UserError
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names, tidy
from sbcflow.models.stan.cmdstan.csv_files import element_names
from sbcflow.models.stan.methods import stan_seed
from sbcflow.models.stan.stanli.interpreted import Interpreted

START_RADIUS, START_TRIES = 2.0, 100  # as in Stan's own initialisation
_LATER_BLOCKS = ("transformed parameters", "model", "generated quantities")


def _pointer(array: Floats) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class Density:
    """A `bridgestan.StanModel` that counts its evaluations, with faster forms that never raise.

    The log density is on the unconstrained scale, with the Jacobian.
    """

    def __init__(self, program: Interpreted, data: Mapping[str, Any], seed: int) -> None:
        self.program, self.keeps_constants = program, program.keeps_constants
        self.densities = 0
        """Evaluations of the log density so far."""
        self.gradients = 0
        """How many of those took the gradient too."""
        # The seed is as for CmdStan, which then draws the same transformed data.
        self._given = {"data": values_as_json(data), "seed": stan_seed(seed)}
        self._models: dict[tuple[str, ...], Any] = {}
        self._model = model = self._without_blocks(())
        self.size: int = model.param_unc_num()
        self._point, self._slope, self._value = (np.zeros(n) for n in (self.size, self.size, 1))

        # BridgeStan's checks of each array take several times as long as a small model's gradient.
        point, slope, value = map(_pointer, (self._point, self._slope, self._value))
        self._handle = ctypes.c_void_p(model.model)
        self._for_value = (self._handle, True, True, point, value, None)
        self._for_gradient = (self._handle, True, True, point, value, slope, None)
        self._bare_density = model.stanlib["bs_log_density"]
        self._bare_gradient = model.stanlib["bs_log_density_gradient"]

    def _without_blocks(self, blocks: tuple[str, ...]) -> Any:
        if blocks not in self._models:
            mir = self.program.mir(blocks)
            try:
                self._models[blocks] = stanli.bridgestan_model(mir=mir, **self._given)
            except RuntimeError as error:
                raise FitFailed(str(error), worth_retrying=False) from None
        return self._models[blocks]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)

    def log_density(self, theta_unc: Floats, **options: Any) -> float:
        self.densities += 1
        return self._model.log_density(theta_unc, **options)

    def log_density_gradient(self, theta_unc: Floats, **options: Any) -> tuple[float, Floats]:
        self.densities += 1
        self.gradients += 1
        return self._model.log_density_gradient(theta_unc, **options)

    def param_constrain(self, theta_unc: Floats, **options: Any) -> Floats:
        try:
            return self._model.param_constrain(theta_unc, **options)
        except RuntimeError:
            if options.get("include_gq"):
                raise
        # stanli runs every block, even those that were not asked for, and raises if any does.
        later = _LATER_BLOCKS[1 if options.get("include_tp") else 0 :]
        return self._without_blocks(later).param_constrain(theta_unc, **options)

    def param_unconstrain(self, theta: Floats, **options: Any) -> Floats:
        return self._model.param_unconstrain(theta, **options)

    def value(self, point: Floats) -> float:
        """The log density, which is −infinity wherever Stan refuses it or it is not finite."""
        self.densities += 1
        self._point[:] = point
        value = -np.inf if self._bare_density(*self._for_value) else self._value.item()
        return value if value < np.inf else -np.inf

    def gradient(self, point: Floats) -> tuple[float, Floats]:
        """Give `value` and its gradient, in an array that the next evaluation overwrites."""
        self.densities += 1
        self.gradients += 1
        self._point[:] = point
        value = -np.inf if self._bare_gradient(*self._for_gradient) else self._value.item()
        return value if value < np.inf else -np.inf, self._slope

    def gradients_at(self, points: Floats) -> tuple[Floats, Floats]:
        """Give `gradient` at each row, with −infinity and zeros unless both are finite."""
        values, slopes = np.empty(len(points)), np.empty(points.shape)
        for row, point in enumerate(points):
            values[row], slopes[row] = self.gradient(point)
        unusable = ~np.isfinite(values + slopes.sum(axis=1))
        values[unusable], slopes[unusable] = -np.inf, 0
        return values, slopes

    def _with_values(self, point: Floats, inits: Mapping[str, Any]) -> Floats:
        """Put some parameters' values into a point. stanli's `param_initialize` needs them all."""
        values = self.param_constrain(point)
        columns = self.parameters(np.arange(len(values), dtype=float))
        for name in columns.keys() & inits.keys():
            given, shape = tidy(inits[name], name), np.shape(columns[name])
            if np.shape(given) != shape:
                raise UserError(f"inits: '{name}' has shape {np.shape(given)}, not {shape}.")
            values[columns[name]] = given
        return self._model.param_unconstrain(values)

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

    def names(self, *, everything: bool = False) -> Names:
        """The names of the parameters' elements, or of those of every variable."""
        names = self._model.param_names(include_tp=everything, include_gq=everything)
        return element_names(",".join(names))

    def parameters(self, values: Floats) -> dict[str, Any]:
        """Arrange the values that `param_constrain` gave by name, in their declared shapes."""
        return one_draw(shaped(self.names(), values[None]), 0)

    def constrain(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Compute every variable at each row of `points`. As in Stan, those that raise are NaN."""
        stream = self._model.new_rng(int(rng.integers(2**31)))
        rows = np.empty((len(points), self._model.param_num(include_tp=True, include_gq=True)))
        out = np.empty(rows.shape[1])
        point, result = _pointer(self._point), _pointer(out)
        arguments = (self._handle, True, True, point, result, ctypes.c_void_p(stream.ptr), None)
        bare_constrain = self._model.stanlib["bs_param_constrain"]
        for row, self._point[:] in enumerate(points):
            if bare_constrain(*arguments):
                out[:] = np.nan
                for include_tp in (False, True):
                    with suppress(RuntimeError):
                        known = self.param_constrain(self._point, include_tp=include_tp)
                        out[: len(known)] = known
            rows[row] = out
        return rows

    def draws(self, points: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Every variable by name, with the leading axes of `points`, for a user's `fit`."""
        points = np.asarray(points, dtype=float)
        if points.ndim < 2 or points.shape[-1] != self.size:
            raise ValueError(f"points must have shape (draws, {self.size}), not {points.shape}.")
        rows = self.constrain(points.reshape(-1, self.size), rng)
        variables = shaped(self.names(everything=True), rows).items()
        return {name: v.reshape(*points.shape[:-1], *v.shape[1:]) for name, v in variables}
