"""Find the elements of the data that a program does not use, by changing them.

Each dataset in turn takes some values from the next one. Elements whose change moves the gradient
are used, and need not be tried again. So a program that uses all its data needs few datasets.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbcflow.core.errors import EngineFailed, FitFailed, UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.shapes import one_draw
from sbcflow.core.variables import Floats, Names, flatten, unflatten
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.models.model import Model, Values
from sbcflow.simulate.simulation import Simulation

MOST_DATASETS = 200
# In a large variable, so many elements at each end are tried singly, and the rest in blocks.
_AT_EACH_END, _BLOCKS = 32, 192
_POINTS, _BRANCHES = 2, 8
_LAST = "the last element"

type Block = Names
type Watched = Callable[[], AbstractContextManager[None]]
type Moves = Callable[[Values], bool]


@dataclass(frozen=True)
class Usage:
    """How a program uses the data that vary between simulations."""

    used: list[str]
    """The variables of which some element moved the gradient."""
    unused: dict[str, list[str]]
    """For each variable that has any, the runs of elements that never did: `y[11] to y[20]`."""
    undeclared: list[str]
    """The variables that the simulator returns and the program does not declare."""

    def unused_in_error(self, allowed: list[str]) -> list[str]:
        """Name what is left out of a variable that is used in part; or all, if none is used."""
        if not self.used:
            return [name for name in (*self.unused, *self.undeclared) if name not in allowed]
        in_part = (name for name in self.used if name not in allowed)
        return [run for name in in_part for run in self.unused.get(name, [])]

    def wholly_unused(self, allowed: list[str]) -> list[str]:
        """Name the declared variables that are not used at all, as those for predictions may be."""
        return [name for name in self.unused if name not in (*self.used, *allowed)]


def _blocks(names: Names) -> list[Block]:
    inner = np.linspace(_AT_EACH_END, len(names) - _AT_EACH_END, _BLOCKS + 1).astype(int)
    edges = {*range(_AT_EACH_END), *inner, *range(len(names) - _AT_EACH_END, len(names) + 1)}
    inside = sorted(edge for edge in edges if 0 <= edge <= len(names))
    return [names[start:stop] for start, stop in itertools.pairwise(inside)]


@dataclass
class _Variable:
    """What is known so far of the use of one variable that varies between simulations."""

    name: str
    elements: dict[str, None] = field(default_factory=dict)
    """The names of its elements in any dataset so far, in order."""
    in_doubt: list[Block] = field(default_factory=list)
    """The blocks that have not been seen to matter."""
    tries: Counter[Block] = field(default_factory=Counter)
    most_tries_needed: int = 0
    """The most datasets on which a block was changed before it mattered, or 0 if none has."""
    last_element: str = ""

    def note(self, value: Any) -> None:
        """Put into doubt the elements that no earlier dataset had."""
        names = flatten({self.name: value})[0]
        if new := tuple(name for name in names if name not in self.elements):
            self.elements |= dict.fromkeys(new)
            self.in_doubt += _blocks(new)
        # Where sizes vary, a loop that stops one short leaves out another element each time.
        if names and self.last_element not in ("", names[-1]) and _LAST not in self.elements:
            self.elements[_LAST] = None
            self.in_doubt.append((_LAST,))
        self.last_element = names[-1] if names else self.last_element

    def _those_that_matter(
        self, blocks: list[Block], matter: Callable[[list[Block]], bool]
    ) -> Iterator[Block]:
        if blocks and matter(blocks):
            step = -(-len(blocks) // _BRANCHES)
            parts = itertools.batched(blocks, step) if len(blocks) > 1 else ()
            found = [b for part in parts for b in self._those_that_matter(list(part), matter)]
            yield from found or blocks  # some may matter only together

    def try_changes(self, value: Any, other: Any, moves: Moves) -> None:
        """Give each block in doubt the other dataset's values, where those differ."""
        (names, ours), (_, theirs) = flatten({self.name: value}), flatten({self.name: other})
        theirs = np.resize(theirs if len(theirs) else ours, len(ours))
        differs = ~np.isclose(ours, theirs, rtol=0, atol=0, equal_nan=True)
        place = {names[column]: column for column in np.flatnonzero(differs)}
        if self.last_element in place:
            place[_LAST] = place[self.last_element]

        def matter(blocks: list[Block]) -> bool:
            columns = [place[name] for block in blocks for name in block if name in place]
            changed = ours.copy()
            changed[columns] = theirs[columns]
            return moves(one_draw(unflatten({self.name: value}, changed[None]), 0))

        changeable = [block for block in self.in_doubt if not place.keys().isdisjoint(block)]
        self.tries.update(changeable)
        if used := set(self._those_that_matter(changeable, matter)):
            self.in_doubt = [block for block in self.in_doubt if block not in used]
            self.most_tries_needed = max(self.most_tries_needed, *map(self.tries.__getitem__, used))

    def unused(self) -> list[str]:
        """Name the runs of unused elements, as in `y[11] to y[20]`."""
        # Elements that matter only now and then, as to a maximum, must have had their chance.
        enough = max(2 * self.most_tries_needed, 1)
        never = {name for block in self.in_doubt if self.tries[block] >= enough for name in block}
        elements = (name for name in self.elements if name != _LAST)
        groups = itertools.groupby(elements, never.__contains__)
        runs = (list(run) for is_unused, run in groups if is_unused)
        named = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
        return [*named, f"{_LAST} of {self.name}"] if _LAST in never else named


