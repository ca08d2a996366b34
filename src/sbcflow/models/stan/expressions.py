"""Work out the simple expressions in a declaration, such as the size `N - 1` or `upper=min(y)`."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

_CONDITIONAL = re.compile(r"([^,?]+)\?([^,:]+):([^,]+)")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Eq: lambda left, right: np.heaviside(-abs(left - right), 1),  # these two keep a NaN
    ast.Gt: lambda left, right: np.heaviside(left - right, 0),
}


@cache
def _parsed(expressions: str) -> list[ast.expr]:
    in_python = _CONDITIONAL.sub(r"((\2) if (\1) else (\3))", expressions)
    try:
        return getattr(ast.parse(f"[{in_python}]", mode="eval").body, "elts", [])
    except SyntaxError:
        return [ast.Constant(np.nan)]


def _value_of(node: ast.expr, known: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(name) if isinstance(known.get(name), int | float | np.ndarray):
            return known[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value_of(operand, known)
        case ast.IfExp(test, then, otherwise) if not np.isnan(holds := _value_of(test, known)):
            return _value_of(then if holds else otherwise, known)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            first, second = _value_of(left, known), _value_of(right, known)
            is_matrix_product = isinstance(sign, ast.Mult) and np.ndim(first) and np.ndim(second)
            if type(sign) in _OPERATORS and not is_matrix_product:
                return _OPERATORS[type(sign)](first, second)
        case ast.Call(ast.Name("min" | "max" as name), [argument]):
            if np.size(values := _value_of(argument, known)):
                return getattr(np, name)(values)
    return np.nan


def evaluate(expressions: str, known: Mapping[str, Any]) -> list[Any]:
    """The value of each expression between commas, or NaN where only Stan can work it out."""
    return [_value_of(node, known) for node in _parsed(expressions)]
