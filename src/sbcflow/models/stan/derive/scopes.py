"""Give each local variable a name of its own, so that a name stands for one variable everywhere."""

import itertools
from collections import Counter
from collections.abc import Iterator

from sbcflow.models.stan.syntax.edits import Edit, edited, replace
from sbcflow.models.stan.syntax.tree import Node, blocks, parse

_WITHOUT_LOCALS = ("functions", "generated quantities")


def _locals_in(block: Node, name: str) -> Iterator[tuple[Node, Node]]:
    """Yield the name of each local variable as it is declared, with the node that is its scope."""
    for scope in [*block.find("braces"), *([block] if name == "model" else [])]:
        for declaration in scope.parts("declaration"):
            yield from ((each.children[0], scope) for each in declaration.parts("declared"))


def with_distinct_locals(code: str) -> str:
    """Number the local variables that share a name. Only loops' counters may still share one."""
    found = {name: block for name, block in blocks(code).items() if name not in _WITHOUT_LOCALS}
    declared = Counter(node.name for block in found.values() for node in block.find("declared"))
    loops = [(loop.children[0], loop) for block in found.values() for loop in block.find("for")]
    shared = [pair for pair in loops if declared[pair[0].text]]
    shared += [p for k, v in found.items() for p in _locals_in(v, k) if declared[p[0].text] > 1]
    taken, edits = {name.text for name in parse(code).find("NAME")}, list[Edit]()
    for name, scope in shared:
        numbered = (f"{name.text}_{number}" for number in itertools.count(1))
        taken.add(new := next(each for each in numbered if each not in taken))
        uses = (use for use in scope.find("variable") if use.start > name.start)
        edits += [replace(node, new) for node in (name, *uses) if node.text == name.text]
    return edited(code, edits)
