"""What stands left of a `~`: which elements of which variable, and how to undo any transform."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from sbcflow.models.stan.derive.dependence import Dependence
from sbcflow.models.stan.syntax.queries import MEASURES
from sbcflow.models.stan.syntax.tree import Node, parse

type Axes = str
"""A letter for each axis: `a` of an array, `v` down a vector, `r` along a row. A matrix is `vr`."""

_MANY_INDICES = ("segment", "head", "tail", "linspaced_int_array", "sort_indices_asc")
_ELEMENTWISE = {
    "exp",
    "log",
    "log10",
    "sqrt",
    "square",
    "inv",
    "inv_sqrt",
    "pow",
    "inv_logit",
    "abs",
}
SUMMARIES = ("mean", "sd", "variance", "min", "max")
_REDUCTIONS = {*SUMMARIES, "sum", "pi", "size", "rows", "cols", "num_elements"}
_AS_INDICES = {
    "segment": "{0}[{1} : ({1}) + ({2}) - 1]",
    "head": "{0}[1 : {1}]",
    "tail": "{0}[size({0}) - ({1}) + 1 : size({0})]",
    "row": "{0}[{1}]",
    "col": "{0}[:, {1}]",
}
_INVERSES = {
    "log": "exp({})",
    "log2": "exp2({})",
    "log10": "pow(10, {})",
    "log1p": "expm1({})",
    "logit": "inv_logit({})",
}
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*", ".*": "./", "./": ".*"}
FROM_ARRAY = {"a": "{}", "v": "to_vector({})", "r": "to_row_vector({})"}


@dataclass(frozen=True)
class Variate:
    """The examples are those of `log(y[2:N])`, for a vector `y`."""

    variable: str
    place: str
    """The elements, in a form that can be assigned to: `y[2:N]`."""
    axes: Axes
    """Those of the whole expression: `v`."""
    is_integer: bool
    undo: Callable[[str], str] = str
    """It turns the text of a value of the expression into that of the elements: `exp(drawn)`."""
    is_transformed: bool = False
    is_affine: bool = True
    is_one_element: bool = False

    @property
    def indices(self) -> str:
        return self.place.removeprefix(self.variable)

    def set_to(self, value: str) -> str:
        return f"{self.place} = {self.undo(value)};"

    def inside(self, undo: str, axes: Axes | None = None) -> "Variate":
        """Give the variate of a function of this one. `undo` has `{}` for that function's value."""

        def both(value: str) -> str:
            return self.undo(undo.replace("{}", value))

        return replace(self, undo=both, axes=self.axes if axes is None else axes)


def _declared_axes(program: Dependence, name: str) -> Axes:
    if not (declared := program.types.get(name)):  # the variable of a loop
        return ""
    kind = declared.kind
    inner = "vr" if "matrix" in kind or "cholesky" in kind else "r" if "row_" in kind else "v"
    return "a" * len(declared.dimensions) + ("" if kind in ("int", "real") else inner)


def axes_of(program: Dependence, node: Node) -> Axes | None:
    """Give the axes of a variable or a part of one, and None for any other expression."""
    if node.kind == "variable":
        return _declared_axes(program, node.name)
    if node.kind != "indexed" or (axes := axes_of(program, node.children[0])) is None:
        return None
    indices = node.children[1:]
    kept = (axis for axis, index in zip(axes, indices, strict=False) if _is_many(program, index))
    return "".join(kept) + axes[len(indices) :]


def _is_many(program: Dependence, index: Node) -> bool:
    if index.kind == "call":
        return index.name in _MANY_INDICES
    return index.kind in ("range", "omitted", "array") or bool(axes_of(program, index))


def is_scalar(program: Dependence, node: Node) -> bool:
    """Tell whether an expression is certain to be one number."""
    if node.kind in ("variable", "indexed"):
        return axes_of(program, node) == ""
    if node.kind == "call" and node.name not in _ELEMENTWISE:
        return node.name in _REDUCTIONS
    if node.kind not in ("number", "call", "binary", "prefix", "parentheses", "conditional"):
        return False
    return all(is_scalar(program, part) for part in node.children if not part.kind.isupper())


