"""Turn the setting `inits` into the start that stanli's methods take."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sbcflow.config.settings import SettingsWithInits
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import EngineFailed
from sbcflow.core.values.files import read_values
from sbcflow.core.variables import Floats, columns_by_variable
from sbcflow.models.stan.methods import inits_of_chains
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import form_for


class PartialInits(EngineFailed):
    """CmdStan draws the parameters that `inits` leaves out, and stanli cannot."""


class Start(NamedTuple):
    """Where both are None, Stan draws a start from its usual range."""

    radius: float | None = None
    point: Floats | None = None
    """One point for all chains, or a row for each."""


def start_of(bindings: Bindings, settings: SettingsWithInits, seed: int) -> Start:
    inits, form = settings.inits, form_for(settings)
    if isinstance(settings, NutsSettings) and (separate := inits_of_chains(settings)):
        return Start(point=np.array([bindings.point_of(form, each, seed) for each in separate]))
    if not isinstance(inits, str | dict):
        return Start(radius=inits)
    values = read_values(Path(inits)) if isinstance(inits, str) else inits
    needed = columns_by_variable(bindings.of(form.with_jacobian, seed).parameter_names)
    if lacking := [name for name in needed if name not in values]:
        raise PartialInits(f"it cannot take `inits` that leave out {lacking[0]}")
    return Start(point=bindings.point_of(form, values, seed))
