"""A program's text with each `#include` in its place, and the file that each line came from."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan import sources
from sbcflow.models.stan.syntax.tree import STRING_OR_COMMENT

# Strings and comments are matched too, so that an `#include` inside one is passed over.
_INCLUDE = re.compile(f"{sources.INCLUDE.pattern}|{STRING_OR_COMMENT}")


class Origin(NamedTuple):
    """A line of one of the user's files, counted from 1."""

    file: Path
    line: int


def _lines(file: Path, code: str, included: dict[str, Path]) -> Iterator[tuple[str, Origin]]:
    position = 0

    def lines_up_to(end: int) -> Iterator[tuple[str, Origin]]:
        first = code.count("\n", 0, position) + 1
        for number, text in enumerate(code[position:end].split("\n"), first):
            yield text, Origin(file, number)

    for found in _INCLUDE.finditer(code):
        name = found[1] or found[2] or found[3]
        # An include that is missing or includes itself stays as it is, for stanc to refuse.
        if name in included:
            yield from lines_up_to(found.start())
            others = {k: v for k, v in included.items() if k != name}
            yield from _lines(included[name], sources.read_code(included[name]), others)
            position = found.end()
    yield from lines_up_to(len(code))


def _lines_of(entry: ModelEntry) -> list[tuple[str, Origin]]:
    file, code = Path(str(entry.stan)), sources.main_code(entry)
    return list(_lines(file, code, sources.included_files(entry)))


def whole_program(entry: ModelEntry) -> str:
    """Give the program as one text, with its comments and strings."""
    return "\n".join(text for text, _ in _lines_of(entry))


def origin(entry: ModelEntry, line: int) -> Origin:
    """Find where the user wrote a line of the whole program, or of any rewrite of it."""
    return _lines_of(entry)[line - 1][1]
