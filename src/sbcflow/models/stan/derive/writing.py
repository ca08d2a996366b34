"""Put a derived program together, from the blocks that it shares with the model and its own."""

import re
import textwrap
from collections.abc import Collection, Mapping

from sbcflow.models.stan.derive.density import Density
from sbcflow.models.stan.derive.dependence import DATA, FIXED, PARAMETERS, TRANSFORMED, Dependence
from sbcflow.models.stan.derive.slices import Lines, Slice, braced, unconstrained
from sbcflow.models.stan.syntax.declarations import type_of
from sbcflow.models.stan.syntax.edits import edited, opening_of, replace
from sbcflow.models.stan.syntax.library import commented_definitions
from sbcflow.models.stan.syntax.tree import blocks

GENERATED = "generated quantities"
_ORDER = ("functions", DATA, FIXED, PARAMETERS, TRANSFORMED, GENERATED)


def comment(text: str) -> Lines:
    return textwrap.wrap(text, 96, initial_indent="// ", subsequent_indent="// ")


def _as_written(code: str, name: str) -> Lines:
    if not (block := blocks(code).get(name)):
        return []
    inside = code[opening_of(block) : block.end - 1]
    return textwrap.dedent(inside).strip("\n").rstrip().splitlines()


def plain_parameters(program: Dependence) -> Lines:
    """Declare the parameters without constraints, so that any values are taken as they are."""
    declared = (f"{unconstrained(program.types[name])} {name};" for name in program.parameters)
    return ["// These are only read here, so they need no constraints.", *declared]


def given_the_parameters(density: Density) -> dict[str, Lines]:
    """Give the parameters, and those transformed parameters that need no outcome."""
    program = density.program
    wanted = density.unaffected.intersection(program.declared_in(TRANSFORMED))
    kept = Slice(program, [], density.unaffected - wanted, wanted)
    transformed = kept.lines(TRANSFORMED, is_local=False)
    return {PARAMETERS: plain_parameters(program), TRANSFORMED: transformed}


def copies_in(kept: Slice, density: Density, ending: str) -> dict[str, str]:
    """Give a second name to each outcome, and to each block's variable that a slice computes."""
    program = density.program
    computed = kept.computed & {*program.declared_in(FIXED), *program.declared_in(TRANSFORMED)}
    return {name: program.fresh(name + ending) for name in [*density.outcomes, *computed]}


def written(
    program: Dependence, purpose: str, added: Mapping[str, Lines], unbounded: Collection[str] = ()
) -> str:
    """Write a program with the model's functions, data and transformed data, and these lines.

    The `unbounded` data lose their bounds, which new outcomes need not keep to.
    """
    types = dict.fromkeys(program.types[name].node for name in unbounded)
    freed = edited(program.code, (replace(node, unconstrained(type_of(node))) for node in types))
    inside = {name: _as_written(freed, name) for name in _ORDER[:3]}
    inside["functions"] += commented_definitions("\n".join(map("\n".join, added.values())))
    bodies = {name: [*inside.get(name, []), *added.get(name, [])] for name in _ORDER}
    lines = [line for name, body in bodies.items() if body for line in braced(name, body)]
    code = "\n".join(line.rstrip() for line in [*comment(purpose), *lines]) + "\n"
    # Stan allows the forms that drop constants only in the model block.
    before, heading, generated = code.rpartition(f"\n{GENERATED} {{")
    return before + heading + re.sub(r"_lup([dm]f)\b", r"_lp\1", generated)
