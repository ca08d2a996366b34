"""One simulation of the model check: a short reversible chain through the truth.

If program and simulator agree, the truth is an exact draw from the posterior. At a random place in
a reversible chain, its rank is then uniform whether or not the chain mixes (Gandy and Scott 2020).
This is the only fit that sees the truth, so it is no `Method`, and no config can ask for it.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from sbcflow.core.errors import FitFailed, NoDensityAtTruth, TruthOnBound, listed
from sbcflow.core.variables import Floats, columns_by_variable, columns_of, flatten, match
from sbcflow.fit.quantities import Quantities
from sbcflow.fit.record import Fit
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel, Values
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.drift import squared_jump

# Why a chain could not start, as the column `obstacle` of a rank file gives it.
INCOMPLETE, NO_DENSITY, ON_A_BOUND = "incomplete truth", "no density", "on a bound"
_OBSTACLES = {NoDensityAtTruth: NO_DENSITY, TruthOnBound: ON_A_BOUND}
_ROUNDING = 1e-5  # a truth may have been through a text file


def _mean_squared_jump(chain: Floats) -> float:
    """Average over the columns that vary. A chain that never moved has 0."""
    jumps = squared_jump(chain)
    varies = (chain != chain[0]).any(axis=0) & np.isfinite(jumps)
    return float(jumps[varies].mean()) if varies.any() else 0.0


@dataclass
class Chain:
    bound: BoundModel
    functions: Functions
    simulation: Simulation
    steps: int

    def _incompleteness(self, seed: int) -> str:
        """Say what the truth lacks, or has beyond the program, if anything."""
        model, truth = self.bound.model, self.simulation.truth
        known = {*model.parameters, *model.derived}
        if beyond := [name for name in self.functions.stored(truth) if name not in known]:
            return f"the program lacks {listed(beyond, 5)}, which truth has"
        if lacking := [name for name in model.parameters if name not in truth]:
            with_elements = columns_by_variable(self.bound.starting_points(1, seed)[0])
            lacking = [name for name in lacking if name in with_elements]
        return f"truth lacks {listed(lacking, 5)}" if lacking else ""

    def _with_ties_restored(self, chain: Draws, place: int) -> Draws:
        """A chain that stays put must tie with the truth, though the transforms have rounded it."""
        names, rows, origin = chain.names, chain.rows.copy(), chain.rows[place]
        fitted, model = columns_by_variable(names), self.bound.model
        truth: Values = {k: v for k, v in self.simulation.truth.items() if k in fitted}
        true_names, values = flatten(truth)
        columns = match(tuple(truth), true_names, names)
        # A variable that the program defines otherwise than the simulator must show as different.
        is_same = np.isclose(origin[columns], values, rtol=_ROUNDING, atol=0)
        is_same[columns_of(true_names, model.parameters)] = True
        stays = is_same & (rows[:, columns] == origin[columns])
        rows[:, columns] = np.where(stays, values, rows[:, columns])
        return replace(chain, values=rows)

    def _fit(self, start: float) -> Fit:
        simulation, model = self.simulation, self.bound.model
        seed = simulation.seeds.seed("model check")
        if lack := self._incompleteness(seed):
            return Fit("failed", lack, time.monotonic() - start, {"obstacle": INCOMPLETE})
        parameters = {k: v for k, v in simulation.truth.items() if k in model.parameters}
        place = int(simulation.seeds.rng("place").integers(self.steps + 1))
        steps = (place, self.steps - place)
        chain = self.bound.chain_through(parameters, steps, simulation.inits, seed)
        seconds = time.monotonic() - start

        jump = _mean_squared_jump(chain.only(model.parameters).rows)
        chain = self._with_ties_restored(chain, place)
        evaluated = self.functions.needing_more_than_stored(simulation)
        quantities = Quantities(self.bound, self.functions, simulation, chain, True, seed, True)
        ranked, values = quantities.table(np.delete(np.arange(self.steps + 1), place), evaluated)
        return Fit("ok", "", seconds, {"squared_jump": jump}, ranked, values, evaluated)

    def result(self) -> Fit:
        """Run the chain. If it cannot be run, the record says why."""
        start = time.monotonic()
        try:
            fit = self._fit(start)
        except FitFailed as failure:
            obstacle = {"obstacle": _OBSTACLES.get(type(failure))}
            fit = Fit("failed", str(failure), time.monotonic() - start, obstacle)
        fit.diagnostics["elapsed"] = time.monotonic() - start
        return fit
