"""Draw outcomes that go into each other's distributions, by running one program again and again.

Every pass takes the same random numbers, and starts from the outcomes of the pass before. If each
outcome depends only on earlier ones, the first is right after one pass, and every further pass
makes at least the next one right. The end is then exactly a draw of one outcome after another.
"""

from collections.abc import Callable

import numpy as np

from sbcflow.core.shapes import one_draw
from sbcflow.core.variables import flatten, unflatten
from sbcflow.models.model import Values


def until_settled(
    one_pass: Callable[[Values], Values], start: Values, order: list[int]
) -> Values | None:
    """Give the outcomes that a pass no longer changes. `order` has the places of the drawn ones.

    The result is None if a pass changes an outcome that ought to be right already.
    """
    current, values, settled = start, flatten(start)[1], 0
    while True:
        drawn = flatten(one_pass(current))[1][order]
        changed = np.flatnonzero(drawn != values[order])
        if not len(changed):
            return current
        if changed[0] < settled:
            return None
        values[order], settled = drawn, int(changed[0]) + 1
        current = one_draw(unflatten(start, values[None]), 0)
