"""Stan's variables as named scalars and back: `mu`, `theta[2,1]`, `z.real`, `pair[1].2`.

A Python tuple is a Stan tuple, and a list of them an array of tuples.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.errors import UserError, unknown

type Floats = NDArray[np.float64]
type Names = tuple[str, ...]


def _holds_tuples(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, tuple)


def tidy(value: Any, name: str) -> Any:
    """Convert a user's value to Python numbers, NumPy arrays, tuples and lists of tuples."""
    if value is ...:
        raise UserError(f"'{name}' is still `...`: write the line that gives its value.")
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, tuple):
        return tuple(tidy(item, name) for item in value)
    if _holds_tuples(value):
        if not all(map(_holds_tuples, value)):
            raise UserError(f"'{name}' mixes tuples with other values.")
        return [tidy(item, name) for item in value]
    try:
        array = np.asarray(value)
    except ValueError:
        raise UserError(f"'{name}' is ragged: its rows differ in length.") from None
    if array.dtype.kind not in "biufc":
        raise UserError(f"'{name}' must hold numbers, but is {value!r:.60}.")
    return array if array.ndim else array.item()


def tidy_dict(values: Any, what: str) -> dict[str, Any]:
    """Apply `tidy` to a dict of values by name. Messages call the dict `what`."""
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise UserError(f"{what} must be a dict keyed by names, but is {values!r:.60}.")
    for name in values:
        # Names reach spreadsheets, which would run one that starts as a formula does.
        if not re.fullmatch(r"[\w(|].*", name) or not name.isprintable():
            raise UserError(f"{what} has the name {name!r}; start it with a letter.")
    return {name: tidy(value, name) for name, value in values.items()}


def _map_arrays(value: Any, name: str, function: Callable[[NDArray[Any], str], Any]) -> Any:
    """Apply `function` to each array in a value, with the name that its elements start with."""
    if isinstance(value, tuple):
        return tuple(_map_arrays(v, f"{name}.{i}", function) for i, v in enumerate(value, 1))
    if isinstance(value, list):
        opening = f"{name[:-1]}," if name.endswith("]") else f"{name}["
        return [_map_arrays(v, f"{opening}{i}]", function) for i, v in enumerate(value, 1)]
    return function(np.asarray(value), name)


@lru_cache(maxsize=1024)
def _element_names(name: str, shape: tuple[int, ...], is_complex: bool) -> Names:
    indices = itertools.product(*(map(str, range(1, size + 1)) for size in shape))
    names = [f"{name}[{','.join(index)}]" for index in indices] if shape else [name]
    parts = (".real", ".imag") if is_complex else ("",)
    return tuple(element + part for element in names for part in parts)


def flatten(values: Mapping[str, Any], lead: tuple[int, ...] = ()) -> tuple[Names, Floats]:
    """Lay tidy values out as the names of their elements, and an array with a column for each.

    Every array must start with the axes `lead`, such as (draws,), which the result keeps. A number
    `mu` and a vector `b` of two give the names `mu`, `b[1]` and `b[2]`.
    """
    names: list[str] = []
    columns = [np.empty((*lead, 0))]

    def add(array: NDArray[Any], name: str) -> None:
        if array.shape[: len(lead)] != lead:
            raise UserError(
                f"'{name}' has shape {array.shape}, but must start with {lead}: one value per draw."
            )
        is_complex = array.dtype.kind == "c"
        elements = _element_names(name, array.shape[len(lead) :], is_complex)
        if is_complex:
            array = np.stack([array.real, array.imag], axis=-1)
        names.extend(elements)
        columns.append(array.reshape(*lead, len(elements)))

    for name, value in values.items():
        _map_arrays(value, name, add)
    return tuple(names), np.concatenate(columns, axis=-1, dtype=np.float64)


def unflatten(truth: Mapping[str, Any], rows: Floats) -> dict[str, Any]:
    """Undo `flatten(truth)` for many rows: each array gains a leading draws axis."""
    start = 0

    def take(like: NDArray[Any], _: str) -> NDArray[Any]:
        nonlocal start
        is_complex = like.dtype.kind == "c"
        end = start + like.size * (2 if is_complex else 1)
        block: NDArray[Any] = np.array(rows[:, start:end], order="C")
        start = end
        if is_complex:
            block = block.view(np.complex128)
        elif like.dtype.kind != "f" and np.all((block == block.round()) & (abs(block) < 2**53)):
            block = block.astype(np.int64)
        return block.reshape(len(rows), *like.shape)

    return {name: _map_arrays(value, name, take) for name, value in truth.items()}


def row_bytes(rows: Floats) -> list[bytes]:
    """Give each row's bytes, by which rows with the very same values can be found in a dict."""
    if not rows.size:
        return [b""] * len(rows)
    return np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist()


def variable_of(name: str) -> str:
    """Name the variable that an element belongs to: `theta` for `theta[2,1]`."""
    return name.partition("[")[0].partition(".")[0]


@lru_cache(maxsize=32)
def columns_by_variable(names: Names) -> dict[str, list[int]]:
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        columns.setdefault(variable_of(name), []).append(column)
    return columns


def columns_of(names: Names, variables: Iterable[str]) -> list[int]:
    columns = columns_by_variable(names)
    return [column for variable in variables for column in columns.get(variable, [])]


def _describe_shape(elements: list[str]) -> str:
    if not elements:
        return "no elements"
    if "." in elements[-1]:
        return f"the elements {elements[0]} to {elements[-1]}"
    return f"shape {tuple(int(size) for size in re.findall(r'[\[,](\d+)', elements[-1]))}"


@lru_cache(maxsize=32)
def match(variables: Names, wanted: Names, available: Names) -> NDArray[np.intp]:
    """Find the columns of a fit, named `available`, that hold the truth's elements `wanted`.

    It raises `UserError` if the fit lacks one of the truth's `variables`, or gives it another
    shape.
    """
    for variable in variables:
        in_truth = [wanted[i] for i in columns_of(wanted, [variable])]
        in_fit = [available[i] for i in columns_of(available, [variable])]
        if in_truth and not in_fit:
            choices = columns_by_variable(available)
            raise UserError(
                f"the fit lacks what truth names: {unknown('variable', variable, choices)}"
            )
        if set(in_truth) != set(in_fit):
            raise UserError(
                f"'{variable}' has {_describe_shape(in_truth)} in truth, "
                f"but {_describe_shape(in_fit)} in the fit."
            )
    position = {name: column for column, name in enumerate(available)}
    return np.array([position[name] for name in wanted], dtype=np.intp)
