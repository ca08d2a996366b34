"""Supply the containers with no elements, which CmdStan lets a dataset leave out."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.errors import UserError, unknown

_BOUNDS = re.compile(r"<\s*(lower|upper)\b[^>]*>")
_BRACKETS = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_CONDITIONAL = re.compile(r"([^,?]+)\?([^,:]+):([^,]+)")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Eq: operator.eq,
    ast.Gt: operator.gt,
}


def empty_container(name: str, declared: dict[str, Any], data: dict[str, Any]) -> NDArray[Any]:
    """Make the value of a declared variable that the data lack, or raise if it has elements.

    Where a size is beyond simple arithmetic, such as `sum(n)`, Stan itself checks that it is zero.
    """
    sizes = _sizes(declared.get("text", ""), data)
    if not declared["dimensions"] or all(sizes):
        raise UserError(
            f"the data lack what the Stan program declares: {unknown('name', name, data)}"
        )
    shape = [max(size or 0, 0) for size in sizes]
    if len(shape) != declared["dimensions"]:  # as for cov_matrix[K]
        shape = [0] * declared["dimensions"]
    return np.empty(shape, dtype=np.int64 if declared["type"] == "int" else np.float64)


def _sizes(declaration: str, data: dict[str, Any]) -> list[int | None]:
    """Work out the sizes in `array[N - 1] vector[K] x` or the like, with None where that fails."""
    terms = ", ".join(_BRACKETS.findall(_BOUNDS.sub("", declaration)))
    in_python = _CONDITIONAL.sub(r"((\2) if (\1) else (\3))", terms)
    try:
        parsed = ast.parse(f"[{in_python}]", mode="eval").body
    except SyntaxError:
        return [None]
    return [_evaluate(term, data) for term in parsed.elts] if isinstance(parsed, ast.List) else []


def _evaluate(node: ast.expr, data: dict[str, Any]) -> int | None:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name) if isinstance(data.get(name), int):
            return data[name]
        case ast.IfExp(test, then, otherwise) if (holds := _evaluate(test, data)) is not None:
            return _evaluate(then if holds else otherwise, data)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            first, second = _evaluate(left, data), _evaluate(right, data)
            if type(sign) in _OPERATORS and first is not None and second is not None:
                return int(_OPERATORS[type(sign)](first, second))
    return None
