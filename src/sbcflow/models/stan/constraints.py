"""Hold true values to the constraints with which the Stan program declares their variables.

No posterior can reach a truth outside them, so every algorithm would fail for the simulator's slip.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats, flatten
from sbcflow.models.stan.syntax.declarations import type_in
from sbcflow.models.stan.syntax.expressions import evaluate

# A truth that has been through a text file is a simplex only to so many digits.
_ROUNDING = 1e-3


def _is_near(values: Floats, target: Any) -> Any:
    return np.abs(values - target) <= _ROUNDING


def _is_ordered(vector: Floats) -> Any:
    return np.diff(vector) >= 0


def _is_symmetric(matrix: Floats) -> Any:
    return np.abs(matrix - matrix.mT) <= _ROUNDING * np.abs(matrix).max()


def _is_lower_triangular(matrix: Floats) -> Any:
    return np.abs(np.triu(matrix, 1)) <= _ROUNDING * np.abs(matrix).max()


def _diagonal(matrix: Floats) -> Floats:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def _sums_to_zero(vector: Floats) -> Any:
    return np.abs(vector.sum(axis=-1)) <= _ROUNDING * np.abs(vector).sum(axis=-1)


# For each of Stan's constrained types, what a value may lack and the test that it has it.
_TYPES: dict[str, dict[str, Callable[[Floats], Any]]] = {
    "simplex": {
        "has a negative element": lambda vector: vector >= 0,
        "does not sum to 1": lambda vector: _is_near(vector.sum(axis=-1), 1),
    },
    "ordered": {"is not in rising order": _is_ordered},
    "positive_ordered": {
        "has a negative element": lambda vector: vector >= 0,
        "is not in rising order": _is_ordered,
    },
    "unit_vector": {"does not have length 1": lambda vector: _is_near((vector**2).sum(axis=-1), 1)},
    "sum_to_zero_vector": {"does not sum to 0": _sums_to_zero},
    "cov_matrix": {"is not symmetric": _is_symmetric},
    "corr_matrix": {
        "is not symmetric": _is_symmetric,
        "does not have ones on its diagonal": lambda matrix: _is_near(_diagonal(matrix), 1),
    },
    "cholesky_factor_cov": {"is not lower triangular": _is_lower_triangular},
    "cholesky_factor_corr": {
        "is not lower triangular": _is_lower_triangular,
        "has a row whose length is not 1": lambda matrix: _is_near((matrix**2).sum(axis=-1), 1),
    },
}


def _check(name: str, value: Floats, declaration: str, known: Mapping[str, Any]) -> None:
    if not (declared := type_in(declaration)):
        return
    for side, written in declared.bounds.items():
        bound = evaluate(written, known)
        if side not in ("lower", "upper") or np.shape(bound) not in ((), value.shape):
            continue
        excess = bound - value if side == "lower" else value - bound
        if (is_outside := excess > 1e-5 * np.abs(bound)).any():
            place = is_outside.argmax()
            element = flatten({name: value})[0][place]
            raise UserError(
                f"true {element} is {value.flat[place]:.4g}, but is declared "
                f"{side}={written.text}. Draw it from the prior as that bound truncates it."
            )
    for fault, test in _TYPES.get(declared.kind, {}).items():
        if np.isfinite(value).all() and not np.all(test(value)):
            raise UserError(f"true {name} {fault}, but is declared {declared.kind}.")


def check_constraints(
    truth: dict[str, Any], data: dict[str, Any], declarations: Mapping[str, dict[str, Any]]
) -> None:
    """Refuse a true value that breaks its declaration, such as −1 for `real<lower=0> tau`."""
    for name, value in truth.items():
        is_real = isinstance(value, int | float | np.ndarray) and not np.iscomplexobj(value)
        if name in declarations and is_real and np.size(value):
            with np.errstate(invalid="ignore"):
                _check(name, np.asarray(value, float), declarations[name]["text"], data | truth)
