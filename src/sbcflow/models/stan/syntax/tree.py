"""A Stan program as a tree, in which each node knows its place in the text.

stan.lark lists the kinds of node. Brackets, commas and keywords are left out of the children, so
`y ~ normal(0, 1);` is a `tilde` with a `variable` and a `call`, and the call has a `NAME` and two
of `number`. Kinds in capitals are single words or signs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbcflow.models.stan.syntax.errors import CannotRewrite

if TYPE_CHECKING:
    from lark import Lark

STRING_OR_COMMENT = r'"[^"\n]*"|//[^\n]*|/\*[\s\S]*?\*/'
_STRING_OR_GAP = re.compile(r'("[^"\n]*")|(?:\s|//[^\n]*|/\*[\s\S]*?\*/)+')
_PUNCTUATION = {*"()[]{},;:?|~'=", "array", "tuple", "profile", "if", "else", "while", "for", "in"}
_PUNCTUATION |= {"return", "break", "continue"}


@dataclass(slots=True, eq=False)
class Node:
    """One part of a program, which is `code[start:end]`. Trees are shared, so never change one."""

    kind: str
    children: tuple["Node", ...]
    start: int
    end: int
    code: str = field(repr=False)

    @property
    def text(self) -> str:
        """The node's text on one line, with no comments."""
        written = self.code[self.start : self.end]
        if self.kind.isupper():
            return written
        return _STRING_OR_GAP.sub(lambda found: found[1] or " ", written)

    @property
    def line(self) -> int:
        """The line on which the node starts, counted from 1."""
        return self.code.count("\n", 0, self.start) + 1

    @property
    def name(self) -> str:
        """The name of a variable, call, function, argument or bound."""
        return self.parts("NAME")[0].text

    def parts(self, kind: str) -> list["Node"]:
        """List the children of one kind."""
        return [child for child in self.children if child.kind == kind]

    def find(self, *kinds: str) -> Iterator["Node"]:
        """Yield the nodes of these kinds at any depth, in the order of the text."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node.kind in kinds:
                yield node
            waiting.extend(reversed(node.children))


@cache
def parser() -> "Lark":
    """Build the parser. A process that will fork can call this first, so that no fork need."""
    from lark import Lark

    grammar = Path(__file__).with_name("stan.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="program", parser="lalr", lexer="basic", keep_all_tokens=True)


def _node_of(parsed: Any, code: str, position: int) -> Node:
    """Convert Lark's tree or token. One with no text, such as an omitted index, gets `position`."""
    if isinstance(parsed, str):
        token: Any = parsed
        return Node(token.type, (), token.start_pos, token.end_pos, code)
    children, start = [], position
    for place, part in enumerate(parsed.children):
        child = _node_of(part, code, position)
        start, position = start if place else child.start, child.end
        if not (isinstance(part, str) and part in _PUNCTUATION):
            children.append(child)
    return Node(str(parsed.data), tuple(children), start, position, code)


@lru_cache(maxsize=1024)
def parse(code: str) -> Node:
    """Give the tree of a whole program, in which each `#include` has been replaced."""
    from lark import UnexpectedInput

    try:
        return _node_of(parser().parse(code), code, 0)
    except UnexpectedInput as error:
        rest = code[error.pos_in_stream or 0 :].partition("\n")[0].strip()
        form = f"syntax that sbcflow cannot read, at `{rest[:40]}`"
        raise CannotRewrite(error.line, form) from None
    except RecursionError:
        raise CannotRewrite(1, "the start of a program that is nested too deeply") from None


def blocks(code: str) -> dict[str, Node]:
    """Give the program's blocks by their names, such as `transformed data`."""
    return {block.children[0].text: block for block in parse(code).children}


def functions(code: str, name: str) -> list[Node]:
    """List the program's own functions of this name, with overloads and forward declarations."""
    defined = (node for block in parse(code).children for node in block.parts("function"))
    return [function for function in defined if function.name == name]
