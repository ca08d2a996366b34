"""Hold true values to the constraints with which the Stan program declares their variables.

No posterior can reach a truth outside them, so every algorithm would fail for the simulator's slip.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats, flatten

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
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub}
_FUNCTIONS = {"min": np.min, "max": np.max}


@cache
def _parsed(declaration: str) -> tuple[str, dict[str, tuple[str, ast.expr]]]:
    """Read a declaration's type, and the text and syntax tree of its `lower` and `upper`."""
    found = re.match(r"(?:array\s*\[.*?\]\s*)?(\w+)\s*(?:<([^<>]*)>)?", declaration)
    bounds = {}
    for part in re.split(r",\s*(?=lower|upper)", found[2] or "") if found else []:
        side, _, text = map(str.strip, part.partition("="))
        try:
            if side in ("lower", "upper"):
                bounds[side] = text, ast.parse(text, mode="eval").body
        except SyntaxError:  # Stan itself checks such a bound, when the first fit is ranked
            continue
    return found[1] if found else "", bounds


def _value_of(node: ast.expr, known: Mapping[str, Any]) -> Any:
    """Evaluate a bound of numbers, data, true values, sums, `min` and `max`. Others give NaN."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if isinstance(known.get(name), int | float | np.ndarray):
            return known[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value_of(operand, known)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value_of(left, known), _value_of(right, known))
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
            values = _value_of(argument, known)
            return _FUNCTIONS[name](values) if np.size(values) else np.nan
    return np.nan


def _check(name: str, value: Floats, declaration: str, known: Mapping[str, Any]) -> None:
    kind, bounds = _parsed(declaration)
    for side, (text, tree) in bounds.items():
        bound = _value_of(tree, known)
        if np.shape(bound) not in ((), value.shape):
            continue
        excess = bound - value if side == "lower" else value - bound
        if (is_outside := excess > 1e-5 * np.abs(bound)).any():
            place = is_outside.argmax()
            element = flatten({name: value})[0][place]
            raise UserError(
                f"true {element} is {value.flat[place]:.4g}, but is declared {side}={text}. "
                "Draw it from the prior as that bound truncates it."
            )
    for fault, test in _TYPES.get(kind, {}).items():
        if np.isfinite(value).all() and not np.all(test(value)):
            raise UserError(f"true {name} {fault}, but is declared {kind}.")


def check_constraints(
    truth: dict[str, Any], data: dict[str, Any], declarations: Mapping[str, dict[str, Any]]
) -> None:
    """Refuse a true value that breaks its declaration, such as −1 for `real<lower=0> tau`."""
    for name, value in truth.items():
        is_real = isinstance(value, int | float | np.ndarray) and not np.iscomplexobj(value)
        if name in declarations and is_real and np.size(value):
            with np.errstate(invalid="ignore"):
                _check(
                    name, np.asarray(value, dtype=float), declarations[name]["text"], data | truth
                )
