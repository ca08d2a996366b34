"""Write the program of posterior SBC, which states its likelihood for old and for new outcomes."""

import itertools

from sbcflow.models.stan.derive.density import Density, Summand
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
from sbcflow.models.stan.syntax.edits import Edit, edited, insert, opening_of
from sbcflow.models.stan.syntax.tree import Node

_NEW = "_new"
_WHOLE = ("log_mix", "log_sum_exp", "hmm_marginal")  # each of these is a whole density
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
    """A density that is written out need not show which of its parts belong to the data."""
    unclear = density.unclear
    if not all(
        s.term or (s.node.kind == "call" and s.node.name in _WHOLE) for s in density.likelihood
    ):
        unclear = [*unclear, *(summand for summand in density.prior if not summand.term)]
    if unclear:
        raise unclear[0].refusal("a term that could belong to the prior or to the likelihood")
    for summand in density.likelihood:
        if any(call.name.endswith("_lp") for call in summand.node.find("call")):
            raise summand.refusal("a function that adds to the target, and may hold a prior too")


def _again(statement: Node, summands: list[Summand]) -> Replacement:
    """One statement's summands stay together, since a number among vectors counts many times."""
    signed = (f"{'-' if each.is_negated else '+'} {each.node.text}" for each in summands)
    text = f"target += {' '.join(signed).removeprefix('+ ')};"
    lines = [comment_on(statement), statement.text if summands[0].node is statement else text]
    return Replacement(statement, lines)


def joined_program(density: Density) -> str:
    program, blocks = density.program, density.program.blocks
    _refuse_unclear_summands(density)
    by_statement = itertools.groupby(density.likelihood, lambda summand: summand.statement)
    again = [_again(statement, list(summands)) for statement, summands in by_statement]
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
    edits.append(insert(opening_of(blocks[MODEL]), f"{text}\n"))
    return "\n".join([*comment(_PURPOSE), edited(program.code, edits)])
