"""Put other outcomes into a model that has been traced, with no need to run the user's code."""

from collections.abc import Mapping

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.models.embedded.compiled import Traced
from sbcflow.models.embedded.outcomes import Outcomes
from sbcflow.models.embedded.outline import Observed
from sbcflow.models.model import Values


def observed_in(data: Values, names: Mapping[str, str], like: Observed) -> Observed | None:
    """Take the observed values from the data, unless they lack one or give it another shape."""
    observed = {}
    for name, value in like.items():
        if (key := names[name]) not in data or np.shape(data[key]) != value.shape:
            return None
        observed[name] = np.asarray(data[key]).astype(value.dtype)
        if not np.array_equal(observed[name], data[key], equal_nan=True):
            raise UserError(f"'{key}' must hold whole numbers.")
    return observed


def with_outcomes(base: Traced, before: Values, data: Values, found: Outcomes) -> Traced | None:
    """Give the model on `data`, if those differ only in outcomes from what it was traced on."""
    others = (key for key in before if key not in found.names.values())
    if not all(np.array_equal(data.get(k, ()), before[k], equal_nan=True) for k in others):
        return None
    if (observed := observed_in(data, found.names, base.given.observed)) is None:
        return None
    return base._replace(given=base.given._replace(observed=observed))


def with_new_outcomes(joined: Traced | None, data: Values, names: Mapping[str, str]) -> Traced:
    """Give a joined model the second values of its observed variables, which have these `names`."""
    if not joined or (new := observed_in(data, names, joined.given.observed)) is None:
        raise UserError(
            "posterior SBC needs new outcomes of the observed shapes, and all other data as they "
            "were. For anything else, define join(observed, new)."
        )
    return joined._replace(given=joined.given._replace(new=new))
