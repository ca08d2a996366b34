"""Write a part of a program again: some statements replaced, and all that those need."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sbcflow.models.stan.derive.dependence import Dependence, bodies_of, heading_of, names_set_by
from sbcflow.models.stan.syntax.declarations import Type, type_in, type_of
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.queries import MEASURES
from sbcflow.models.stan.syntax.transforms import transform_of
from sbcflow.models.stan.syntax.tree import STRING_OR_COMMENT, Node

type Lines = list[str]

# Strings, comments and the `T` of a truncation are matched too, so that they are passed over.
_VARIABLE = re.compile(rf"{STRING_OR_COMMENT}|\)\s*T\s*\[|(?<![\w.])([A-Za-z]\w*)\b(?!\s*\()")
_MEASURED = re.compile(rf"\b(?:{'|'.join(MEASURES)})\(\w+\)")


class Replacement(NamedTuple):
    """These lines take the place of a statement. Several may take the place of the same one."""

    statement: Node
    lines: Lines


def indented(lines: Iterable[str]) -> Lines:
    return [f"  {line}" for line in lines]


def braced(heading: str, lines: Iterable[str]) -> Lines:
    return [f"{heading} {{".lstrip(), *indented(lines), "}"]


def for_each_element(sizes: Sequence[str], counter: str, body: Callable[[str], Lines]) -> Lines:
    """Write nested loops. `body` is given the indices, such as `[i1, i2]`, or none for a number."""
    counters = [f"{counter}{axis + 1}" for axis in range(len(sizes))]
    lines = body(f"[{', '.join(counters)}]" if sizes else "")
    for name, size in reversed(list(zip(counters, sizes, strict=True))):
        lines = braced(f"for ({name} in 1 : {size})", lines)
    return lines


def sizes_of(declared: Type) -> list[str]:
    """Give the length of each axis. A `corr_matrix[K]` has two."""
    plain = type_in(f"{unconstrained(declared)} x") or declared
    return [size.text for size in plain.dimensions + plain.sizes]


def variables_named(lines: Iterable[str]) -> set[str]:
    return {found[1] for line in lines for found in _VARIABLE.finditer(line) if found[1]}


def renamed(lines: Iterable[str], names: Mapping[str, str]) -> Lines:
    return [_VARIABLE.sub(lambda found: names.get(found[1], found[0]), line) for line in lines]


def unconstrained(declared: Type) -> str:
    """Write a type without its constraint, as a local variable must have it."""
    transform = transform_of(declared)
    return (
        re.sub(r"(?<=[\[ ])\((\w+)\)", r"\1", transform.plain) if transform else declared.node.text
    )


class Slice:
    """The statements that must be run, in their loops and branches, for some replacements.

    A variable in `shared` has been computed already, so it is used as it is. The exception is one
    that changes after a kept statement reads it, which is computed again unless `is_settled`.
    """

    def __init__(
        self,
        program: Dependence,
        replacements: Iterable[Replacement],
        shared: Collection[str],
        wanted: Iterable[str] = (),
        *,
        is_settled: bool = False,
    ) -> None:
        self._program, self._shared = program, {*shared}
        self._replaced: dict[Node, Lines] = {}
        for statement, lines in replacements:
            self._replaced.setdefault(statement, []).extend(lines)
        self.computed: set[str] = set()
        """The variables that the slice declares for itself."""
        self._kept: list[Node] = list(self._replaced)
        self._valued: set[str] = set()
        for name in wanted:
            self._compute(name)
        # Keeping a statement can ask for a variable's value, and so for more of an earlier one.
        seen = None
        while seen != (seen := (len(self._kept), len(self._valued))):
            for statement in self._kept:
                self._keep(program.exits_around(statement))
                headings = (heading.text for heading in program.conditions(statement))
                self._provide([*self._written(statement), *headings], statement, is_settled)

    def _provide(self, lines: Lines, reader: Node, is_settled: bool) -> None:
        """Keep what these lines read. A variable that they only measure needs no value."""
        own = {*names_set_by(reader)} if reader.kind == "declaration" else set()
        read = variables_named(_MEASURED.sub("", line) for line in lines) - own
        for name in variables_named(lines) - self._valued:
            is_stale = not is_settled and name in read and self._changes_after(name, reader)
            if name not in self._shared or is_stale:
                self._compute(name, with_value=name in read)

    def _keep(self, statements: Iterable[Node]) -> None:
        self._kept += [statement for statement in statements if statement not in self._kept]

    def _compute(self, name: str, *, with_value: bool = True) -> None:
        if setters := self._program.setting.get(name):
            self.computed.add(name)
            self._valued.update([name] * with_value)
            self._keep(node for node in setters if with_value or node.kind == "declaration")

    def _changes_after(self, name: str, reader: Node) -> bool:
        program = self._program
        return any(
            program.block_of(setter) == program.block_of(reader)
            and program.outermost(setter).end > program.outermost(reader).start
            for setter in program.setting.get(name, ())
        )

    def refuse_side_effects(self) -> "Slice":
        """A statement that adds to the target as it assigns cannot be run a second time."""
        for statement in (node for node in self._kept if node not in self._replaced):
            for call in statement.find("call"):
                if call.name.endswith(("_lp", "_jacobian")):
                    form = f"a value from `{call.name}`, which also adds to the target"
                    raise CannotRewrite(call.line, form)
        return self

    def _declaration(self, statement: Node, *, is_local: bool) -> Lines:
        declared = type_of(statement)
        written = unconstrained(declared) if is_local else declared.node.text
        variables = zip(names_set_by(statement), statement.parts("declared"), strict=True)
        texts = (
            node.text if name in self._valued else name
            for name, node in variables
            if name in self.computed
        )
        return [f"{written} {text};" for text in texts]

    def _written(self, statement: Node, *, is_local: bool = True) -> Lines:
        if statement in self._replaced:
            return self._replaced[statement]
        if statement in self._kept:
            is_declaration = statement.kind == "declaration"
            return (
                self._declaration(statement, is_local=is_local)
                if is_declaration
                else [statement.text]
            )
        bodies = [self._inside(body) for body in bodies_of(statement)]
        if not any(bodies):
            return []
        match statement.kind:
            case "for":
                heading = f"for ({statement.name} in {heading_of(statement).text})"
                return braced(heading, bodies[0])
            case "if" | "while":
                lines = braced(f"{statement.kind} ({heading_of(statement).text})", bodies[0])
                return [*lines[:-1], *braced("} else", bodies[1])] if any(bodies[1:]) else lines
        return braced("", self._inside(statement))

    def _inside(self, body: Node) -> Lines:
        statements = bodies_of(body) if body.kind in ("braces", "profile") else [body]
        return [line for statement in statements for line in self._written(statement)]

    def lines(self, *blocks: str, is_local: bool = True) -> Lines:
        """Write what is kept of these blocks. Local variables lose their constraints."""
        found = (self._program.blocks[name] for name in blocks if name in self._program.blocks)
        statements = (statement for block in found for statement in bodies_of(block))
        return [line for node in statements for line in self._written(node, is_local=is_local)]
