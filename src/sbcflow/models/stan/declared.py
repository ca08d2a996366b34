"""Compare a simulation with what the Stan program declares, before any fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.errors import UserError, unknown
from sbcflow.models.stan.syntax.declarations import type_in
from sbcflow.models.stan.syntax.expressions import evaluate

# What `stanc --info` says: for each block, each variable's `type` and number of `dimensions`.
# A tuple's type is a list with the same for each slot. Each also has its declaration's `text`,
# which is empty if the program cannot be parsed.
type Variables = dict[str, dict[str, Any]]
type Declarations = dict[str, Variables]

OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_LARGEST_INT = 2**31 - 1


def outputs(declarations: Declarations) -> Variables:
    """Give the variables that a fit has draws of, from all three blocks."""
    return {name: kind for block in OUTPUT_BLOCKS for name, kind in declarations[block].items()}


def conform(name: str, value: Any, declared: dict[str, Any]) -> Any:
    """Convert a value to its declared type. Stan itself checks the sizes.

    Whole numbers become integers, and pairs complex numbers, where Stan wants those.
    """
    if isinstance(declared["type"], list):
        return _conform_tuples(name, value, declared["type"])
    if isinstance(value, tuple | list):
        raise UserError(
            f"'{name}' holds a tuple, but the Stan program declares none. Give a list or an array."
        )
    array = np.asarray(value)
    if declared["type"] == "complex":
        return _as_complex(name, array, declared["dimensions"])
    if array.dtype.kind == "c":
        raise UserError(f"'{name}' is complex, but the Stan program declares {declared['type']}.")
    _check_dimensions(name, array, declared["dimensions"])
    if declared["type"] == "real":
        return value
    if len(broken := array[array != np.round(array * 1.0)]):
        raise UserError(f"'{name}' holds {broken[0]}, but the Stan program declares it as int.")
    if len(large := array[np.abs(array * 1.0) > _LARGEST_INT]):
        raise UserError(
            f"'{name}' holds {large[0]}, which is too large for Stan's int ({_LARGEST_INT:,}). "
            "Check the prior: it may be too wide."
        )
    if array.dtype.kind == "f":
        return array.astype(np.int64) if array.ndim else int(array)
    return value


def _conform_tuples(name: str, value: Any, slots: list[dict[str, Any]]) -> Any:
    if isinstance(value, list):
        return [_conform_tuples(name, item, slots) for item in value]
    if not isinstance(value, tuple) or len(value) != len(slots):
        return value
    numbered = enumerate(zip(value, slots, strict=True), 1)
    return tuple(conform(f"{name}.{number}", item, slot) for number, (item, slot) in numbered)


def _as_complex(name: str, array: NDArray[Any], dimensions: int) -> Any:
    if array.dtype.kind != "c" and array.size:
        if array.shape[dimensions:] != (2,):
            raise UserError(
                f"'{name}' has shape {array.shape}, but the Stan program declares it complex, as "
                f"{_form(dimensions)}. In a file, write each number as a pair: [real, imaginary]."
            )
        array = np.ascontiguousarray(array, dtype=np.float64).view(np.complex128)[..., 0]
    _check_dimensions(name, array, dimensions)
    return array if array.ndim else array.item()


def _form(dimensions: int) -> str:
    return {0: "a single number", 1: "1 dimension"}.get(dimensions, f"{dimensions} dimensions")


def _check_dimensions(name: str, array: NDArray[Any], wanted: int) -> None:
    # In JSON, `[]` stands for an empty container of any shape.
    if array.ndim == wanted or (wanted and not array.size):
        return
    found = f"has shape {array.shape}" if array.ndim else "is a single number"
    message = f"'{name}' {found}, but the Stan program declares {_form(wanted)}."
    if not array.ndim:
        boxed = "[" * wanted + f"{array.item():g}" + "]" * wanted
        message += f" Write one element as {boxed}; in R, give it dimensions with array()."
    elif array.size == 1 and not wanted:
        message += " Leave out the brackets; in R's jsonlite, set auto_unbox = TRUE."
    elif array.ndim < wanted:
        message += " Keep the dimensions of size 1; in R, index with drop = FALSE."
    raise UserError(message)


def _tuple_from_slots(name: str, declared: dict[str, Any], values: dict[str, Any]) -> Any:
    """Find a value. R dump gives a tuple `t` as `t.1`, `t.2` and so on, which this joins."""
    if name in values or not isinstance(declared["type"], list) or declared["dimensions"]:
        return values.get(name)
    slots = enumerate(declared["type"], 1)
    items = tuple(_tuple_from_slots(f"{name}.{number}", slot, values) for number, slot in slots)
    return None if any(item is None for item in items) else items


def conform_values(values: dict[str, Any], variables: Variables) -> dict[str, Any]:
    """Convert those of the values that are among `variables` to their declared types."""
    values = dict(values)
    for name, declared in variables.items():
        if (value := _tuple_from_slots(name, declared, values)) is not None:
            values[name] = conform(name, value, declared)
            if isinstance(value, tuple):
                values = {k: v for k, v in values.items() if not k.startswith(f"{name}.")}
    return values


def _empty_container(name: str, declared: dict[str, Any], data: dict[str, Any]) -> NDArray[Any]:
    """Make the value of a variable that the data leave out, as they may if it has no elements.

    Where a size is beyond simple arithmetic, such as `sum(n)`, Stan itself checks that it is zero.
    """
    sizes = [np.nan]
    if written := type_in(declared["text"]):
        sizes = [evaluate(size, data) for size in written.dimensions + written.sizes]
    if not declared["dimensions"] or all(sizes := list(np.nan_to_num(sizes))):
        choice = unknown("name", name, data)
        raise UserError(f"the data lack what the Stan program declares: {choice}")
    shape = [max(int(size), 0) for size in sizes]
    if len(shape) != declared["dimensions"]:  # as for cov_matrix[K]
        shape = [0] * declared["dimensions"]
    return np.empty(shape, dtype=np.int64 if declared["type"] == "int" else np.float64)


def conform_data(data: dict[str, Any], declarations: Declarations) -> dict[str, Any]:
    """Convert the data to their declared types, and add any empty container that they lack."""
    inputs = declarations["inputs"]
    data = conform_values(data, inputs)
    lacking = [name for name in inputs if name not in data]
    return data | {name: _empty_container(name, inputs[name], data) for name in lacking}


def check_truth(truth: dict[str, Any], declarations: Declarations) -> None:
    """Refuse a true value that the program does not declare, or declares with another type."""
    known = outputs(declarations)
    for name, value in truth.items():
        if name not in known:
            raise UserError(
                f"truth names what the Stan program lacks: {unknown('variable', name, known)}"
            )
        is_complex = known[name]["type"] == "complex"
        if is_complex and np.size(value) and not np.iscomplexobj(value):
            raise UserError(
                f"'{name}' is real, but the Stan program declares it complex. Write x + y * 1j."
            )
        conform(name, value, known[name])
