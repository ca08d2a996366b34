"""Give vectors the floor that Eigen's `exp` gives them in CmdStan, and stanli's does not.

Eigen raises the argument to -709.784, so the result is at least 5.6e-309 and never 0.
"""

from collections.abc import Iterator

from sbcflow.models.stan.syntax import parameters
from sbcflow.models.stan.syntax.declarations import Type, type_of
from sbcflow.models.stan.syntax.edits import PREFIX, Edit, insert, replace
from sbcflow.models.stan.syntax.tree import blocks

_VECTORS = ("vector", "ordered", "sum_to_zero_vector")


def _floor(vector: Type) -> str:
    """Eigen takes two elements at a time. An odd last one has the ordinary `exp`, with no floor."""
    size = f"({vector.sizes[0].text})"
    return f"append_row(rep_vector(exp(-709.784), {size} - {size} % 2), rep_vector(0, {size} % 2))"


def _floored(simplex: Type, name: str) -> str:
    sizes = [dimension.text for dimension in simplex.dimensions]
    array = f"array[{', '.join(sizes)}] " if sizes else ""
    loops = "".join(f"for ({PREFIX}i{depth} in 1 : {size}) " for depth, size in enumerate(sizes))
    element = name + "".join(f"[{PREFIX}i{depth}]" for depth in range(len(sizes)))
    assignment = f"{element} = {parameters.RENAMED}{element} + {_floor(simplex)};"
    return f"{array}vector[{simplex.sizes[0].text}] {name}; {loops}{assignment}"


def of_simplexes(code: str) -> Iterator[Edit]:
    """Add the floor to each simplex parameter, whose transform ends with an `exp`."""
    definitions = []
    for declared, variables in parameters.declarations(code):
        for variable in variables if declared.kind == "simplex" else ():
            yield replace(variable, parameters.RENAMED + variable.name)
            definitions.append(_floored(declared, variable.name))
    yield from parameters.defining(code, definitions)


def of_exponentials(code: str) -> Iterator[Edit]:
    """Add the floor to `exp(x)` where `x` is a vector of parameters, transformed or not."""
    vectors: dict[str, Type] = {}
    for name in ("parameters", "transformed parameters", "model"):
        if not (block := blocks(code).get(name)):
            continue
        for statement in block.children:
            for call in statement.find("call") if name != "parameters" else ():
                arguments = [argument.text for argument in call.children[1:]]
                if call.name == "exp" and len(arguments) == 1 and arguments[0] in vectors:
                    yield insert(call.start, "(")
                    yield insert(call.end, f" + {_floor(vectors[arguments[0]])})")
            for variable in statement.parts("declared"):
                declared = type_of(statement)
                # A local variable's size may be one that changes later, so those are left alone.
                if name != "model" and declared.kind in _VECTORS and not declared.dimensions:
                    vectors[variable.name] = declared