def _mover(model: Model, simulation: Simulation, watched: Watched) -> Moves | None:
    """Make the test of whether a change to this dataset moves the gradient, if one can be made."""
    data, seed = simulation.data, simulation.seeds.seed("unused")
    try:
        with watched(), bound_for_a_while(model, data) as bound:
            points = bound.starting_points(_POINTS, seed)
            before: Floats = bound.gradients(*points, seed)
    except (FitFailed, EngineFailed):
        return None

    def moves(change: Values) -> bool:
        try:
            with watched(), bound_for_a_while(model, data | change) as bound:
                return not np.array_equal(bound.gradients(*points, seed), before)
        except (FitFailed, UserError):  # the program has at least looked at the change
            return True

    return moves if np.isfinite(before).all() else None


def find_unused(model: Model, simulations: Iterable[Simulation], watched: Watched) -> Usage | None:
    """Find out how a program uses the data that vary between these simulations.

    `watched` is entered around each evaluation, which may hang or crash. The result is None if no
    dataset gave a gradient.
    """
    variables: dict[str, _Variable] = {}
    undeclared: set[str] = set()
    has_gradients = False
    for simulation, following in itertools.pairwise(simulations):
        data, other = simulation.data, following.data
        varying = [k for k in data if k in other and fingerprint(data[k]) != fingerprint(other[k])]
        undeclared |= {*varying} - {*model.data_names}
        changes = {name: other[name] for name in varying if name in model.data_names}
        for name in changes:
            variables.setdefault(name, _Variable(name)).note(data[name])
        undecided = [variables[name] for name in changes if variables[name].in_doubt]
        if undecided and (moves := _mover(model, simulation, watched)):
            has_gradients = True
            # A size or a bound is refused if it changes alone, and would then count as used.
            test = moves if moves(changes) else lambda _: False
            for variable in undecided:
                variable.try_changes(data[variable.name], other[variable.name], test)
    if not has_gradients and any(variable.in_doubt for variable in variables.values()):
        return None
    unused = {name: variables[name].unused() for name in sorted(variables)}
    return Usage(
        used=sorted(name for name, variable in variables.items() if variable.most_tries_needed),
        unused={name: runs for name, runs in unused.items() if runs},
        undeclared=sorted(undeclared),
    )