def is_container(program: Dependence, node: Node) -> bool:
    """Tell whether an expression is certain to hold several numbers."""
    if node.kind in ("variable", "indexed"):
        return bool(axes_of(program, node))
    if node.kind == "call" and node.name not in _ELEMENTWISE:
        return False
    containers = [part for part in node.children if is_container(program, part)]
    is_product = node.kind == "binary" and node.children[1].text == "*"
    return node.kind != "conditional" and len(containers) in ((1,) if is_product else (1, 2))


def values_moved(node: Node) -> Iterator[str]:
    """Yield the variables that an expression may stand for, leaving out indices and summaries."""
    if node.kind == "variable":
        yield node.name
    elif node.kind == "indexed" or (node.kind == "call" and node.name in _AS_INDICES):
        yield from values_moved(node.children[node.kind == "call"])
    elif node.kind != "call" or node.name not in (*MEASURES, *SUMMARIES):
        yield from (name for part in node.children for name in values_moved(part))


def expression(text: str) -> Node:
    return next(parse(f"model {{ x = {text}; }}").find("assignment")).children[-1]


def _flattened(inner: Variate, function: str) -> Variate | None:
    axes = next((axis for axis, name in FROM_ARRAY.items() if function in name), "a")
    place = inner.place
    undoings = FROM_ARRAY | {
        "a": "to_array_1d({})",
        "vr": f"to_matrix({{}}, rows({place}), cols({place}))",
        "aa": f"to_array_2d(to_matrix({{}}, dims({place})[1], dims({place})[2], 0))",
    }
    if not (undo := undoings.get(inner.axes)):
        return None
    return inner.inside(
        f"to_int({undo})" if inner.is_integer and inner.axes == "aa" else undo, axes
    )


def _affine(program: Dependence, node: Node, names: Collection[str]) -> Variate | None:
    left, sign, right = node.children
    is_left = bool(program.sources(left) & {*names})
    moved, other = (left, right) if is_left else (right, left)
    inner = variate_of(program, moved, names)
    if not inner or sign.text not in _OPPOSITES or (not is_left and "/" in sign.text):
        return None
    is_product = sign.text not in "+-"
    is_matrix_product = is_product and "." not in sign.text and not is_scalar(program, other)
    if is_matrix_product or (is_product and inner.is_integer):
        return None
    if program.sources(other) & {*names, *program.parameters}:
        return None
    undo = f"({{}} {_OPPOSITES[sign.text]} ({other.text}))"
    undo = f"({other.text} - {{}})" if sign.text == "-" and not is_left else undo
    return replace(inner.inside(undo), is_transformed=True)


def variate_of(program: Dependence, node: Node, names: Collection[str]) -> Variate | None:
    """Read an expression as some elements of one of these variables, if it can be undone."""
    if (axes := axes_of(program, node)) is not None:
        variable = next(node.find("variable")).name
        if variable not in names or program.types[variable].kind.startswith(("tuple", "complex")):
            return None
        is_integer = program.types[variable].kind == "int"
        return Variate(variable, node.text, axes, is_integer, is_one_element=not axes)
    if node.kind == "binary":
        return _affine(program, node, names)
    if node.kind == "call" and node.name in _AS_INDICES:
        arguments = (argument.text for argument in node.children[1:])
        return variate_of(program, expression(_AS_INDICES[node.name].format(*arguments)), names)
    is_wrapper = node.kind in ("parentheses", "transposed") or node.kind == "call"
    if not is_wrapper or len(node.children) != (2 if node.kind == "call" else 1):
        return None
    if not (inner := variate_of(program, node.children[-1], names)) or node.kind == "parentheses":
        return inner
    if node.kind == "transposed":
        return inner.inside("({})'", {"v": "r", "r": "v"}.get(inner.axes))
    if node.name in ("to_vector", "to_row_vector", "to_array_1d"):
        return _flattened(inner, node.name)
    if node.name in _INVERSES and not inner.is_integer:
        return replace(inner.inside(_INVERSES[node.name]), is_transformed=True, is_affine=False)
    return None
