"""Read a config file as YAML 1.2, in which `1e-3` is a number and a repeated key an error."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.parser import ParserError
from ruamel.yaml.scanner import ScannerError

from sbcflow.config.as_typed import as_typed
from sbcflow.core.errors import UserError

MAX_DEPTH = 32
MAX_REPEATED = 200_000  # characters that aliases may add

_TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep, which is the limit."


def read_config(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:  # Snakemake opens the file too, and reads no other encoding
        raise UserError(f"{path}: it is not text in UTF-8. Save it as that.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    return _parse(text, str(path))


def read_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Read Snakemake's `--config` as a file is read. Snakemake leaves nested values as text."""
    return _parse(_unquoted(overrides), "--config")


def _unquoted(value: Any) -> str:
    if isinstance(value, Mapping):
        entries = (f"{json.dumps(key)}: {_unquoted(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_unquoted, value))}]"
    is_word = isinstance(value, str) and re.fullmatch(r"-?[\w.][\w.+-]*", value)
    return value if is_word else json.dumps(value, ensure_ascii=False)


def _parse(text: str, source: str) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if not isinstance(root, MappingNode):
            raise ValueError("expected keys such as name, models and grid.")
        _check_size(root)
        return yaml.constructor.construct_document(as_typed(root))
    except MarkedYAMLError as error:
        raise UserError(f"{source}, line {error.problem_mark.line + 1}: {_cause(error)}") from None
    except YAMLError:  # only the reader's errors have no line
        raise UserError(f"{source}: it holds a control character. Save it as plain text.") from None
    except RecursionError:
        raise UserError(f"{source}: {_TOO_DEEP}") from None
    except (ValueError, KeyError) as error:
        raise UserError(f"{source}: {error!s:.200}") from None


def _cause(error: MarkedYAMLError) -> str:
    """Give YAML's message, with a hint where the fault is a character that nobody can see."""
    cause = f"{error.context}, {error.problem}" if error.context else str(error.problem)
    if isinstance(error, ScannerError | ParserError):
        mark = error.problem_mark
        nearby = "".join(mark.buffer.splitlines()[max(mark.line - 1, 0) : mark.line + 1])
        if "\t" in nearby or "\N{NO-BREAK SPACE}" in nearby:
            return f"{cause}. Put plain spaces for the tab or no-break space here or just above."
    return cause


def _check_size(root: MappingNode) -> None:
    """Refuse deep nesting, and aliases of aliases, with which a few lines can fill the memory."""
    seen: set[int] = set()
    repeated = 0
    waiting: list[tuple[Any, int]] = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if id(node) in seen:
            repeated += 2 + len(node.value)
        if repeated > MAX_REPEATED:
            raise ValueError(
                f"its aliases repeat over {MAX_REPEATED:,} characters, which is the limit. "
                "Put large values in a data file."
            )
        seen.add(id(node))
        if isinstance(node, MappingNode):
            waiting += [(child, depth + 1) for entry in node.value for child in entry]
        elif not isinstance(node, ScalarNode):
            waiting += [(child, depth + 1) for child in node.value]
