"""Call a user's Python function for draws, and read what it returns."""

import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sbcflow.core.errors import FitFailed, UserError, blaming
from sbcflow.core.variables import flatten, tidy_dict
from sbcflow.models.draws import Draws
from sbcflow.stats.order import as_chains

_OF_EVIDENCE = ("log_evidence", "log_evidence_sd")
_SAMPLER_STATS = ("lp", "diverging", "energy", "reached_max_treedepth")


def _by_chain(group: Any) -> dict[str, Any]:
    drawn = {name: v for name, v in group.data_vars.items() if {"chain", "draw"} <= set(v.dims)}
    return {name: v.transpose("chain", "draw", ...).values for name, v in drawn.items()}


def _first_array(value: Any) -> Any:
    while isinstance(value, tuple | list) and value:
        value = value[0]
    return value


def _evidence_in(result: Any) -> dict[str, Any]:
    """Read the single numbers for the evidence, from a dict or from a DataTree's attributes."""
    given = result if isinstance(result, dict) else getattr(result, "attrs", None)
    if not isinstance(given, Mapping) or np.ndim(given.get("log_evidence", [])):
        return {}
    try:
        value, sd = (given.get(name) for name in _OF_EVIDENCE)
        value, sd = float(value), None if sd is None else float(sd)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise UserError("log_evidence and log_evidence_sd must be single numbers.") from None
    if not value < np.inf:
        raise FitFailed(f"The log evidence is {value}.")
    return dict(zip(_OF_EVIDENCE, (value, sd), strict=True))


def _read(result: Any, function: str) -> Draws:
    """Read a dict of draws, or an ArviZ DataTree of chains."""
    with blaming(function):
        if (evidence := _evidence_in(result)) and isinstance(result, dict):
            result = {name: value for name, value in result.items() if name not in evidence}
            if not result:  # a `between` block needs no draws
                return Draws((), np.empty((0, 0)), diagnostics=evidence)
        is_chains = hasattr(result, "posterior")
        values = tidy_dict(_by_chain(result.posterior) if is_chains else result, "the result")
        arrays = [np.asarray(_first_array(value)) for value in values.values()]
        if not arrays or not arrays[0].ndim:
            raise UserError("the result must hold arrays with a leading draws axis.")
        names, draws = flatten(values, arrays[0].shape[: 2 if is_chains else 1])
        pointwise = _by_chain(result.log_likelihood) if hasattr(result, "log_likelihood") else {}
        log_lik = flatten(pointwise, draws.shape[:-1])[1] if pointwise else None
        stats = _by_chain(result.sample_stats) if hasattr(result, "sample_stats") else {}
    sampler = {name: stats[name].astype(float) for name in _SAMPLER_STATS if name in stats}
    is_single = any(array.dtype in (np.float32, np.complex64) for array in arrays)
    precision = float(np.finfo(np.float32).eps) if is_single else 0.0
    if not is_chains and (chains := as_chains(draws)) is not None:
        draws = chains
    return Draws(
        names, draws, sampler=sampler, diagnostics=evidence, precision=precision, log_lik=log_lik
    )


def _state(rng: np.random.Generator) -> tuple[Any, int]:
    sequence: Any = rng.bit_generator.seed_seq
    return rng.bit_generator.state, sequence.n_children_spawned


def draws_from(draw: Callable[[np.random.Generator], Any], seed: int, function: str) -> Draws:
    """What a function of the user's gives for a seed. Messages call it `function`."""
    # Code that draws from the global generators is then repeatable too.
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)
    rng = np.random.default_rng(seed)
    unused = _state(rng)
    draws = _read(draw(rng), function)
    return replace(draws, ignores_rng=_state(rng) == unused)
