"""Find out if a program's `log_lik` is a whole density, by integrating it over one observation.

A `log_lik` that lacks a constant, or is the density of log(y) without its Jacobian, gives an elpd
on another scale than other models of y.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats
from sbcflow.fit.derived import Derived

# The integral is good to a few percent, and the constant of a normal density is a factor of 2.5.
# An integral that is off by an amount between these two shows nothing.
_NEAR, _FAR = 0.1, 0.25
_FIRST_POINTS = np.sinh(np.linspace(-7, 7, 21))
_FURTHER_POINTS = 60
# Each point can cost a process that reads all the data.
_MOST_VARIABLES, _MOST_VALUES = 8, 100_000


def _width(density: Callable[[float], float], centre: float, width: float) -> float:
    """A step, at most `width`, from `centre` to where the density is still a third as high.

    A side with no density is passed over, since the centre may be at the edge of the support.
    """
    for _ in range(20):
        sides = [height for height in map(density, (centre - width, centre + width)) if height > 0]
        if sides and min(sides) > density(centre) / 3:
            break
        width /= 4
    return width


def total_mass(density: Callable[[float], float], values: Floats, *, is_discrete: bool) -> float:
    """The integral or sum of the density of the last of `values`.

    It starts from points around that value, and from some of the others, near which any further
    peaks lie. It uses the trapezoid rule, and keeps halving the interval whose area is least sure.
    """
    centre, width = values[-1], values.std() or 1.0
    if is_discrete:  # over neighbouring whole numbers, the rule gives the sum exactly
        offsets = np.array([*np.round(max(width, 1) * _FIRST_POINTS), -1, 1])
    else:
        offsets = _width(density, centre, width) * _FIRST_POINTS
    others = np.quantile(values, np.linspace(0, 1, 9), method="nearest")
    points = np.unique([*(centre + offsets), *others])
    heights = np.array([density(point) for point in points])
    for _ in range(_FURTHER_POINTS):
        steps = np.diff(points)
        uncertainty = steps * (np.abs(np.diff(heights)) + 0.1 * (heights[1:] + heights[:-1]))
        if is_discrete:
            uncertainty[steps == 1] = 0
        if not uncertainty.max() > 0:
            break
        at = int(uncertainty.argmax())
        middle = points[at] + (steps[at] // 2 if is_discrete else steps[at] / 2)
        points = np.insert(points, at + 1, middle)
        heights = np.insert(heights, at + 1, density(middle))
    return float(np.trapezoid(heights, points))


class _LastObservation:
    """`log_lik` at one draw, as a function of the last element of one data variable."""

    def __init__(self, derived: Derived, variable: str) -> None:
        self._derived, self._variable = derived, variable
        self._values = np.asarray(derived.bound.data[variable])
        self._known: dict[float, Floats | None] = {}

    def _by_program(self, value: float) -> Floats | None:
        is_whole = self._values.dtype.kind != "f" and value == round(value)
        values = self._values.astype(np.int64 if is_whole else float)
        values.flat[-1] = value
        log_lik = None
        with suppress(UserError), self._derived.with_data({self._variable: values}) as changed:
            log_lik = changed.log_lik()
        return None if log_lik is None or np.isnan(log_lik).all() else log_lik[0]

    def log_lik(self, value: float) -> Floats | None:
        """The `log_lik` at this value, or None if the model refuses it, as when out of bounds."""
        if value not in self._known:
            self._known[value] = self._by_program(value)
        return self._known[value]

    def mass(self) -> float | None:
        """The integral of the element that depends most on the value, or None if none does."""
        centre, width = float(self._values.flat[-1]), float(self._values.std()) or 1.0
        if (before := self.log_lik(centre)) is None:
            return None
        between = (self.log_lik(centre + step) for step in (-0.25, 0.25))
        is_discrete = self._values.dtype.kind != "f" and all(value is None for value in between)
        steps = (-1, 1) if is_discrete else (-width / 8, width / 8)
        moved = [after for step in steps if (after := self.log_lik(centre + step)) is not None]
        comparable = (after for after in moved if after.shape == before.shape)
        changes = np.nan_to_num([np.abs(after - before) for after in comparable])
        if not changes.any():
            return None
        element = changes.max(axis=0).argmax()

        def density(value: float) -> float:
            log_lik = self.log_lik(value)
            if log_lik is None or log_lik.shape != before.shape:
                return 0.0
            return float(np.nan_to_num(np.exp(log_lik[element])))

        return total_mass(density, self._values.ravel().astype(float), is_discrete=is_discrete)


def normalised_over(derived: Derived, observations: int, outcomes: list[str]) -> list[str] | None:
    """The data variables over which `log_lik` integrates to 1, or None if that cannot be told.

    Those tried have an element for each of the `observations`, and are among the `outcomes` if the
    model names any by replicating them.
    """
    if not derived.can_compute_log_lik or derived.bound.model.may_never_end:
        return None
    arrays = {k: v for k, v in derived.bound.data.items() if isinstance(v, np.ndarray)}
    sized = (name for name, value in arrays.items() if value.size == observations)
    tried = [n for n in sized if arrays[n].dtype.kind in "iuf" and n in (outcomes or arrays)]
    if len(tried) > _MOST_VARIABLES or sum(v.size for v in arrays.values()) > _MOST_VALUES:
        return None
    one_draw = replace(derived, rows=derived.rows[:1])
    with np.errstate(all="ignore"):
        masses = {name: _LastObservation(one_draw, name).mass() for name in tried}
    errors = {name: abs(mass - 1) for name, mass in masses.items() if mass is not None}
    if normalised := [name for name, error in errors.items() if error < _NEAR]:
        return normalised
    return [] if errors and min(errors.values()) > _FAR else None
