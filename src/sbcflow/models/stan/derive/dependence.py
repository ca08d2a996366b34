"""A program's statements, and all that each of its values depends on.

Unlike `syntax/flow.py`, which looks for likely causes, this must miss nothing. So a value also
depends on its indices, and on the loops and branches that its assignments stand in.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from sbcflow.models.stan.derive.scopes import with_distinct_locals
from sbcflow.models.stan.syntax.declarations import Type, type_of
from sbcflow.models.stan.syntax.queries import MEASURES, subject_of
from sbcflow.models.stan.syntax.tree import Node, blocks, parse

DATA, FIXED, PARAMETERS = "data", "transformed data", "parameters"
TRANSFORMED, MODEL = "transformed parameters", "model"
CONTROLS = ("for", "while", "if")
_SIMPLE = ("declaration", "assignment", "tilde", "call_statement", "break", "continue")


def values_read(*nodes: Node) -> set[str]:
    """Name the variables whose values these nodes read. `size(y)` reads no value of `y`."""
    found, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if node.kind == "variable":
            found.add(node.name)
        elif not (node.kind == "call" and node.name in MEASURES):
            waiting += node.children
    return found


def heading_of(control: Node) -> Node:
    """Give the range of a `for`, or the condition of an `if` or a `while`."""
    return control.children[1 if control.kind == "for" else 0]


def bodies_of(statement: Node) -> tuple[Node, ...]:
    """Give the statements that stand directly inside this one."""
    first = {"braces": 0, "if": 1, "while": 1, "profile": 1, "for": 2, "block": 1}
    return statement.children[first[statement.kind] :] if statement.kind in first else ()


def names_set_by(statement: Node) -> list[str]:
    if statement.kind == "declaration":
        return [declared.name for declared in statement.parts("declared")]
    if statement.kind != "assignment":
        return []
    targets = [statement.children[0]]
    for target in targets:  # a tuple is unpacked into several
        targets += target.children if target.kind == "tuple" else ()
    return [
        name for name in map(subject_of, targets) if name and name not in ("target", "jacobian")
    ]


class Dependence:
    """It covers the blocks up to the model block, and ignores the order of their statements."""

    def __init__(self, code: str) -> None:
        self.code = code = with_distinct_locals(code)
        self.blocks = blocks(code)
        self.enclosing: dict[Node, tuple[Node, ...]] = {}
        """For each simple statement, its block and then each statement that holds it."""
        for name in (DATA, FIXED, PARAMETERS, TRANSFORMED, MODEL):
            if name in self.blocks:
                self._index(self.blocks[name], ())
        self.setting: defaultdict[str, list[Node]] = defaultdict(list)
        """For each variable, the statements that declare it or assign to it."""
        self.types: dict[str, Type] = {}
        for statement in self.enclosing:
            for name in names_set_by(statement):
                self.setting[name].append(statement)
                if statement.kind == "declaration":
                    self.types[name] = type_of(statement)
        self.parameters, self.data = self.declared_in(PARAMETERS), self.declared_in(DATA)
        self._exits = [node for node in self.enclosing if node.kind in ("break", "continue")]
        self._taken = {name.text for name in parse(code).find("NAME")}

    def _index(self, statement: Node, around: tuple[Node, ...]) -> None:
        if statement.kind in _SIMPLE:
            self.enclosing[statement] = around
        for inner in bodies_of(statement):
            self._index(inner, (*around, statement))

    def declared_in(self, block: str) -> list[str]:
        """Name the variables that a block declares, apart from its local ones."""
        declarations = self.blocks[block].parts("declaration") if block in self.blocks else []
        return [name for declaration in declarations for name in names_set_by(declaration)]

    def statements_in(self, *names: str) -> Iterator[Node]:
        return (statement for statement in self.enclosing if self.block_of(statement) in names)

    def block_of(self, statement: Node) -> str:
        return self.enclosing[statement][0].children[0].text

    def outermost(self, statement: Node) -> Node:
        """Give the statement directly inside a block that is, or holds, this one."""
        return (*self.enclosing[statement], statement)[1]

    def loops_around(self, statement: Node) -> list[Node]:
        return [node for node in self.enclosing[statement] if node.kind in ("for", "while")]

    def exits_around(self, statement: Node) -> list[Node]:
        """List each `break` and `continue` that may keep a statement from being run."""
        loops = self.loops_around(statement)
        return [node for node in self._exits if self.loops_around(node)[-1] in loops]

    def conditions(self, statement: Node) -> list[Node]:
        """List the expressions that decide whether, and how often, a statement is run."""
        statements = [statement, *self.exits_around(statement)]
        around = dict.fromkeys(node for each in statements for node in self.enclosing[each])
        return [heading_of(node) for node in around if node.kind in CONTROLS]

    def sources(self, *nodes: Node) -> set[str]:
        """Name every variable that goes into these nodes, however indirectly."""
        return self.sources_of_variables(*values_read(*nodes))

    def sources_of_variables(self, *names: str) -> set[str]:
        found, given = list(names), {*self.data, *self.parameters}
        for name in found:
            for statement in () if name in given else self.setting.get(name, ()):
                parts = statement.children
                if statement.kind == "declaration":  # bounds only check a value
                    declared = self.types[name]
                    parts = (*declared.dimensions, *declared.sizes, *statement.parts("declared"))
                found += values_read(*parts, *self.conditions(statement)) - {*found}
        return {*found}

    def line_of(self, variable: str) -> int:
        return self.setting[variable][0].line

    def fresh(self, name: str) -> str:
        """Give this name if the program does not use it, or else one with a number at its end."""
        numbered = (f"{name}{number}" for number in itertools.count(2))
        return next(each for each in itertools.chain([name], numbered) if each not in self._taken)
