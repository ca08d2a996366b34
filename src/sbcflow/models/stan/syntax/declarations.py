"""What a declaration such as `array[N] vector<lower=0>[K] x;` says of its variable."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from sbcflow.models.stan.syntax.tree import Node, blocks


@dataclass(frozen=True)
class Type:
    """A declared type. The examples are those of `array[N] vector<lower=0>[K]`."""

    node: Node
    kind: str
    """The type of the array's elements: `vector`. That of any tuple is `tuple`."""
    dimensions: tuple[Node, ...]
    """The sizes of the array: `N`."""
    bounds: dict[str, Node]
    """What stands in angle brackets: `lower`, which is `0`."""
    sizes: tuple[Node, ...]
    """The sizes of each element: `K`."""


def type_of(node: Node) -> Type:
    """Read the type of a declaration, of a function's argument, or of a tuple's slot."""
    written = node if node.kind == "type" else node.parts("type")[0]
    parts = {part.kind: part.children for part in written.children}
    bounds = (bound for bound in parts.get("bounds", ()) if bound.kind == "bound")
    return Type(
        node=written,
        kind="tuple" if "slots" in parts else written.parts("TYPE")[0].text,
        dimensions=parts.get("dimensions", ()),
        bounds={bound.name: bound.children[1] for bound in bounds},
        sizes=parts.get("sizes", ()),
    )


def _types_in(declarations: Iterable[Node]) -> dict[str, Type]:
    return {
        variable.name: type_of(declaration)
        for declaration in declarations
        for variable in declaration.parts("declared")
    }


def declared_types(code: str) -> dict[str, Type]:
    """Give the type of each variable that a block declares, but for local variables."""
    shared = (block for name, block in blocks(code).items() if name != "model")
    return _types_in(node for block in shared for node in block.parts("declaration"))


@cache
def type_in(declaration: str) -> Type | None:
    """Read the type from text such as `real<lower=0> tau`. Empty text has none."""
    return next(iter(declared_types(f"data {{ {declaration}; }}").values()), None)
