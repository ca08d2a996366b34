"""Find the slips in a simulator that only several simulations show, and that no fit could pass.

Each function here gives a sentence on the slip that it looks for, or nothing if there is none.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from operator import attrgetter

from sbcflow.config.grid import Size
from sbcflow.core.errors import UserError, blaming, listed, unknown
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import flatten
from sbcflow.models.model import Values
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator

# Rare events may well give the same data a few times, but not so often.
_TIMES_THE_SAME = 100
_TRUTH, _DATA = attrgetter("truth"), attrgetter("data")


def _is_constant(
    simulator: Simulator, first: Simulation, part: Callable[[Simulation], object]
) -> bool:
    """Whether some part of a simulation is the same in each of many."""
    sims = range(1, min(_TIMES_THE_SAME, simulator.available))
    others = (simulator.simulate(first.seeds._replace(sim=sim)) for sim in sims)
    value = fingerprint(part(first))
    return bool(sims) and all(fingerprint(part(other)) == value for other in others)


def _constant_among(
    simulator: Simulator,
    first: Simulation,
    names: Iterable[str],
    part: Callable[[Simulation], Values],
) -> list[str]:
    """Those of the named values, of the truth or of the data, that never vary."""

    def is_constant(name: str) -> bool:
        return _is_constant(simulator, first, lambda simulation: part(simulation).get(name))

    return list(filter(is_constant, names))


def _elements(values: Values, name: str) -> int:
    return len(flatten({name: values[name]})[0]) if name in values else 0


def misuse_of_rng(simulator: Simulator, first: Simulation) -> str | None:
    whole = attrgetter("truth", "data")
    if fingerprint(whole(simulator.simulate(first.seeds))) != fingerprint(whole(first)):
        function = "replicate" if simulator.posterior else "simulate"
        return (
            f"{function}() gave two different results for one seed, so the study could not be "
            "repeated. Draw every random number from its argument `rng`."
        )
    if not simulator.is_folder and _is_constant(simulator, first, whole):
        return (
            f"simulate() returned the same truth and data {_TIMES_THE_SAME} times. "
            "Draw them from its argument `rng`, and set no seed."
        )
    return None


def _reserved_name(simulator: Simulator, first: Simulation) -> str | None:
    for name in first.truth:
        is_usable = name.isidentifier() or name in simulator.model.parameters
        if not is_usable or name in ("log_likelihood", "log_density"):
            return f"truth cannot have a variable named '{name}'."
    return None


def _unknown_outcome(simulator: Simulator, first: Simulation) -> str | None:
    for name in simulator.model.entry.outcomes or []:
        if name not in first.data:
            return f"outcomes: {unknown('variable', name, first.data)}"
    return None


def _unvarying_data(simulator: Simulator, first: Simulation) -> str | None:
    """An outcome that is forgotten or misnamed leaves that of the fixed data to be fitted."""
    model, fixed = simulator.model, simulator.fixed
    declared = model.data_names or [*model.outcomes, *fixed]
    strays = [name for name in first.data if name not in declared and name not in fixed]
    outcomes = [name for name in model.outcomes if _elements(first.data, name)]
    unvaried = _constant_among(simulator, first, [n for n in outcomes if n in fixed], _DATA)
    if not unvaried and strays and model.data_names:
        is_all_fixed = _is_constant(simulator, first, lambda s: [s.data[n] for n in declared])
        unvaried = (outcomes or declared) if is_all_fixed else []
    if not unvaried:
        return None
    if misnamed := sorted({*strays} - {*_constant_among(simulator, first, strays, _DATA)}):
        cause = (
            f"would be the same in every dataset, and the model has no data named "
            f"{listed(misnamed, 5)}. Return each outcome under the model's name for it."
        )
    elif set(unvaried) <= set(fixed):
        cause = (
            "would be taken from `data` for every dataset. Draw each outcome given the truth, and "
            "return it under the model's name for it."
        )
    else:
        return None
    return (
        f"the fitted data do not vary: {listed(unvaried, 5)} {cause} If a value is meant to be "
        "fixed, list only the others as the model's `outcomes`."
    )


def _unvarying_truth(simulator: Simulator, first: Simulation) -> str | None:
    model, stored = simulator.model, simulator.functions.stored(first.truth)
    # A simplex or a correlation matrix of size 1 has only one value to take.
    drawn = (name for name in model.parameters if name in stored)
    free = (name for name in drawn if model.is_scalar(name) or _elements(stored, name) > 1)
    if fixed := _constant_among(simulator, first, free, _TRUTH):
        return (
            f"true {fixed[0]} is the same in every simulation, but the program has it as a "
            "parameter. Draw it from its prior, or leave it out of truth."
        )
    return None


def _unused_size(simulator: Simulator, first: Simulation, other_size: Size) -> str | None:
    def without_size(simulation: Simulation) -> str:
        size = simulation.seeds.N
        data = {k: v for k, v in simulation.data.items() if not (isinstance(v, int) and v == size)}
        return fingerprint(simulation.truth, data)

    def is_alike(sim: int) -> bool:
        seeds = first.seeds._replace(sim=sim)
        one = simulator.simulate(seeds)
        two = simulator.simulate(seeds._replace(N=other_size), stream=seeds)
        has_same_data = fingerprint(one.data) == fingerprint(two.data)
        return has_same_data or without_size(one) == without_size(two)

    if other_size is not None and all(map(is_alike, range(_TIMES_THE_SAME))):
        return (
            f"N = {first.seeds.N} and N = {other_size} give the same datasets, so their cells "
            "would differ only in name. Have the simulator use N, or give the grid one N for this "
            "model."
        )
    return None


def _randomness_at_loading(simulator: Simulator, first: Simulation) -> str | None:
    """Each job loads the file for itself, and they must all get the same one."""

    def results(functions: Functions) -> str:
        again = replace(simulator, functions=functions).simulate(first.seeds)
        place = functions.place_of(first.seeds)
        with blaming(place), simulator.calling(place):
            at_truth = partial(functions.at_truth, truth=first.truth, data=first.data)
            ranked = list(map(at_truth, functions.ranked_functions))
        return fingerprint(again.truth, again.data, ranked)

    as_first_loaded, modules = results(simulator.functions), dict(sys.modules)
    as_loaded_again = results(Functions(simulator.model.entry))
    sys.modules.update(modules)  # a pool of processes finds the user's functions there
    if as_first_loaded != as_loaded_again:
        return (
            "the file gives other results each time it is loaded, so it draws random numbers as it "
            "loads. Draw them inside simulate() from `rng`, or for a fixed design from "
            "np.random.default_rng(1)."
        )
    return None


def _randomness_in_the_program(simulator: Simulator, first: Simulation) -> str | None:
    with simulator.calling(simulator.functions.place_of(first.seeds)):
        differs = simulator.model.differs_when_loaded_again(first.data)
    if differs:
        return (
            f"{simulator.model.entry.program} gives another model each time, so it draws random "
            "numbers. Put those into the data, or draw them from np.random.default_rng(1)."
        )
    return None


def refuse_slips(simulator: Simulator, first: Simulation, other_size: Size) -> None:
    """Raise for the first slip that is found. `other_size` is another N of the same model."""
    slip = (
        misuse_of_rng(simulator, first)
        or _reserved_name(simulator, first)
        or _unknown_outcome(simulator, first)
        or _unvarying_data(simulator, first)
        or _unvarying_truth(simulator, first)
        or _unused_size(simulator, first, other_size)
        or _randomness_at_loading(simulator, first)
        or _randomness_in_the_program(simulator, first)
    )
    if slip:
        raise UserError(f"{simulator.functions.place_of(first.seeds)}: {slip}")
