"""Compare a model's fast engine with its trusted one, before anything rests on the fast one."""

from collections.abc import Iterable

from sbcflow.core.errors import EngineFailed, UserError
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.fit.watch import Watch
from sbcflow.models.model import OTHER_ENGINE, Model
from sbcflow.simulate.simulation import Simulation

_KEY = "engine check"


def _has_agreed(model: Model, simulations: Iterable[Simulation]) -> bool:
    """Raise `EngineFailed` if the engines differ on any dataset, and say if any could tell."""
    agreed = []
    for simulation in simulations:
        with bound_for_a_while(model, simulation.data) as bound:
            agreed.append(bound.check_engine(simulation.truth, simulation.seeds.seed("check")))
    return any(agreed)


def objection_to_engine(model: Model, simulations: Iterable[Simulation], watch: Watch) -> str:
    """Say why the fast engine must not be used, in words that follow its name, or nothing.

    If the user asked for that engine by name, and it is at fault, that is an error.
    """
    if broken := watch.broken.get(_KEY):
        objection = f"did not get through its check. {broken.message}"
    else:
        try:
            with watch.risking(f"the check of {model.engine}", _KEY):
                has_agreed = _has_agreed(model, simulations)
            return "" if has_agreed else "could not be checked, for want of a usable point."
        except EngineFailed as failure:
            objection = str(failure)
    if model.requires_fast_engine:
        raise UserError(f"{model.engine} {objection} {OTHER_ENGINE}")
    return objection
