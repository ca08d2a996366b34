"""Give a fit its `log_evidence`: the integral of the model's density, with every constant."""

from dataclasses import replace

import numpy as np

from sbcflow.algorithms import Algorithm
from sbcflow.algorithms.shared.integrals import as_diagnostics, points_of
from sbcflow.core.errors import FitFailed, NoEvidence
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel

_POINTS = 8


def integrated(algorithm: Algorithm, bound: BoundModel, draws: Draws, seed: int) -> Draws:
    """Add the integral to the draws of a method that finds it only where it is asked for."""
    if not (integrate := algorithm.method.integrate):
        return draws
    rng = np.random.default_rng([seed, 1])  # the method itself may have used the seed alone
    with np.errstate(all="ignore"):
        try:
            integral = integrate(bound.density(seed), draws, algorithm.settings, rng)
        except np.linalg.LinAlgError as error:
            raise FitFailed(f"The evidence could not be found: {error}.") from None
    if not np.isfinite(integral.log_value):
        raise FitFailed("The model has no density at the draws, so there is no evidence.")
    return replace(draws, diagnostics=draws.diagnostics | as_diagnostics(integral))


def _some_points(bound: BoundModel, draws: Draws, seed: int) -> Floats:
    """Take a few of the draws if they have all the parameters, and otherwise starting points."""
    density = bound.density(seed)
    if {*density.names()} <= {*draws.names}:
        few = replace(draws, values=draws.rows[:: max(draws.count // _POINTS, 1)])
        return points_of(density, few)
    rng = np.random.default_rng(seed)
    return np.array([density.start(rng) for _ in range(_POINTS)])


def with_evidence(bound: BoundModel, draws: Draws, seed: int, *, is_required: bool) -> Draws:
    """Turn an integral into an evidence. If that cannot be done, it is left out or refused."""
    if "log_integral" not in draws.diagnostics:
        return draws
    found = dict(draws.diagnostics)
    integral, sd = found.pop("log_integral"), found.pop("log_evidence_sd")
    try:
        constant = bound.dropped_constant(_some_points(bound, draws, seed), seed)
        found |= {"log_evidence": integral + constant, "log_evidence_sd": sd}
    except (NoEvidence, FitFailed):
        if is_required:
            raise
    return replace(draws, diagnostics=found)
