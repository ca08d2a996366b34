"""Notice the files that the user's Python reads as it runs, so that editing one outdates results.

No reading of the code could find them all: a design matrix, or a module elsewhere on `sys.path`.
Each file's content is noted when it is first read. A fingerprint then covers the files that differ
from their notes, so it stays as it is when a run comes upon a new file.
"""

import hashlib
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from sbcflow.records import digest, write_text

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_NOT_THE_USERS = (
    f"{sys.prefix}/lib/",
    f"{sys.base_prefix}/lib/",
    str(Path(__file__).parent),
    *_SYSTEM,
)

# What is opened, and whether for writing, while the user's code runs.
_listeners: list[Callable[[str, bool], None]] = []


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _listeners and event in ("open", "os.rename"):
        path = arguments[event == "os.rename"]
        if not isinstance(path, int):
            writes = event == "os.rename" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            _listeners[-1](os.path.abspath(os.fsdecode(path)), writes)


@cache
def _start_hearing() -> None:
    sys.addaudithook(_hear)


def _notes_folder(store: Path, owner: Path) -> Path:
    return store / "reads" / digest(os.path.relpath(owner))


class Reads:
    """The notes on what one file of the user's reads, beyond the files `known` from its code."""

    def __init__(self, store: Path, owner: Path, known: list[Path]) -> None:
        self._folder = _notes_folder(store, owner)
        self._seen = {(str(path.resolve()), False) for path in (owner, *known)}
        self._since = time.time()

    @contextmanager
    def noting(self) -> Iterator[None]:
        _start_hearing()
        _listeners.append(self._note)
        try:
            yield
        finally:
            _listeners.pop()

    def _note(self, name: str, writes: bool) -> None:
        if (name, writes) in self._seen or name.startswith(_NOT_THE_USERS) or "-packages/" in name:
            return
        self._seen.add((name, writes))
        if "__pycache__" in name and name.endswith(".pyc"):
            return self._note(importlib.util.source_from_cache(name), writes)
        path = Path(os.path.relpath(name))
        if any(part.startswith(".") and part != ".." for part in path.parts):
            return  # the caches and settings of libraries
        note = self._folder / f"{digest(str(path))}.json"
        _listeners.append(lambda *_: None)
        try:
            # What the code itself writes, or has had written since it began, is not its input.
            if writes and note.exists():
                write_text(note, "null")
            elif not writes and not note.exists() and path.is_file():
                is_output = (name, True) in self._seen or path.stat().st_mtime > self._since
                if not is_output:
                    write_text(note, json.dumps([str(path), file_digest(path)]))
        finally:
            _listeners.pop()


def changed(store: Path, owner: Path) -> list[tuple[str, str | None]]:
    """The files read by `owner` that differ from their notes, with their present content."""
    notes = sorted(_notes_folder(store, owner).glob("*.json"))
    differing = []
    for name, first in filter(None, (json.loads(note.read_text()) for note in notes)):
        present = file_digest(Path(name)) if Path(name).is_file() else None
        if present != first:
            differing.append((name, present))
    return differing
