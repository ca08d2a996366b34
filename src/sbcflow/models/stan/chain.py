"""A short reversible chain through a given point, from Stan's NUTS with its adaptation off."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import EngineFailed, FitFailed, NoDensityAtTruth, TruthOnBound
from sbcflow.core.variables import Floats, flatten
from sbcflow.models.draws import Draws
from sbcflow.models.model import Columns, Values
from sbcflow.models.stan.cmdstan import nuts
from sbcflow.models.stan.cmdstan.console import OutsideBounds, plain
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.stanli import nuts as stanli_nuts
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.starts import Start

_ON_A_BOUND = "The truth lies on a bound of the parameters, or breaks a constraint by rounding."
_NO_DENSITY = "The program gives the truth no density."


class Origin(NamedTuple):
    """The point from which both arms of a chain start."""

    variables: Columns
    log_density: float | None
    """This is given if the arms' own `lp` is the model's log density."""
    arms: Callable[[NutsSettings, tuple[int, int]], list[Draws]]
    """It runs NUTS from there twice, with these settings and for so many steps."""


def origin_in_cmdstan(
    stan: Session, parameters: Values, unit_vectors: list[str], seed: int
) -> Origin:
    if unit_vectors:
        raise FitFailed(
            f"CmdStan cannot start the unit_vector {unit_vectors[0]} at a random radius, as the "
            "check must. stanli can."
        )
    names, row = flatten(parameters)
    try:
        (values,) = stan.densities_and_gradients(names, row[None], seed, jacobian=True)
    except FitFailed as failure:
        if isinstance(failure, OutsideBounds) or "_free" in str(failure):  # or another constraint
            raise TruthOnBound(f"{_ON_A_BOUND} {failure}") from None
        raise NoDensityAtTruth(f"{_NO_DENSITY} {failure}") from None
    if not np.isfinite(values[1:]).all():
        raise TruthOnBound(_ON_A_BOUND)
    if not np.isfinite(values[0]):
        raise NoDensityAtTruth(_NO_DENSITY)

    def arms(settings: NutsSettings, steps: tuple[int, int]) -> list[Draws]:
        # Two chains of one seed share the transformed data, even if those are random.
        both = settings.model_copy(update={"inits": parameters, "chains": 2})
        draws = nuts.fit(stan, both, 2 * max(steps), seed)
        return [Draws(draws.names, draws.values[arm, :count]) for arm, count in enumerate(steps)]

    return Origin(stan.variables_at(parameters, seed), None, arms)


def _with_random_radii(
    point_of: Callable[[Values], Floats], parameters: Values, unit_vectors: list[str], seed: int
) -> Floats:
    """Unconstrain a point. Stan takes a unit vector for the direction of a standard normal one."""
    point, rng = point_of(parameters), np.random.default_rng(seed)
    for name in unit_vectors:
        vectors = np.array(parameters[name], dtype=float)
        for index in np.ndindex(vectors.shape[:-1]):
            # Turning one vector round shows which of the point's coordinates are its own.
            turned = vectors.copy()
            turned[index] *= -1
            is_own = point_of(parameters | {name: turned}) * point < 0
            point[is_own] *= np.sqrt(rng.chisquare(vectors.shape[-1]))
    return point


def origin_in_stanli(
    bindings: Bindings, parameters: Values, unit_vectors: list[str], seed: int
) -> Origin:
    binding = bindings.of(Form.AS_WRITTEN, seed)
    try:
        point = _with_random_radii(binding.unconstrain, parameters, unit_vectors, seed)
    except EngineFailed as failure:
        raise TruthOnBound(f"{_ON_A_BOUND} {failure}") from None
    if not np.isfinite(point).all():
        raise TruthOnBound(_ON_A_BOUND)
    try:
        if (density := binding.density(point)) == -np.inf:
            raise NoDensityAtTruth(_NO_DENSITY)
    except EngineFailed as refusal:
        raise NoDensityAtTruth(f"{_NO_DENSITY} {plain(str(refusal))}") from None
    names, row = binding.variables_at(point, seed)
    if np.isnan(row).all():
        raise EngineFailed(stanli_nuts.LOSES_A_DRAW)

    def arms(settings: NutsSettings, steps: tuple[int, int]) -> list[Draws]:
        return [
            stanli_nuts.fit(bindings, settings, count, seed + arm, Start(point=point))
            if count
            else Draws(names, np.empty((0, len(names))), sampler={"lp": np.empty(0)})
            for arm, count in enumerate(steps, 1)
        ]

    # The sampler's density has a term for a unit vector's radius, which the truth does not have.
    return Origin((names, row), None if unit_vectors else density, arms)


def through(origin: Origin, settings: NutsSettings, steps: tuple[int, int]) -> Draws:
    """A reversible chain looks the same backwards, so its first arm is run forwards and turned."""
    (names, row), (before, after) = origin.variables, origin.arms(settings, steps)
    rows = np.vstack([before.rows[::-1], row, after.rows])
    if origin.log_density is None:
        return Draws(names, rows)
    earlier, later = (arm.sampler["lp"].ravel() for arm in (before, after))
    densities = np.hstack([earlier[::-1], origin.log_density, later])
    return Draws(names, rows, find_log_density=lambda: densities)
