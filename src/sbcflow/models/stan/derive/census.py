"""Find out which elements the statements give a distribution, and in what order.

That depends on the data, through indices and loops. So it is found by a program of its own, which
numbers every element, and lists the numbers that each statement's variate covers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import flatten
from sbcflow.models.model import Values
from sbcflow.models.stan.derive.dependence import FIXED, MODEL, PARAMETERS, TRANSFORMED, Dependence
from sbcflow.models.stan.derive.slices import (
    Lines,
    Replacement,
    Slice,
    braced,
    for_each_element,
    sizes_of,
)
from sbcflow.models.stan.derive.statements import comment_on
from sbcflow.models.stan.derive.variates import Variate
from sbcflow.models.stan.derive.writing import GENERATED, written
from sbcflow.models.stan.syntax.edits import PREFIX
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.tree import Node

type Stage = list[tuple[Node, Variate]]  # each variate with its statement

_NUMBERS, _COVERED, _LINES = f"{PREFIX}numbers_", f"{PREFIX}covered", f"{PREFIX}lines"
_COUNT, _TOTAL, _THESE = f"{PREFIX}count", f"{PREFIX}total", f"{PREFIX}these"


class Census(NamedTuple):
    elements: tuple[str, ...]
    """The names of all elements, in the order of `flatten`."""
    covered: list[int]
    """The places of those that have a distribution, in the order of the statements."""


def _declaration(program: Dependence, name: str) -> str:
    sizes = sizes_of(program.types[name])
    return f"{f'array[{", ".join(sizes)}] ' if sizes else ''}int {_NUMBERS}{name}"


def _numbering(program: Dependence, name: str) -> Lines:
    def number(indices: str) -> Lines:
        return [f"{_NUMBERS}{name}{indices} = {_COUNT};", f"{_COUNT} += 1;"]

    loops = for_each_element(sizes_of(program.types[name]), f"{PREFIX}index", number)
    return [f"{_declaration(program, name)};", *loops]


def _counting_and_listing(statement: Node, variate: Variate) -> tuple[Replacement, Replacement]:
    these = _NUMBERS + variate.place
    these = f"{{{these}}}" if variate.is_one_element else f"to_array_1d({these})"
    one = [f"{_COUNT} += 1;", f"{_COVERED}[{_COUNT}] = {_THESE};"]
    one.append(f"{_LINES}[{_COUNT}] = {statement.line};")
    counting = Replacement(statement, [comment_on(statement), f"{_TOTAL} += size({these});"])
    return counting, Replacement(statement, braced(f"for ({_THESE} in {these})", one))


def census_program(program: Dependence, variables: Sequence[str], stages: Sequence[Stage]) -> str:
    """Write the program, which goes through the stages in their order."""
    shared = {*program.data, *program.declared_in(FIXED)}
    count: Lines = []
    list_them: Lines = []
    for stage in filter(None, stages):
        both = zip(*(_counting_and_listing(*pair) for pair in stage), strict=True)
        for lines, replacements in zip((count, list_them), both, strict=True):
            kept = Slice(program, replacements, shared)
            lines += braced("", kept.lines(PARAMETERS, TRANSFORMED, MODEL))
    fixed = [f"int {_COUNT} = 0;", f"int {_TOTAL} = 0;"]
    fixed += [line for name in variables for line in _numbering(program, name)]
    fixed += [*count, f"array[{_TOTAL}] int {_COVERED}, {_LINES};", f"{_COUNT} = 0;"]
    generated = [f"array[{_TOTAL}] int {name}_found = {name};" for name in (_COVERED, _LINES)]
    generated += [f"{_declaration(program, name)}_found = {_NUMBERS}{name};" for name in variables]
    return written(program, "", {FIXED: [*fixed, *list_them], GENERATED: generated})


def read_census(variables: Sequence[str], found: Values) -> Census:
    """Read what the program gave. An element that has two distributions is refused."""
    numbers = {name: found.get(f"{_NUMBERS}{name}_found", np.empty(0)) for name in variables}
    elements = flatten(numbers)[0]
    covered, lines = (np.asarray(found.get(f"{n}_found", []), int) for n in (_COVERED, _LINES))
    is_again = np.ones(len(covered), bool)
    is_again[np.unique(covered, return_index=True)[1]] = False
    if is_again.any():
        again = is_again.argmax()
        form = f"a second distribution for `{elements[covered[again]]}`"
        raise CannotRewrite(int(lines[again]), form)
    return Census(elements, covered.tolist())
