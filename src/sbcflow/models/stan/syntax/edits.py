"""Change parts of a program's text, and keep all the rest on its own line."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sbcflow.models.stan.syntax.tree import STRING_OR_COMMENT, Node, blocks

PREFIX = "sbcflow__"
"""Every name that a rewrite adds starts with this. Stan reserves only names that end in `__`."""


class Edit(NamedTuple):
    """Put `text`, which has no line break, in place of `code[start:end]`."""

    start: int
    end: int
    text: str


def replace(node: Node, text: str) -> Edit:
    return Edit(node.start, node.end, text)


def insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)


def drop(statement: Node) -> Edit:
    """Empty braces take a statement's place, since it may be the whole body of an `if`."""
    return replace(statement, "{}")


def edited(code: str, edits: Iterable[Edit]) -> str:
    """Make the edits. One that lies inside another's span is lost with the text that it changes."""
    pieces, position = [], 0
    for start, end, text in sorted(edits, key=lambda edit: (edit.start, edit.end > edit.start)):
        if start >= position:
            pieces += [code[position:start], text, "\n" * code.count("\n", start, end)]
            position = end
    return "".join(pieces) + code[position:]


def add_functions(code: str, definitions: Iterable[Node]) -> Edit:
    """Put functions at the start of the `functions` block, which is made if there is none."""
    text = " ".join(definition.text for definition in definitions)
    name, first = next(iter(blocks(code).items()))
    if name == "functions":
        return prepend(first, text)
    return insert(first.start, f"functions {{ {text} }} ")


def prepend(block: Node, text: str) -> Edit:
    """Put text before the first statement of a block."""
    _, *statements = block.children
    return insert(statements[0].start if statements else block.end - 1, f"{text} ")


def opening_of(block: Node) -> int:
    """Give the position just inside a block's first brace. A comment may hold one before it."""
    marks = re.compile(f"{STRING_OR_COMMENT}|{{").finditer(block.code, block.start)
    return next(mark.end() for mark in marks if mark[0] == "{")
