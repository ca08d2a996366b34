"""Rename some parameters, and make their own names the first transformed parameters."""

from collections.abc import Iterator

from sbcflow.models.stan.syntax.declarations import Type, type_of
from sbcflow.models.stan.syntax.edits import PREFIX, Edit, insert, prepend, replace
from sbcflow.models.stan.syntax.transforms import transform_of
from sbcflow.models.stan.syntax.tree import Node, blocks

RENAMED = f"{PREFIX}free_"


def _declarations(code: str) -> Iterator[tuple[Type, list[Node]]]:
    if block := blocks(code).get("parameters"):
        for declaration in block.parts("declaration"):
            yield type_of(declaration), declaration.parts("declared")


def _defining(code: str, definitions: list[str]) -> Iterator[Edit]:
    found, text = blocks(code), " ".join(definitions)
    if text and "transformed parameters" in found:
        yield prepend(found["transformed parameters"], text)
    elif text:
        yield insert(found["parameters"].end, f" transformed parameters {{ {text} }}")


def unconstraining(code: str) -> Iterator[Edit]:
    """Declare each constrained parameter as its unconstrained numbers, and transform those."""
    definitions = []
    for declared, variables in _declarations(code):
        if transform := transform_of(declared):
            yield replace(declared.node, f"{transform.free} ")
            for variable in variables:
                yield replace(variable, RENAMED + variable.name)
                arguments = ", ".join([RENAMED + variable.name, *transform.arguments])
                value = f"{transform.function}_constrain({arguments})"
                definitions.append(f"{transform.plain} {variable.name} = {value};")
    yield from _defining(code, definitions)


def _floored(declared: Type, name: str) -> str:
    # Eigen's exp takes two elements at a time, and raises each to -709.784. An odd one is left.
    size = f"({declared.sizes[0].text})"
    floor = f"append_row(rep_vector(exp(-709.784), {size} - {size} % 2), rep_vector(0, {size} % 2))"
    sizes = [dimension.text for dimension in declared.dimensions]
    array = f"array[{', '.join(sizes)}] " if sizes else ""
    loops = "".join(f"for ({PREFIX}i{depth} in 1 : {size}) " for depth, size in enumerate(sizes))
    at = "".join(f"[{PREFIX}i{depth}]" for depth in range(len(sizes)))
    return f"{array}vector[{size}] {name}; {loops}{name}{at} = {RENAMED}{name}{at} + {floor};"


def flooring(code: str) -> Iterator[Edit]:
    """Add to each simplex the least value that Stan's own transform can give."""
    definitions = []
    for declared, variables in _declarations(code):
        for variable in variables if declared.kind == "simplex" else ():
            yield replace(variable, RENAMED + variable.name)
            definitions.append(_floored(declared, variable.name))
    yield from _defining(code, definitions)
