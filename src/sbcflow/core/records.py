"""Values as JSON that keeps arrays and tuples, their fingerprints, and whole-file writes."""

import base64
import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
"""The version of all that a results folder holds. A change needs a reader for both versions."""
DRAFTS = f".{'[0-9a-f]' * 12}.draft"
"""The pattern of the files that `replacing` leaves behind if its process is killed."""
_PLAIN = frozenset([str, int, float, bool])


def _to_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray):
        content = base64.b64encode(value.tobytes()).decode()
        return {"$array": [value.dtype.str, value.shape, content]}
    if isinstance(value, complex):
        return {"$complex": [value.real, value.imag]}
    if isinstance(value, tuple):
        return {"$tuple": [_to_json(item) for item in value]}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    if isinstance(value, dict):
        return {name: _to_json(item) for name, item in value.items()}
    return value


def _from_json(value: dict[str, Any]) -> Any:
    if "$array" in value:
        dtype, shape, content = value["$array"]
        return np.frombuffer(base64.b64decode(content), dtype).reshape(shape).copy()
    if "$complex" in value:
        return complex(*value["$complex"])
    if "$tuple" in value:
        return tuple(value["$tuple"])
    return value


def encode(value: Any, *, sort_keys: bool = False) -> bytes:
    """Write a value as one line of JSON, from which `decode` restores its arrays and tuples."""
    return json.dumps(_to_json(value), separators=(",", ":"), sort_keys=sort_keys).encode()


def decode(line: bytes) -> Any:
    return json.loads(line, object_hook=_from_json)


def fingerprint(*values: Any) -> str:
    """Hash some values to 24 hex digits. The order of a dict's keys does not change it."""
    return hashlib.sha256(encode(values, sort_keys=True)).hexdigest()[:24]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only when it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
