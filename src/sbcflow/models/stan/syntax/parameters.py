"""Rename some parameters, and make their own names the first transformed parameters."""

from collections.abc import Iterator

from sbcflow.models.stan.syntax.declarations import Type, type_of
from sbcflow.models.stan.syntax.edits import PREFIX, Edit, insert, prepend, replace
from sbcflow.models.stan.syntax.transforms import transform_of
from sbcflow.models.stan.syntax.tree import Node, blocks

RENAMED = f"{PREFIX}free_"


def declarations(code: str) -> Iterator[tuple[Type, list[Node]]]:
    """Yield the type and the variables of each declaration of parameters."""
    if block := blocks(code).get("parameters"):
        for declaration in block.parts("declaration"):
            yield type_of(declaration), declaration.parts("declared")


def defining(code: str, definitions: list[str]) -> Iterator[Edit]:
    """Put these statements first among the transformed parameters."""
    found, text = blocks(code), " ".join(definitions)
    if text and "transformed parameters" in found:
        yield prepend(found["transformed parameters"], text)
    elif text:
        yield insert(found["parameters"].end, f" transformed parameters {{ {text} }}")


def unconstraining(code: str) -> Iterator[Edit]:
    """Declare each constrained parameter as its unconstrained numbers, and transform those."""
    definitions = []
    for declared, variables in declarations(code):
        if transform := transform_of(declared):
            yield replace(declared.node, f"{transform.free} ")
            for variable in variables:
                yield replace(variable, RENAMED + variable.name)
                arguments = ", ".join([RENAMED + variable.name, *transform.arguments])
                value = f"{transform.function}_constrain({arguments})"
                definitions.append(f"{transform.plain} {variable.name} = {value};")
    yield from defining(code, definitions)
