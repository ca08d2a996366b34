"""Turn pydantic's errors into one sentence for each key of the config that is wrong."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from sbcflow.core.errors import unknown

type Steps = tuple[str | int, ...]

_MAX_LINES = 5
# The errors which say only that a value is of another kind, with the kind that was wanted.
_KINDS = {
    **dict.fromkeys(["bool_type", "bool_parsing"], "true or false"),
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "a number"),
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "keys with values",
}


def _place(problem: Any, given: Any) -> tuple[Steps, Steps | None]:
    """Find the keys and indices of a problem, and those of the union that it lies in, if any.

    Pydantic names the member of a union as if that were a key, but the config has no such key.
    """
    steps: list[str | int] = []
    union = None
    for step in problem["loc"]:
        if isinstance(given, dict) and step in given:
            given = given[step]
        elif isinstance(step, int):  # a single value may stand for a list
            given = given[step] if isinstance(given, list) else given
        elif step == "[key]":
            continue
        elif problem["type"] != "missing":
            union = tuple(steps) if union is None else union
            continue
        steps.append(step)
    return tuple(steps), union


def _explain(problem: Any) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return "this key is required."
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", problem["ctx"]["expected"])
        return unknown("choice", problem["input"], choices)
    if problem["type"] in _KINDS:
        return f"should be {_KINDS[problem['type']]}, but is {problem['input']!r:.60}."
    return f"{problem['msg'].removeprefix('Input ')}, but is {problem['input']!r:.60}."


def _explain_union(union: Steps, members: list[tuple[Steps, Any]]) -> tuple[Steps, str]:
    """Explain the problem with the member that was meant, or else list the kinds that would do."""
    steps, problem = max(members, key=lambda member: len(member[0]))
    if steps != union:
        return steps, _explain(problem)
    kinds = []
    for _, problem in members:
        if problem["type"] in _KINDS:
            kinds.append(_KINDS[problem["type"]])
        elif problem["type"] == "value_error" and not isinstance(problem["input"], str):
            kinds.append("text")  # a number was tried as the name of a file
        else:
            return union, _explain(problem)
    wanted = ", or ".join(dict.fromkeys(kinds))
    return union, f"should be {wanted}, but is {problem['input']!r:.60}."


def describe(error: ValidationError, given: Any, where: Sequence[str]) -> str:
    """Write a line for each of the first few wrong keys of `given`, which lies under `where`."""
    explained: list[tuple[Steps, str]] = []
    unions: dict[Steps, list[tuple[Steps, Any]]] = {}
    for problem in error.errors():
        steps, union = _place(problem, given)
        if union is None:
            explained.append((steps, _explain(problem)))
        else:
            unions.setdefault(union, []).append((steps, problem))
    explained += [_explain_union(union, members) for union, members in unions.items()]
    lines = []
    for steps, sentence in explained[:_MAX_LINES]:
        key = "".join(f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in (*where, *steps))
        lines.append(f"{key[1:]}: {sentence}" if key else sentence)
    return "\n".join(lines)
