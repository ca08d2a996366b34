"""L-BFGS (Liu and Nocedal 1989) from many starts at once.

SciPy's would spend most of its time between evaluations, and stops early when scales differ widely.
Here the searches share each array operation, and each learns a scale for every coordinate.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from sbcflow.core.variables import Floats

type Objective = Callable[[Floats], tuple[Floats, Floats]]
type Pair = tuple[Floats, Floats, Floats]  # a step, the fall in the gradient, 1 / their product

_MEMORY = 8
_ARMIJO = 1e-4
_PROBE = 1e-4
_WORTHWHILE = 100  # times the tolerance
_PATIENCE = 3  # small expected gains in a row, since the first may come of a scale not yet learnt


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)[:, None]


def _scales_at(objective: Objective, point: Floats) -> Floats:
    """Estimate the inverse of the curvature along each coordinate, by finite differences."""
    probes = _PROBE * (1 + np.abs(point))
    slopes = objective(np.vstack([point, point + np.diag(probes)]))[1]
    scales = probes / np.abs(np.diag(slopes[1:]) - slopes[0])
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1)


def _direction(slopes: Floats, scales: Floats, pairs: Sequence[Pair]) -> Floats:
    """Multiply the gradients by the estimated inverse Hessian, with the two-loop recursion."""
    direction, shares = slopes.copy(), []
    for step, fall, inverse in reversed(pairs):
        shares.append(inverse * _dot(step, direction))
        direction -= shares[-1] * fall
    direction *= scales
    for step, fall, inverse in pairs:
        direction += (shares.pop() - inverse * _dot(fall, direction)) * step
    return direction


def _updated(scales: Floats, step: Floats, fall: Floats) -> Floats:
    """Take the diagonal of a BFGS update as the new scales (Gilbert and Lemaréchal 1989)."""
    a, b, c = _dot(fall * scales, fall), _dot(fall, step), _dot(step / scales, step)
    new = b / (a / scales * (1 - step**2 / (scales * c)) + fall**2)
    return np.where((b > 0) & (new > 0) & np.isfinite(new), new, scales)


def _search(
    objective: Objective, points: Floats, scales: Floats, evaluations: int, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Give the end of each search, how far it rose, and how many evaluations it took."""
    values, slopes = objective(points)
    ends, rises, used = points.copy(), np.zeros(len(points)), np.zeros(len(points))
    active = np.arange(len(points))
    lengths, calm = np.ones((len(points), 1)), np.zeros(len(points), dtype=int)
    pairs: deque[Pair] = deque(maxlen=_MEMORY)
    for _ in range(evaluations):
        direction = _direction(slopes, scales, pairs)
        expected = _dot(direction, slopes)[:, 0]
        # No coordinate may much more than double, or one step could leave for the far tails.
        lengths = np.minimum(lengths, ((1 + abs(points)) / abs(direction)).min(axis=1)[:, None])
        step = lengths * direction
        new_values, new_slopes = objective(points + step)
        rose = new_values >= values + _ARMIJO * lengths[:, 0] * np.maximum(expected, 0)
        fall = slopes - new_slopes
        product = _dot(step, fall)
        # A search whose step failed tries a shorter one in the next round, and learns nothing.
        curved = rose[:, None] & (product > 0) & np.isfinite(1 / product)
        step, fall = np.where(rose[:, None], step, 0), np.where(curved, fall, 0)
        pairs.append((step, fall, np.where(curved, 1 / product, 0)))
        scales = _updated(scales, step, fall)
        changed = lengths * np.where(rose[:, None], 2, 0.25)
        lengths = np.where(curved, np.minimum(4 * lengths, 1), changed)
        rises[active] += np.where(rose, new_values - values, 0)
        used[active] += 1
        points, values = points + step, np.where(rose, new_values, values)
        slopes = np.where(rose[:, None], new_slopes, slopes)

        ends[active] = points
        calm = np.where(np.abs(expected) < tolerance + 1e-14 * np.abs(values), calm + 1, 0)
        going = calm < _PATIENCE
        if not going.all():
            active, lengths, calm = active[going], lengths[going], calm[going]
            points, values, slopes, scales = (a[going] for a in (points, values, slopes, scales))
            pairs = deque(((s[going], f[going], i[going]) for s, f, i in pairs), _MEMORY)
        if not len(active):
            break
    return ends, rises, used


def maximise(
    objective: Objective, starts: Floats, evaluations: int, tolerance: float
) -> tuple[Floats, int]:
    """Give the end of each search, and how many did not converge in about `evaluations` steps.

    `objective` gives values and gradients at rows, and −infinity where there are none.
    """
    ends, spent, active = starts.copy(), np.zeros(len(starts)), np.arange(len(starts))
    scales = np.tile(_scales_at(objective, starts[0]), (len(starts), 1))
    while len(active):
        left = int(evaluations - spent[active].min())
        ends[active], rises, used = _search(objective, ends[active], scales, left, tolerance)
        spent[active] += used
        # Scales that were learnt on a steep slope make a gentle one look like the top. So a search
        # starts afresh until that gains it next to nothing.
        active = active[(rises > _WORTHWHILE * tolerance) & (spent[active] < evaluations)]
        scales = np.array([_scales_at(objective, point) for point in ends[active]])
    return ends, int((spent >= evaluations).sum())
