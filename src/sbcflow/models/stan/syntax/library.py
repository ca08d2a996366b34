"""The Stan functions that rewrites add to a program, which are written in `functions/`."""

import re
from functools import cache
from pathlib import Path

from sbcflow.models.stan.syntax.edits import PREFIX, add_functions, edited
from sbcflow.models.stan.syntax.tree import Node, functions, parse


def _text_of(name: str) -> str:
    file = Path(__file__).with_name("functions") / f"{name.removeprefix(PREFIX)}.stanfunctions"
    return file.read_text(encoding="utf-8") if name.startswith(PREFIX) and file.is_file() else ""


@cache
def _definitions(name: str) -> list[Node]:
    return functions(f"functions {{{_text_of(name)}}}", name)


def commented_definitions(text: str) -> list[str]:
    """Give the lines, as they are written, of the library's functions that a text calls."""
    called = dict.fromkeys(re.findall(rf"\b({PREFIX}\w+)\(", text))
    return [line for name in called for line in _text_of(name).splitlines()]


def with_library(code: str) -> str:
    """Define each function of the library that the program calls, and those that they call."""
    added: dict[str, list[Node]] = {}
    callers = [parse(code)]
    for caller in callers:
        for call in caller.find("call"):
            name = call.name
            if name.startswith(PREFIX) and name not in added and not functions(code, name):
                added[name] = _definitions(name)
                callers += added[name]
    return edited(code, [add_functions(code, callers[1:])]) if callers[1:] else code
