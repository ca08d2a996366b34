"""Read the draws that a user's Python function returns."""

from typing import Any

import numpy as np

from sbcflow.algorithms.method import Posterior
from sbcflow.errors import UserError
from sbcflow.variables import flatten, tidy_dict

_SAMPLER_STATS = ("lp", "diverging", "energy", "reached_max_treedepth")


def _by_chain(group: Any) -> dict[str, Any]:
    drawn = {name: v for name, v in group.data_vars.items() if {"chain", "draw"} <= set(v.dims)}
    return {name: v.transpose("chain", "draw", ...).values for name, v in drawn.items()}


def _first_array(value: Any) -> Any:
    while isinstance(value, tuple | list) and value:
        value = value[0]
    return value


def posterior_from(result: Any, function: str) -> Posterior:
    """From a dict of independent draws, or an ArviZ DataTree of chains."""
    try:
        is_chains = hasattr(result, "posterior")
        values = tidy_dict(_by_chain(result.posterior) if is_chains else result, "the result")
        arrays = [np.asarray(_first_array(value)) for value in values.values()]
        if not arrays or not arrays[0].ndim:
            raise UserError("the result must hold arrays with a leading draws axis.")
        names, draws = flatten(values, arrays[0].shape[: 1 + is_chains])
        stats = _by_chain(result.sample_stats) if hasattr(result, "sample_stats") else {}
    except UserError as error:
        raise UserError(f"{function}: {error}") from None
    sampler = {name: stats[name].astype(float) for name in _SAMPLER_STATS if name in stats}
    is_single = any(array.dtype in (np.float32, np.complex64) for array in arrays)
    precision = float(np.finfo(np.float32).eps) * is_single
    return Posterior(names, draws, sampler=sampler, precision=precision)
