"""Find which data a model observes, and where else they go, by running it on changed data.

A derived simulator draws the observed variables anew, and leaves all else as the user's data made
it. That is the user's model only if nothing else in the likelihood was computed from the outcomes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats
from sbcflow.models.embedded.compiled import Given, Traced
from sbcflow.models.embedded.outline import Observed
from sbcflow.models.model import Values

_ROUNDING = 1e-9


def names_in_data(observed: Observed, data: Values, keys: Iterable[str]) -> dict[str, str]:
    """For each observed variable that equals the data under one of `keys`, give that key."""
    found: dict[str, str] = {}
    for name, value in observed.items():
        free = (key for key in keys if key not in found.values())
        if same := [key for key in free if np.array_equal(value, data[key])]:
            found[name] = name if name in same else same[0]
    return found


def _changed(value: Any, *, is_real: bool) -> Any:
    """Give other values of the same kind, so that a sum, an sd or a lag of them differs too."""
    array = np.asarray(value)
    if is_real or (array % 1 != 0).any():
        return (np.roll(array, 1, axis=0) if array.ndim else array) * 0.97 + 0.001
    if array.size < 2 or (array == array[0]).all():
        return np.where(array == 0, 1, array - 1).astype(array.dtype)
    changed = np.roll(array, 1, axis=0)
    is_unlike = (changed != changed[0]).reshape(len(array), -1).any(axis=1)
    changed[is_unlike.argmax()] = changed[0]
    return changed


def _differ(one: Any, other: Any) -> bool:
    is_alike = np.shape(one) == np.shape(other)
    return not (is_alike and np.allclose(one, other, rtol=_ROUNDING, atol=0, equal_nan=True))


@dataclass
class Outcomes:
    names: dict[str, str] = field(default_factory=dict)
    """The name in the data of each observed variable. One that the data lack is added to them."""
    sources: list[str] = field(default_factory=list)
    """The data from which the observed variables are taken or computed."""
    in_prior: list[str] = field(default_factory=list)
    """Those from which the priors are computed too, as Bambi's are by default."""
    in_potentials: list[str] = field(default_factory=list)
    in_likelihood: list[str] = field(default_factory=list)
    """Those that also reach the likelihood's arguments, or a deterministic variable."""
    has_observed_parents: bool = False
    """Whether a prior or a potential takes an observed variable itself as an argument."""

    @property
    def can_be_swapped(self) -> bool:
        """Whether other outcomes change nothing but the observed values, and perhaps the priors."""
        return not (self.in_likelihood or self.in_potentials)


def _evaluated(traced: Traced, given: Given) -> tuple[Floats, Floats, Floats]:
    """Give the prior, the potentials and all the rest, at two arbitrary points."""
    compiled = traced.compiled
    points = np.random.default_rng(0).uniform(-1, 1, (2, compiled.size))
    prior, potentials, log_lik = compiled.terms(given, points)
    if not compiled.outline.deterministics:
        return prior, potentials, log_lik
    deterministics = compiled.constrain(given, points)[:, len(compiled.outline.names) :]
    return prior, potentials, np.hstack([log_lik, deterministics])


def is_another_model(one: Traced, other: Traced) -> bool:
    return any(map(_differ, _evaluated(one, one.given), _evaluated(other, other.given)))


def _on_changed(trace: Callable[[Values], Traced], base: Traced, data: Values) -> Traced | None:
    """Give the model on changed data, unless it refuses them or observes other shapes there."""
    try:
        other = trace(data)
    except UserError:  # as when an index no longer fits its coordinates
        return None
    ours, theirs = ({k: v.shape for k, v in each.given.observed.items()} for each in (base, other))
    return other if ours == theirs else None


def find_outcomes(
    trace: Callable[[Values], Traced], data: Values, listed: list[str] | None
) -> Outcomes:
    """`listed` are the model's `outcomes` in the config. Without them, all the data are tried."""
    base, found = trace(data), Outcomes()
    observed, before = base.given.observed, _evaluated(base, base.given)
    is_real = {name: value.dtype.kind == "f" for name, value in observed.items()}
    moved = {name: _changed(value, is_real=is_real[name]) for name, value in observed.items()}
    after = _evaluated(base, base.given._replace(observed=moved))
    found.has_observed_parents = _differ(before[:2], after[:2])

    fed = {name for name in observed if name in (listed or [])}
    for key in (key for key in listed or data if key in data and np.size(data[key])):
        same = names_in_data(observed, data, [key])
        if not same and not isinstance(data[key], np.ndarray):
            continue
        value = _changed(data[key], is_real=any(is_real[name] for name in same))
        if not (other := _on_changed(trace, base, data | {key: value})):
            if same:  # nothing can show that the rest of the model is free of it
                fed |= same.keys()
                found.sources.append(key)
                found.in_likelihood.append(key)
            continue
        changed = {k: v for k, v in observed.items() if _differ(v, other.given.observed[k])}
        if not changed:
            continue
        fed |= changed.keys()
        found.sources.append(key)
        for name in names_in_data(changed, data, [key]):
            found.names.setdefault(name, key)
        after = _evaluated(other, other.given._replace(observed=observed))
        places = (found.in_prior, found.in_potentials, found.in_likelihood)
        for place, one, two in zip(places, before, after, strict=True):
            if _differ(one, two):
                place.append(key)

    if listed and (left_out := [name for name in observed if name not in fed]):
        raise UserError(f"the model observes '{left_out[0]}', so list its data among `outcomes`.")
    for name in observed:
        found.names.setdefault(name, unused_name(name, "_observed", data))
    return found


def unused_name(name: str, ending: str, taken: Iterable[str]) -> str:
    """Add an ending to a name for as long as it is taken."""
    return unused_name(name + ending, ending, taken) if name in taken else name
