"""Tell whether a prior is so wide that its datasets are nothing like the observed ones.

Prior SBC is then still valid, but it tests the algorithms on data that nobody will meet.
"""

from contextlib import suppress

import numpy as np

from sbcflow.core.errors import DrawRefused
from sbcflow.core.variables import Floats
from sbcflow.models.derivation import Derivation
from sbcflow.models.model import Values

_DATASETS = 100
_TIMES_AS_FAR = 100
_MANY_VALUES = 10


def _is_unlike(new: Floats, observed: Floats) -> bool:
    if observed.size < 2 or not observed.std():
        return False
    is_far = np.abs(new - observed.mean()).mean() > _TIMES_AS_FAR * observed.std()
    return bool(is_far or (observed.size >= _MANY_VALUES and not new.std()))


def is_very_wide(derivation: Derivation, data: Values) -> bool:
    """It is, if most of its datasets overflow, break their bounds, lie far off or never vary."""
    rng, alike = np.random.default_rng(0), 0
    for _ in range(_DATASETS):
        with suppress(DrawRefused), np.errstate(all="ignore"):
            new = derivation.replicate(rng, derivation.draw_parameters(rng, data), data)
            derivation.require_within_bounds(data | new)
            pairs = ((np.asarray(new[name], float), np.asarray(data[name], float)) for name in new)
            alike += not any(_is_unlike(*pair) for pair in pairs)
    return alike < _DATASETS / 2
