"""Read CmdStan's JSON, in which a tuple is an object with the keys 1, 2, and so on."""

import json
import re
from collections import Counter
from typing import Any

from sbcflow.core.errors import UserError, listed
from sbcflow.core.values.file_rules import MAX_DEPTH, holds_gap, holds_text, too_deep, whole_number
from sbcflow.core.variables import tidy_dict

_STAN_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]*")
_QUOTED_NUMBER = re.compile(r"(?i)\s*[-+]?((\d++\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)\s*")
# CmdStan reads Inf with no quotes, where Python reads only Infinity.
_STRING_OR_INF = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bInf\b')


def _is_text(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    is_all_text = all(isinstance(item, str) for item in items)
    return is_all_text and not all(map(_QUOTED_NUMBER.fullmatch, items))


def text_variables(text: str) -> dict[str, Any]:
    """Read the variables that are a word or a list of words, such as the labels of groups."""
    return {name: value for name, value in _parse(text).items() if _is_text(value)}


def read_stan_json(text: str, *, allows_text: bool = False) -> dict[str, Any]:
    """Read each variable as a number, an array, a tuple or a list of tuples.

    With `allows_text`, the `text_variables` are left out, where they would be refused.
    """
    values: dict[str, Any] = {}
    for name, value in _parse(text).items():
        if allows_text and _is_text(value):
            continue
        try:
            values |= tidy_dict({name: _convert(value, name, depth=1)}, "it")
        except UserError:
            # CmdStan passes over a key that cannot name a variable, such as "_comment".
            if _STAN_NAME.fullmatch(name):
                raise
    return values


def _parse(text: str) -> dict[str, Any]:
    if "Inf" in text:
        text = _STRING_OR_INF.sub(lambda found: found[1] or "Infinity", text)
    try:
        parsed = json.loads(text, object_pairs_hook=_without_repeats, parse_int=whole_number)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        near = line[max(error.colno - 20, 0) : error.colno + 20].strip()
        raise UserError(
            f"line {error.lineno}: this is not JSON, near {near!r}: {error.msg}. Write the file "
            "with write_stan_json() of cmdstanr or CmdStanPy; name an R dump NAME.R."
        ) from None
    except RecursionError:
        raise UserError(f"it is nested over {MAX_DEPTH} levels deep, which is the limit.") from None
    if not isinstance(parsed, dict):
        raise UserError(
            'it must hold values by name, as in {"N": 2, "y": [1, 0]}. '
            "Write a table as one variable for each column."
        )
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        name, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise UserError(f"'{name}' is set twice. Remove one of the two.")
    return values


def _convert(value: Any, name: str, depth: int) -> Any:
    """Turn a value's objects into tuples, and its strings such as "-Inf" into numbers."""
    if isinstance(value, int | float):
        return value
    if value is None or value == "NA":
        raise UserError(holds_gap(name))
    if isinstance(value, str):
        if not _QUOTED_NUMBER.fullmatch(value):
            raise UserError(holds_text(name, value))
        return float(value)
    if depth > MAX_DEPTH:
        raise UserError(too_deep(name))
    if isinstance(value, list):
        return [_convert(item, name, depth + 1) for item in value]
    slots = [str(slot) for slot in range(1, len(value) + 1)]
    if value.keys() != set(slots):
        raise UserError(
            f"'{name}' has the keys {listed(value, 4):.80}, but only a tuple has keys, and they "
            "are 1, 2 and so on. Write a vector as a list, and a matrix as a list of its rows."
        )
    return tuple(_convert(value[slot], name, depth + 1) for slot in slots)
