"""Read a config's unquoted values as people mean them, and refuse those with two meanings.

Left to itself, YAML 1.2 reads `no` as text, the name `1.10` as 1.1, and `[1,000]` as 1 and 0.
"""

import itertools
import re
from typing import Any

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

type Keys = tuple[str, ...]  # the way to a value, with no indices of lists

_TAG = "tag:yaml.org,2002:"
_BOOLEANS = ("true", "yes", "on", "false", "no", "off")
_MODEL_OPTIONS = ("options", "cpp_options", "stanc_options")
_LEADING_ZERO = re.compile(r"[-+]?0\d+")
_COMMA_OR_GROUPS = re.compile(r"[-+]?(\d[\d.,]*,\d[\d.]*([eE][-+]?\d+)?|\d{1,3}([\s'’]\d{3})+)")
_ONE_OR_A_THOUSAND = re.compile(r"[1-9]\d{0,2}\.000")


def _refusal(node: Any, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _is_unquoted(node: Any) -> bool:
    return isinstance(node, ScalarNode) and not node.style and not node.ctag.handle


def _retagged(node: Any, kind: str) -> ScalarNode:
    return ScalarNode(_TAG + kind, node.value, node.start_mark, node.end_mark)


def _holds_names(keys: Keys) -> bool:
    """Tell whether the values under these keys are names or paths, and so always text."""
    match keys:
        case ("name",) | ("grid", "models" | "algorithms") | ("algorithms", _, "method" | "file"):
            return True
        case ("algorithms", _, "sweep", "method" | "file"):
            return True
        case ("models", _, "stanc_options", "include-paths" | "name"):
            return True
        case ("models", _, key):
            return key not in (*_MODEL_OPTIONS, "log_density")
        case ("resources", *_, "slurm_account" | "slurm_partition"):
            return True
    return False


def as_typed(node: Any, keys: Keys = (), *, in_list: bool = False) -> Any:
    """Copy a YAML node, and give each scalar in it the type that its place calls for."""
    if isinstance(node, MappingNode):
        return MappingNode(node.tag, _entries(node, keys), node.start_mark, node.end_mark)
    if isinstance(node, SequenceNode):
        if node.flow_style and not _holds_names(keys):
            _check_commas(node.value, are_sizes=keys == ("grid", "N"))
        items = [as_typed(item, keys, in_list=True) for item in node.value]
        return SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    if not _is_unquoted(node) or node.tag == _TAG + "null":
        return node
    _check_spaces(node)
    if _holds_names(keys):
        is_switch = keys[-1] == "reference" and node.tag == _TAG + "bool"
        return node if is_switch else _retagged(node, "str")
    if node.value.lower() in _BOOLEANS:
        return _retagged(node, "bool")
    is_swept = keys[:1] == ("algorithms",) and keys[2:-1] == ("sweep",)
    _check_spelling(node, may_be_thousands=not in_list or is_swept or keys == ("grid", "N"))
    return _retagged(node, "str") if node.tag == _TAG + "timestamp" else node


def _entries(mapping: Any, keys: Keys) -> list[tuple[Any, Any]]:
    entries: dict[str, tuple[Any, Any]] = {}
    before = None
    for key, value in mapping.value:
        if not isinstance(key, ScalarNode):
            raise _refusal(key, "a key must be a name. Check the brackets and the indentation.")
        _check_spaces(key)
        if key.value in entries:
            raise _refusal(key, f'found duplicate key "{key.value:.60}". Remove one of the two.')
        if mapping.flow_style and _is_unquoted(value) and not value.value:
            _check_key_with_no_value(key, before)
        if key.tag == _TAG + "merge":
            entries[key.value] = key, as_typed(value, keys)
        else:
            entries[key.value] = _retagged(key, "str"), as_typed(value, (*keys, key.value))
        before = value
    return list(entries.values())


def _check_spaces(node: Any) -> None:
    """Text that was copied from a web page can hold spaces which YAML takes for letters."""
    if _is_unquoted(node) and "\N{NO-BREAK SPACE}" in node.value:
        raise _refusal(node, f"{node.value[:60]!r} holds a no-break space. Type a plain one.")


def _check_key_with_no_value(key: Any, before: Any) -> None:
    """YAML reads `{tol: 0,01}` as two keys, and `{tol:0.01}` as one, with no value."""
    if key.value[:1].isdecimal() and _is_unquoted(before):
        raise _refusal(key, _not_plain(f"{before.value},{key.value}"))
    if ":" in key.value or "=" in key.value:
        raise _refusal(key, f"write `{key.value:.60}` as `key: value`, with a colon and a space.")


def _not_plain(text: str) -> str:
    return (
        f"`{text:.60}` can be read in two ways. Write a number as 1000 or 0.01, "
        "a list as [1, 2], and text in quotes."
    )


def _check_spelling(node: Any, *, may_be_thousands: bool) -> None:
    text = node.value
    if _LEADING_ZERO.fullmatch(text):
        raise _refusal(
            node, f"`{text:.60}` starts with a zero. Leave that out, or quote it as text."
        )
    if _COMMA_OR_GROUPS.fullmatch(text):
        raise _refusal(node, _not_plain(text))
    if may_be_thousands and _ONE_OR_A_THOUSAND.fullmatch(text):
        meanings = f"{text.removesuffix('.000')} or {text.replace('.', '')}"
        raise _refusal(node, f"`{text}` can mean {meanings}. Write one of those.")
    if text == "None":
        raise _refusal(node, "`None` is text in YAML. Write null, or quote it as text.")


def _check_commas(items: list[Any], *, are_sizes: bool) -> None:
    """Refuse a comma between digits that may lie within a number, as in `[100, 1,500]`.

    A list with no spaces at all, such as `[10,20]`, is taken as it stands.
    """
    pairs = [(a, b) for a, b in itertools.pairwise(items) if a.end_mark.line == b.start_mark.line]
    has_spaces = any(b.start_mark.index - a.end_mark.index > 1 for a, b in pairs)
    ambiguous = [r"[-+]?\d+,0\d+"]
    if are_sizes:
        ambiguous.append(r"\d{1,3},\d{3}" if has_spaces else r"\d,\d{3}")
    elif has_spaces:
        ambiguous.append(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
    for left, right in pairs:
        touch = right.start_mark.index - left.end_mark.index == 1
        if touch and _is_unquoted(left) and _is_unquoted(right):
            text = f"{left.value},{right.value}"
            if re.fullmatch("|".join(ambiguous), text):
                raise _refusal(left, _not_plain(text))
