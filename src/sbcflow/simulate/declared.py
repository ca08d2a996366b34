"""Compare a simulation with what the Stan program declares, before any fit."""

from typing import Any

import numpy as np

from sbcflow.errors import UserError, unknown

# What `stanc --info` says: for each block, each variable's `type` and number of `dimensions`.
type Declarations = dict[str, dict[str, dict[str, Any]]]

OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_LARGEST_INT = 2**31 - 1


def outputs(declarations: Declarations) -> dict[str, dict[str, Any]]:
    return {name: own for block in OUTPUT_BLOCKS for name, own in declarations[block].items()}


def conform(name: str, value: Any, declared: dict[str, Any]) -> Any:
    """The value, with whole numbers as integers where Stan wants those. Stan checks the sizes."""
    if declared["type"] not in ("int", "real") or isinstance(value, tuple | list):
        return value
    array, wanted = np.asarray(value), declared["dimensions"]
    if array.ndim != wanted and array.size:
        form = f"{wanted} dimension{'s' * (wanted > 1)}" if wanted else "a single number"
        raise UserError(f"'{name}' has shape {array.shape}, but the Stan program declares {form}.")
    if declared["type"] == "real":
        return value
    if len(broken := array[array != np.round(array * 1.0)]):
        raise UserError(f"'{name}' holds {broken[0]}, but the Stan program declares it as int.")
    if len(large := array[np.abs(array * 1.0) > _LARGEST_INT]):
        raise UserError(
            f"'{name}' holds {large[0]}, which is too large for Stan's int ({_LARGEST_INT:,}). "
            "Check the prior: it may be too wide."
        )
    if array.dtype.kind == "f":
        return array.astype(np.int64) if array.ndim else int(array)
    return value


def conform_data(data: dict[str, Any], declarations: Declarations) -> dict[str, Any]:
    inputs = declarations["inputs"]
    for name in inputs.keys() - data.keys():
        raise UserError(
            f"the data lack what the Stan program declares: {unknown('name', name, data)}"
        )
    return {k: conform(k, v, inputs[k]) if k in inputs else v for k, v in data.items()}


def check_truth(truth: dict[str, Any], declarations: Declarations) -> None:
    known = outputs(declarations)
    for name, value in truth.items():
        if name not in known:
            raise UserError(
                f"truth names what the Stan program lacks: {unknown('variable', name, known)}"
            )
        conform(name, value, known[name])
