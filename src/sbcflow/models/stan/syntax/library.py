"""The Stan functions that rewrites add to a program, which are written in `functions/`."""

from functools import cache
from pathlib import Path

from sbcflow.models.stan.syntax.edits import PREFIX, add_functions, edited
from sbcflow.models.stan.syntax.tree import Node, functions, parse


@cache
def _definitions(name: str) -> list[Node]:
    file = Path(__file__).with_name("functions") / f"{name.removeprefix(PREFIX)}.stanfunctions"
    if not (name.startswith(PREFIX) and file.is_file()):
        return []
    return functions(f"functions {{{file.read_text(encoding='utf-8')}}}", name)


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
