"""Give a fit's named scalars their shapes back, where there is no truth to copy the shapes from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbcflow.core.variables import Floats, Names, columns_by_variable, flatten, match, unflatten


def _nested(shape: list[int], item: Any) -> Any:
    return [_nested(shape[1:], item)] * shape[0] if shape else item


def _template(endings: list[str]) -> Any:
    """Make a value whose elements' names have these endings, such as `[1]` and `[2]`.

    It holds integers, so that `unflatten` turns draws that are whole numbers into integers too.
    """
    if endings[0] in ("", ".real", ".imag"):
        return 0j if endings[0] else 0
    rests = defaultdict(list)
    for ending in endings:
        _, first, rest = re.split(r"(\.\d+|\[.*?\])", ending, maxsplit=1)
        rests[tuple(map(int, re.findall(r"\d+", first)))].append(rest)
    if endings[0].startswith("."):
        slots = (rests.get((slot + 1,)) for slot in range(max(rests)[0]))
        return tuple(_template(slot) if slot else np.empty(0) for slot in slots)
    shape, item = list(max(rests)), _template(rests[max(rests)])
    return _nested(shape, item) if isinstance(item, tuple) else np.full(shape, item)


@lru_cache(maxsize=32)
def _arrangement(names: Names, variables: Names | None) -> tuple[dict[str, Any], NDArray[np.intp]]:
    """Give a template of each variable, and the columns that hold their elements in its order."""
    columns = columns_by_variable(names)
    template = {
        variable: _template([names[i].removeprefix(variable) for i in columns[variable]])
        for variable in (columns if variables is None else variables)
        if variable in columns
    }
    return template, match(tuple(template), flatten(template)[0], names)


def shaped(names: Names, rows: Floats, variables: Iterable[str] | None = None) -> dict[str, Any]:
    """Give each of `variables` that is among `names` its shape, after a leading draws axis."""
    template, columns = _arrangement(names, None if variables is None else tuple(variables))
    return unflatten(template, rows[:, columns])


def one_draw(values: Any, draw: int) -> Any:
    """Take one draw from what `shaped` gives, in the form that a truth has."""
    if isinstance(values, dict):
        return {name: one_draw(value, draw) for name, value in values.items()}
    if isinstance(values, tuple | list):
        return type(values)(one_draw(value, draw) for value in values)
    return values[draw].copy() if values.ndim > 1 else values[draw].item()


def real_arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Split a value into real arrays, for formats that have neither tuples nor complex numbers."""
    if isinstance(value, tuple | list):
        for place, item in enumerate(value, 1):
            part = f".{place}" if isinstance(value, tuple) else f"[{place}]"
            yield from real_arrays(name + part, item)
    elif np.iscomplexobj(value):
        yield from ((f"{name}.real", np.real(value)), (f"{name}.imag", np.imag(value)))
    else:
        yield name, np.asarray(value)
