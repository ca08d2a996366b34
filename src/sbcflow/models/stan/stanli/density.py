"""A Stan program's log density in this process: stanli behind BridgeStan's interface."""

import ctypes
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import stanli

from sbcflow.core.errors import FitFailed
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names
from sbcflow.models import density
from sbcflow.models.stan.cmdstan.csv_files import element_names
from sbcflow.models.stan.methods import stan_seed
from sbcflow.models.stan.stanli.interpreted import Interpreted

_LATER_BLOCKS = ("transformed parameters", "model", "generated quantities")


def _pointer(array: Floats) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class Density(density.Density):
    """A `bridgestan.StanModel` that counts its evaluations, with faster forms that never raise.

    The log density is on the unconstrained scale, with the Jacobian.
    """

    def __init__(self, program: Interpreted, data: Mapping[str, Any], seed: int) -> None:
        self.program, self.keeps_constants = program, program.keeps_constants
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

    def names(self, *, everything: bool = False) -> Names:
        """The names of the parameters' elements, or of those of every variable."""
        names = self._model.param_names(include_tp=everything, include_gq=everything)
        return element_names(",".join(names))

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
