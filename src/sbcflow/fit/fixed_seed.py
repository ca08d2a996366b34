"""Refuse a user's method that draws the same random numbers for every dataset.

Its Monte Carlo error is then the same in every fit, and adds up to a bias that is not the method's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sbcflow.algorithms.method import Posterior
from sbcflow.errors import UserError
from sbcflow.records import digest
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.order import share_their_noise
from sbcflow.variables import Floats


def _rows(posterior: Posterior, names: list[str]) -> Floats:
    place = {name: column for column, name in enumerate(posterior.names)}
    return posterior.draws.reshape(-1, len(place))[:, [place[name] for name in names]]


def refuse_a_fixed_seed(
    algorithm: str,
    posterior: Posterior,
    simulation: Simulation,
    neighbour: Simulation,
    fit: Callable[[Simulation], Posterior | None],
) -> None:
    """`posterior` is of `simulation`, and was made with no use of `rng`.

    That is allowed if it has no noise, as a grid of quantiles, or other noise for other data.
    """
    if digest(simulation.data) == digest(neighbour.data) or not (other := fit(neighbour)):
        return
    names = sorted({*posterior.names} & {*other.names})
    ours, theirs = _rows(posterior, names), _rows(other, names)
    count = min(len(ours), len(theirs))
    if not share_their_noise(ours[:count], theirs[:count]):
        return
    again = fit(replace(simulation, seeds=simulation.seeds._replace(datasets="another seed")))
    if again and np.array_equal(again.draws, posterior.draws, equal_nan=True):
        raise UserError(
            f"algorithm {algorithm} ignores `rng`, and uses the same random numbers for every "
            "dataset, which would fail a correct method. Draw from `rng`, or seed your library "
            "with rng.integers(2**31). If its draws are not random, shuffle them with `rng`."
        )
