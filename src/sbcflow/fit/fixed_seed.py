"""Refuse a user's method that draws the same random numbers for every dataset.

Its Monte Carlo error is then the same in every fit, and adds up to a bias that is not the method's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.order import share_their_noise


def _columns(draws: Draws, names: list[str]) -> Floats:
    place = {name: column for column, name in enumerate(draws.names)}
    return draws.rows[:, [place[name] for name in names]]


def refuse_a_fixed_seed(
    algorithm: str,
    draws: Draws,
    simulation: Simulation,
    neighbour: Simulation,
    fit: Callable[[Simulation], Draws],
) -> None:
    """Refuse the `draws` of a simulation if another seed leaves them as they are.

    That is allowed if they have no noise, as a grid of quantiles, or other noise for other data.
    """
    if fingerprint(simulation.data) == fingerprint(neighbour.data):
        return
    other = fit(neighbour)
    names, count = sorted({*draws.names} & {*other.names}), min(draws.count, other.count)
    if not names or not share_their_noise(*(_columns(d, names)[:count] for d in (draws, other))):
        return
    again = fit(replace(simulation, seeds=simulation.seeds._replace(datasets="another seed")))
    if np.array_equal(again.values, draws.values, equal_nan=True):
        raise UserError(
            f"algorithm {algorithm} ignores `rng`, and uses the same random numbers for every "
            "dataset, which would fail a correct method. Draw from `rng`, or seed your library "
            "with rng.integers(2**31). If its draws are not random, shuffle them with `rng`."
        )
