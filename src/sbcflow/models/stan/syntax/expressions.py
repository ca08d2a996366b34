"""Work out the simple expressions in a declaration, such as the size `N - 1` or `upper=min(y)`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sbcflow.models.stan.syntax.tree import Node

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "==": lambda left, right: np.heaviside(-abs(left - right), 1),  # these two keep a NaN
    ">": lambda left, right: np.heaviside(left - right, 0),
}


def evaluate(node: Node, known: Mapping[str, Any]) -> Any:
    """Give the value of an expression, or NaN if only Stan can work it out."""
    match node.kind, node.children:
        case "number", _ if not node.text.endswith("i"):
            return float(node.text.replace("_", ""))
        case "variable", _ if isinstance(known.get(node.name), int | float | np.ndarray):
            return known[node.name]
        case "parentheses", [inner]:
            return evaluate(inner, known)
        case "prefix", [sign, operand] if sign.text == "-":
            return -evaluate(operand, known)
        case "conditional", [test, then, otherwise]:
            if not np.isnan(holds := evaluate(test, known)):
                return evaluate(then if holds else otherwise, known)
        case "binary", [left, sign, right] if sign.text in _OPERATORS:
            first, second = evaluate(left, known), evaluate(right, known)
            is_matrix_product = sign.text == "*" and np.ndim(first) and np.ndim(second)
            if not is_matrix_product:
                return _OPERATORS[sign.text](first, second)
        case "call", [_, argument] if node.name in ("min", "max"):
            if np.size(values := evaluate(argument, known)):
                return getattr(np, node.name)(values)
    return np.nan
