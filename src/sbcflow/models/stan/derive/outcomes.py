"""Write the programs that draw new outcomes, and that give the pointwise log-likelihood."""

import re

from sbcflow.models.stan.derive.density import Density
from sbcflow.models.stan.derive.dependence import FIXED, MODEL, PARAMETERS, TRANSFORMED
from sbcflow.models.stan.derive.drawable import Drawable
from sbcflow.models.stan.derive.likelihood import Likelihood
from sbcflow.models.stan.derive.slices import (
    Lines,
    Replacement,
    Slice,
    braced,
    for_each_element,
    renamed,
    sizes_of,
    unconstrained,
)
from sbcflow.models.stan.derive.writing import (
    GENERATED,
    copies_in,
    given_the_parameters,
    plain_parameters,
    written,
)
from sbcflow.models.stan.syntax.declarations import Type
from sbcflow.models.stan.syntax.edits import PREFIX, edited, replace

REPLICATED, BEFORE = "_rep", "_before"
_REPLICATE = (
    "Derived by sbcflow. Given the parameters, this draws each outcome anew, as y_rep for y, at "
    "the covariates of the data. Elements that the model does not draw keep their values."
)
_IN_PASSES = (
    " Outcomes go into the distributions of later ones, so one pass is not enough. sbcflow runs "
    "this again with the same random numbers and the last y_rep as y_before, until none changes."
)
_LOG_LIK = (
    "Derived by sbcflow. Given the parameters, this gives the log density of each observation, in "
    "the order of the model's statements and on the scale on which they state it."
)


def _draws(likelihood: Likelihood, stage: list[Drawable]) -> Lines:
    density, program = likelihood.density, likelihood.program
    drawing = [replacement for part in stage for replacement in part.drawing()]
    rejections = [Replacement(node, [node.text]) for node in density.rejections]
    kept = Slice(program, [*drawing, *rejections], density.unaffected).refuse_side_effects()
    lines = kept.lines(FIXED, TRANSFORMED, MODEL)
    for undoing in likelihood.undoing(stage):
        lines += Slice(program, [undoing], program.setting, is_settled=True).lines(FIXED)
    names = copies_in(kept, density, REPLICATED) | {y: y + REPLICATED for y in density.outcomes}
    return braced("", renamed(lines, names))


def _from_the_last_pass(name: str, declared: Type) -> tuple[str, Lines]:
    """Declare the parameter that brings an outcome of the last pass, and start from its values."""
    kind, before, new = unconstrained(declared), name + BEFORE, name + REPLICATED
    if declared.kind != "int":
        return f"{kind} {before};", [f"{kind} {new} = {before};"]

    def convert(indices: str) -> Lines:
        return [f"{new}{indices} = {PREFIX}whole({before}{indices});"]

    loops = for_each_element(sizes_of(declared), f"{PREFIX}index", convert)
    return f"{kind.removesuffix('int')}real {before};", [f"{kind} {new};", *loops]


def replicate_program(likelihood: Likelihood) -> str:
    density, program = likelihood.density, likelihood.program
    blocks, declared = given_the_parameters(density), []
    for name in density.outcomes:
        if likelihood.first_feedback:
            parameter, lines = _from_the_last_pass(name, program.types[name])
            blocks[PARAMETERS].append(parameter)
            declared += lines
        else:
            declared.append(f"{unconstrained(program.types[name])} {name}{REPLICATED} = {name};")
    purpose = _REPLICATE + (_IN_PASSES if likelihood.first_feedback else "")
    draws = [line for stage in likelihood.stages for line in _draws(likelihood, stage)]
    return written(program, purpose, blocks | {GENERATED: [*declared, *draws]})


def own_replicate_program(density: Density) -> str | None:
    """Give the model itself, if it generates `y_rep` for each outcome `y`."""
    program = density.program
    if not {y + REPLICATED for y in density.outcomes} <= {*program.declared_in(GENERATED)}:
        return None
    parameters = "\n".join(braced(PARAMETERS, plain_parameters(program)))
    edits = [replace(program.blocks[PARAMETERS], parameters), replace(program.blocks[MODEL], "")]
    heading = "// Derived by sbcflow. The model's own generated quantities draw the new outcomes.\n"
    return heading + re.sub(r"\n{3,}", "\n", edited(program.code, edits))


def log_lik_program(likelihood: Likelihood) -> str:
    density, program = likelihood.density, likelihood.program
    total, counter = program.fresh("observations"), program.fresh("observation")
    fixed = {*program.data, *program.declared_in(FIXED)}
    counts = [
        Replacement(p.summand.statement, [f"{total} += {p.count};"]) for p in likelihood.parts
    ]
    counting = Slice(program, counts, fixed).lines(PARAMETERS, TRANSFORMED, MODEL)
    # The model may have a `log_lik` of its own, so ours gets that name only once it is complete.
    into = program.fresh("log_densities")
    terms = [part.replaced_by(part.log_densities(into, counter)) for part in likelihood.parts]
    kept = Slice(program, terms, density.unaffected | fixed).refuse_side_effects()
    copies = {k: v for k, v in copies_in(kept, density, "_again").items() if k not in fixed}
    lines = [f"int {counter} = 0;", *renamed(kept.lines(TRANSFORMED, MODEL), copies)]
    lines = [f"vector[{total}] {into};", *braced("", lines)]
    own = {"log_lik": program.fresh("log_lik")}
    blocks = given_the_parameters(density) | {FIXED: [f"int {total} = 0;", *braced("", counting)]}
    blocks = {name: renamed(body, own) for name, body in blocks.items()}
    generated = renamed(lines, own | {into: "log_lik"})
    return written(program, _LOG_LIK, blocks | {GENERATED: generated}, density.outcomes)
