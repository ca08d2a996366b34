"""Find the slips in a simulator that only several simulations show, and that no fit could pass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from sbcflow.config.grid import Size
from sbcflow.errors import UserError, listed
from sbcflow.records import digest
from sbcflow.simulate.drawing import Drawer
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.variables import flatten

# Rare events may well give the same data a few times, but not so often.
_TIMES_THE_SAME = 100


def _others(drawer: Drawer, first: Simulation) -> Iterator[Simulation]:
    for sim in range(1, min(_TIMES_THE_SAME, drawer.available)):
        yield drawer.simulate(first.seeds._replace(sim=sim))


def _never_varying(
    drawer: Drawer,
    first: Simulation,
    names: Iterable[str],
    part: Callable[[Simulation], dict[str, Any]],
    *,
    stop_at_any: bool = False,
) -> list[str]:
    """Which of the named values, of the truth or the data, are the same in every simulation."""
    same = {name: digest(part(first).get(name)) for name in names}
    others = _others(drawer, first)
    while same and (other := next(others, None)):
        kept = {
            name: value for name, value in same.items() if digest(part(other).get(name)) == value
        }
        same = {} if stop_at_any and kept != same else kept
    return list(same) if drawer.available > 1 else []


def _have_elements(values: dict[str, Any], names: Iterable[str]) -> list[str]:
    return [name for name in names if name in values and flatten({name: values[name]})[0]]


def _require_varying_data(drawer: Drawer, first: Simulation, outcomes: list[str]) -> None:
    """An outcome under another name than Stan's leaves the fixed data to be fitted every time."""
    inputs = drawer.declarations["inputs"] if drawer.declarations else {}
    strays = [name for name in first.data if name not in inputs and name not in drawer.fixed]
    outcomes = _have_elements(first.data, outcomes)
    from_file = [name for name in outcomes if name in drawer.fixed]
    if not inputs or not (strays or from_file):
        return

    def data(simulation: Simulation) -> dict[str, Any]:
        return simulation.data

    if _never_varying(drawer, first, inputs, data, stop_at_any=True):
        unvaried = outcomes or list(inputs)
    else:
        unvaried = _never_varying(drawer, first, from_file if strays else [], data)
    if not unvaried:
        return
    constant = _never_varying(drawer, first, strays, data)
    if misnamed := [name for name in strays if name not in constant]:
        raise UserError(
            f"the fitted data do not vary: {listed(unvaried, 5)} would be the same in every "
            f"dataset, and the Stan program has no data named {listed(misnamed, 5)}. Return each "
            "outcome under Stan's name."
        )
    if set(from_file) >= set(unvaried):
        raise UserError(
            f"the fitted data do not vary: {listed(unvaried, 5)} would be taken from `data` for "
            "every dataset. Draw each outcome given the truth, and return it under Stan's name."
        )


def _require_varying_truth(drawer: Drawer, first: Simulation) -> None:
    parameters = drawer.declarations["parameters"] if drawer.declarations else {}
    # A simplex or a correlation matrix of size 1 has only one value to take.
    free = [
        name
        for name in _have_elements(drawer.simulator.stored(first.truth), parameters)
        if not parameters[name]["dimensions"] or len(flatten({name: first.truth[name]})[0]) > 1
    ]
    if fixed := _never_varying(drawer, first, free, lambda simulation: simulation.truth):
        raise UserError(
            f"true {fixed[0]} is the same in every simulation, but the Stan program has it as a "
            "parameter. Draw it from its prior, or leave it out of truth."
        )


def _without_size(simulation: Simulation) -> str:
    """A digest of a simulation, apart from any N that is only handed back."""
    size = simulation.seeds.N
    data = {k: v for k, v in simulation.data.items() if not (isinstance(v, int) and v == size)}
    return digest(simulation.truth, data)


def _require_size_to_matter(drawer: Drawer, first: Simulation, other: Size) -> None:
    def is_alike(sim: int) -> bool:
        seeds = first.seeds._replace(sim=sim)
        one, two = drawer.simulate(seeds), drawer.simulate(seeds._replace(N=other), stream=seeds)
        return digest(one.data) == digest(two.data) or _without_size(one) == _without_size(two)

    if all(map(is_alike, range(_TIMES_THE_SAME))):
        raise UserError(
            f"N = {first.seeds.N} and N = {other} give the same datasets, so their cells would "
            "differ only in name. Have the simulator use N, or give the grid one N for this model."
        )


def _require_repeatable_loading(drawer: Drawer, first: Simulation) -> None:
    """Each job loads the file for itself, and they must all get the same one."""
    reloaded = replace(drawer, simulator=Simulator(drawer.model))

    def results(own: Drawer) -> str:
        simulation, simulator = own.simulate(first.seeds), own.simulator
        functions = simulator.ranked_functions
        values = [simulator.at_truth(name, first.truth, first.data) for name in functions]
        return digest(simulation.truth, simulation.data, values)

    if results(drawer) != results(reloaded):
        raise UserError(
            "the file gives other results each time it is loaded, so it draws random numbers as it "
            "loads. Draw them inside simulate() from `rng`, or for a fixed design from "
            "np.random.default_rng(1)."
        )


def find_slips(drawer: Drawer, first: Simulation, outcomes: list[str], smaller: Size) -> None:
    """`outcomes` are the data that the Stan program models, and `smaller` is another of its N."""
    with drawer.simulator.blamed_for(first.seeds):
        _require_varying_data(drawer, first, outcomes)
        _require_varying_truth(drawer, first)
        if smaller is not None:
            _require_size_to_matter(drawer, first, smaller)
        if drawer.model.python_file:
            _require_repeatable_loading(drawer, first)
