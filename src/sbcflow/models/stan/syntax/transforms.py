"""Stan's transforms, which make a constrained parameter from unconstrained numbers."""

from typing import NamedTuple

from sbcflow.models.stan.syntax.declarations import Type, type_of
from sbcflow.models.stan.syntax.errors import CannotRewrite


class Transform(NamedTuple):
    """A value of type `plain` is `function`, with the suffix `_constrain`, of one of type `free`.

    Neither type has any constraint. The function takes `arguments` after the free value.
    """

    free: str
    plain: str
    function: str
    arguments: tuple[str, ...] = ()


# M and N stand for the first and the last size in the declaration, which may have only one.
_VECTOR, _MATRIX = "vector[{N}]", "matrix[{M}, {N}]"
_BELOW_DIAGONAL = "vector[({N} * ({N} - 1)) %/% 2]"
_OF_TYPES = {
    "ordered": Transform(_VECTOR, _VECTOR, "ordered"),
    "positive_ordered": Transform(_VECTOR, _VECTOR, "positive_ordered"),
    # Stan counts the normal density of the free vector as this one's Jacobian.
    "unit_vector": Transform(_VECTOR, _VECTOR, "unit_vector"),
    "simplex": Transform("vector[{N} - 1]", _VECTOR, "simplex"),
    "sum_to_zero_vector": Transform("vector[{N} - 1]", _VECTOR, "sum_to_zero"),
    "sum_to_zero_matrix": Transform("matrix[{M} - 1, {N} - 1]", _MATRIX, "sum_to_zero"),
    "row_stochastic_matrix": Transform("matrix[{M}, {N} - 1]", _MATRIX, "stochastic_row"),
    "column_stochastic_matrix": Transform("matrix[{M} - 1, {N}]", _MATRIX, "stochastic_column"),
    "corr_matrix": Transform(_BELOW_DIAGONAL, _MATRIX, "corr_matrix", ("{N}",)),
    "cholesky_factor_corr": Transform(_BELOW_DIAGONAL, _MATRIX, "cholesky_factor_corr", ("{N}",)),
    "cov_matrix": Transform("vector[({N} * ({N} + 1)) %/% 2]", _MATRIX, "cov_matrix", ("{N}",)),
    "cholesky_factor_cov": Transform(
        "vector[({N} * ({N} + 1)) %/% 2 + ({M} - {N}) * {N}]",
        _MATRIX,
        "cholesky_factor_cov",
        ("{M}", "{N}"),
    ),
}

FUNCTIONS = frozenset(
    {"lower_bound", "upper_bound", "lower_upper_bound", "offset_multiplier"}
    | {transform.function for transform in _OF_TYPES.values()}
)
"""Stan has a function of each of these names with the suffixes `_constrain` and `_jacobian`."""


def _of_bounds(declared: Type) -> Transform:
    sizes = ", ".join(size.text for size in declared.sizes)
    plain = f"{declared.kind}[{sizes}]" if sizes else declared.kind
    bounds = {name: bound.text for name, bound in declared.bounds.items()}
    if sides := [side for side in ("lower", "upper") if side in bounds]:
        limits = tuple(bounds[side] for side in sides)
        return Transform(plain, plain, "_".join([*sides, "bound"]), limits)
    arguments = bounds.get("offset", "0"), bounds.get("multiplier", "1")
    return Transform(plain, plain, "offset_multiplier", arguments)


def _of_type(declared: Type) -> Transform:
    free, plain, function, arguments = _OF_TYPES[declared.kind]
    sizes = {"M": f"({declared.sizes[0].text})", "N": f"({declared.sizes[-1].text})"}
    filled = tuple(argument.format(**sizes) for argument in arguments)
    return Transform(free.format(**sizes), plain.format(**sizes), function, filled)


def _is_constrained(declared: Type) -> bool:
    return bool(declared.bounds) or declared.kind in _OF_TYPES


def transform_of(declared: Type) -> Transform | None:
    """Give the transform of a parameter's type, or `None` if it has no constraint."""
    if not any(_is_constrained(type_of(part)) for part in declared.node.find("type")):
        return None
    if declared.kind == "tuple" or declared.kind.startswith("complex"):
        raise CannotRewrite(declared.node.line, f"a constraint in a {declared.kind} parameter")
    element = _of_bounds(declared) if declared.bounds else _of_type(declared)
    if not declared.dimensions:
        return element
    array = f"array[{', '.join(size.text for size in declared.dimensions)}]"
    return element._replace(free=f"{array} {element.free}", plain=f"{array} {element.plain}")
