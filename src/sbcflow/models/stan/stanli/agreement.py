"""Check stanli against CmdStan, so that a wrong density is never taken for a wrong algorithm."""

import json
from typing import Any

import numpy as np

from sbcflow.core.errors import DataRefused, FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.stanli.density import START_RADIUS, START_TRIES, Density
from sbcflow.models.stan.stanli.interpreted import Interpreted

POINTS = 4
# The two agree to about 14 digits. This leaves room for the transforms there and back.
_RELATIVE, _ABSOLUTE = 1e-8, 1e-6
_REPEATS = 50  # to tell the generated quantities that are random


def _density_in_cmdstan(cmdstan: Session, kind: str, point: Any, seed: int) -> Floats | None:
    """Give the log density and then its gradient, or None if they are refused or not finite."""
    path = cmdstan.folder / "checked.json"
    path.write_text(json.dumps(point, default=np.ndarray.tolist))
    try:
        method = ["method=log_prob", f"{kind}_params={path}", "jacobian=1"]
        (values,) = cmdstan.evaluate(method, seed).rows
    except FitFailed:
        return None
    return values if np.isfinite(values).all() else None


def _differ(ours: Floats, theirs: Floats, scale: Any) -> Any:
    margin = _ABSOLUTE + _RELATIVE * np.nan_to_num(scale, posinf=0)
    return ~((np.abs(ours - theirs) <= margin) | np.isclose(ours, theirs, 0, 0, equal_nan=True))


def _variables_mismatch(density: Density, cmdstan: Session, point: Floats, seed: int) -> str:
    """Say which variable stanli and CmdStan compute differently at a point, if any."""
    names, rng = density.names(everything=True), np.random.default_rng(seed)
    is_random = density.program.is_random
    rows = density.constrain(np.tile(point, (_REPEATS if is_random else 1, 1)), rng)
    parameters = density.parameters(density.param_constrain(point))
    their_names, values = cmdstan.variables_at(parameters, seed)
    if odd := sorted({*names} ^ {*their_names}):
        return f"only one of them has {odd[0]}"
    theirs = dict(zip(their_names, values, strict=True))
    for name, ours in zip(names, rows.T, strict=True):
        # A random whole number may well repeat, and a random draw may raise in CmdStan alone.
        if is_random and (np.ptp(ours) != 0 or ours[0] % 1 == 0 or np.isnan(theirs[name])):
            continue
        if _differ(ours[0], theirs[name], abs(ours[0])):
            return f"{name} is {ours[0]:.10g}, not {theirs[name]:.10g}"
    return ""


def _mismatch(density: Density, cmdstan: Session, seed: int) -> str | None:
    """Say how stanli and CmdStan disagree, if they do. None means that no point was compared."""
    rng, offsets, refused = np.random.default_rng(seed), [], 0
    for point in rng.uniform(-START_RADIUS, START_RADIUS, (START_TRIES, density.size)):
        if np.isinf(density.gradients_at(point[None])[0][0]):
            if (refused := refused + 1) > POINTS:
                continue
            if _density_in_cmdstan(cmdstan, "unconstrained", {"params_r": point}, seed) is not None:
                return "it has no finite density at a point where CmdStan has one"
            continue
        # CmdStan is given the constrained values, which checks the transform too. That of a unit
        # vector is not one to one, so both start from those values.
        values = density.param_constrain(point)
        try:
            point = density.param_unconstrain(values)
        except RuntimeError:  # rounding has put a value on its bound
            continue
        (value,), (slope,) = density.gradients_at(point[None])
        theirs = _density_in_cmdstan(cmdstan, "constrained", density.parameters(values), seed)
        if theirs is None:
            if np.isinf(value):
                continue
            return "it has a finite density at a point where CmdStan has none"
        offsets.append((theirs[0] - value, abs(theirs[0])))
        # Which constants are dropped depends on the optimiser in Stan's compiler.
        offset, scale = (0, 0) if density.keeps_constants else offsets[0]
        if _differ(value + offset, theirs[0], scale + abs(theirs[0])):
            return f"the log density is {value + offset:.12g}, not {theirs[0]:.12g}"
        if len(slope) != len(theirs) - 1:
            return f"it has {len(slope)} unconstrained parameters, not {len(theirs) - 1}"
        if (differs := _differ(slope, theirs[1:], np.abs(theirs[1:]).max())).any():
            i = differs.argmax()
            name = density.param_unc_names()[i]
            return f"the gradient for {name} is {slope[i]:.10g}, not {theirs[i + 1]:.10g}"
        if cause := _variables_mismatch(density, cmdstan, point, seed):
            return cause
        if len(offsets) == POINTS:
            break
    return "" if offsets else None


def check_density(program: Interpreted, cmdstan: Session, seed: int) -> bool:
    """Refuse a program that stanli cannot run, or for which it does not give CmdStan's values.

    Returns False if this dataset settles nothing, because both refuse it or every point.
    """
    try:
        density = Density(program, cmdstan.data, seed)
    except FitFailed as failure:
        try:
            cmdstan.variables_at({}, seed)
        except DataRefused:
            return False
        except FitFailed:  # CmdStan took the data, and only found no point to start from
            pass
        raise program.refusal(f"cannot run it: {failure}") from None
    if not density.size:
        raise program.refusal("finds no parameters in it.")
    with np.errstate(all="ignore"):
        cause = _mismatch(density, cmdstan, seed)
    if cause:
        raise program.refusal(f"does not match CmdStan: {cause}.")
    return cause is not None
