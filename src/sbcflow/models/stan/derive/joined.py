"""Write the program of posterior SBC, which states its likelihood for old and for new outcomes."""

from sbcflow.models.stan.derive.density import Density
from sbcflow.models.stan.derive.dependence import DATA, FIXED, MODEL, TRANSFORMED
from sbcflow.models.stan.derive.slices import (
    Lines,
    Replacement,
    Slice,
    braced,
    indented,
    renamed,
    unconstrained,
)
from sbcflow.models.stan.derive.statements import comment_on
from sbcflow.models.stan.derive.writing import comment, copies_in
from sbcflow.models.stan.syntax.edits import Edit, edited, insert
from sbcflow.models.stan.syntax.tree import Node

_NEW = "_new"
_PURPOSE = (
    "Derived by sbcflow, for posterior SBC. This is the model with its likelihood stated a second "
    "time, for new outcomes at the same covariates."
)


def new_names(density: Density) -> dict[str, str]:
    """Give the name under which the joined program takes each new outcome."""
    return {name: density.program.fresh(name + _NEW) for name in density.outcomes}


def _appended(block: Node, lines: Lines) -> Edit:
    return insert(block.end - 1, "\n".join(["", *indented(lines), ""]))


def _refuse_unclear_summands(density: Density) -> None:
    """A density that is written out may be spread over statements, some of which have no data."""
    if all(s.term or s.node.kind == "call" for s in density.likelihood):
        return
    if unclear := next((summand for summand in density.prior if not summand.term), None):
        raise unclear.refusal("a term that could belong to the prior or to the likelihood")


def joined_program(density: Density) -> str:
    program, blocks = density.program, density.program.blocks
    _refuse_unclear_summands(density)
    for summand in density.likelihood:
        if summand.node.kind in ("assignment", "declaration"):
            raise summand.refusal("a likelihood inside a statement that also gives a value")
    again = [
        Replacement(summand.statement, [comment_on(summand.statement), summand.as_statement])
        for summand in density.likelihood
    ]
    kept = Slice(program, again, density.unaffected).refuse_side_effects()
    names = copies_in(kept, density, _NEW)
    # The new outcomes have no bounds, since the likelihood is not truncated to them.
    declared = [f"{unconstrained(program.types[y])} {names[y]};" for y in density.outcomes]
    edits = [_appended(blocks[DATA], ["// The new outcomes.", *declared])]
    if fixed := renamed(kept.lines(FIXED), names):
        edits.append(_appended(blocks[FIXED], ["// The same, for the new outcomes.", *fixed]))
    # This goes first, since Stan would not let it declare the model's local variables again.
    likelihood = braced("", renamed(kept.lines(TRANSFORMED, MODEL), names))
    text = "\n".join(["", *indented(["// The likelihood of the new outcomes.", *likelihood])])
    opening = program.code.index("{", blocks[MODEL].children[0].end) + 1
    edits.append(insert(opening, text))
    return "\n".join([*comment(_PURPOSE), edited(program.code, edits)])
