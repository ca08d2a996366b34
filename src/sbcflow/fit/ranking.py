"""Turn a stored fit into its row of results. This needs no new fit, whatever `quantities` gains."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats, columns_of, flatten
from sbcflow.fit.chain import INCOMPLETE
from sbcflow.fit.rank_files import STANDARD_DRAW
from sbcflow.fit.record import Fit
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.ranks import rank
from sbcflow.study.plan import Fitting

# Recalibration needs the draws themselves, which take five times the room of all the rest. So only
# a cell's first simulations keep them, until they hold this many quantities in all.
_QUANTITIES_WITH_DRAWS, _DRAWS_KEPT = 200_000, 99


def ranked_columns(
    names: list[str], values: Floats, rng_for: Callable[[str], np.random.Generator], sim: int
) -> dict[str, Any]:
    """The ranks and the draws' moments, from a row for the truth and then one for each draw."""
    truth, draws = values[0], values[1:]
    ranks = rank(truth, draws, lambda column: rng_for(names[column]))
    with np.errstate(all="ignore"):
        mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=1)
        columns = {"quantity": names, "truth": truth, "mean": mean, "sd": sd, **ranks._asdict()}
        if sim * len(names) < _QUANTITIES_WITH_DRAWS:
            kept = draws[:: max(len(draws) // _DRAWS_KEPT, 1)][:_DRAWS_KEPT]
            columns["standard_draws"] = ((kept - mean) / sd).T.astype(STANDARD_DRAW).tobytes()
    return columns


def _rounded_outcome(data: dict[str, Any], outcomes: Collection[str]) -> str:
    """A sentence on an outcome that has rounded to the edge of its support, if any has.

    Stan says of such data only that it cannot start.
    """
    for name in outcomes:
        if not isinstance(value := data.get(name), float | np.ndarray):
            continue
        elements, values = flatten({name: value})
        on_edge = np.isinf(values)
        if np.asarray(value).dtype.kind == "f" and (values >= 0).all():
            on_edge |= (values == 0) | ((values == 1) & (values <= 1).all())
        if on_edge.any():
            place = on_edge.argmax()
            return (
                f"The data have {elements[place]} = {values[place]:g} exactly, where the model may "
                "have no density. Check the prior: it may be so wide that outcomes round to that. "
            )
    return ""


def rank_fit(
    fit: Fit, simulation: Simulation, fitting: Fitting, functions: Functions
) -> dict[str, Any]:
    """The fit's row in a rank file: single values, and lists with an item for each quantity."""
    parameters = fitting.model.parameters
    outcomes = fitting.model.outcomes if fitting.algorithm.needs_program else []
    row: dict[str, Any] = fit.diagnostics | {"status": fit.status, "seconds": fit.seconds}
    row |= {"sim": simulation.seeds.sim, "redraws": simulation.redraws}
    row["drawn_from"] = simulation.drawn_from or None
    row.setdefault("densities", row.get("gradients"))  # NUTS takes none without its gradient
    stored = functions.stored(simulation.truth)
    if fit.status != "ok":
        # The truth is kept, to show where in the prior the fits fail.
        elements, truth = flatten(stored)
        elements = fitting.model.labels(elements, simulation.data)
        hint = _rounded_outcome(simulation.data, outcomes) if fit.status == "failed" else ""
        message = f"{fit.message.rstrip('.')}. {hint}In {simulation}."
        if fit.diagnostics.get("obstacle") == INCOMPLETE:  # that is the same in every simulation
            message = fit.message
        return row | {"message": message, "converged": False, "quantity": elements, "truth": truth}
    if ess := row.get("min_ess_bulk"):
        row["ess_per_second"] = ess / fit.seconds
        row["ess_per_gradient"] = ess / row["gradients"] if row.get("gradients") else None

    if fitting.is_of_a_choice:
        return row | {"message": fit.message, "quantity": []}

    if "log_likelihood" in fit.names:
        row["log_likelihood_from_stan"] = "log_likelihood" not in fit.evaluated

    names, blocks = list(fit.names), [fit.values]
    position = {name: column for column, name in enumerate(names)}
    rows = fit.values[:, [position[name] for name in flatten(stored)[0]]]
    for function in functions.ranked_functions:
        if function not in fit.evaluated:
            more_names, values = functions.evaluate(function, stored, rows, simulation.data)
            names += more_names
            blocks.append(values)
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise UserError(f"quantities() returns '{repeated}', which is ranked already. Rename it.")

    # Anything else can follow the truth through the data alone, even if the fit ignores them.
    is_parameter = np.zeros(len(names), dtype=bool)
    variables = functions.variables or list(stored)
    is_parameter[columns_of(tuple(names), {*variables} & {*parameters} or variables)] = True
    ties = partial(simulation.seeds.rng, "ties")
    labels = list(fitting.model.labels(tuple(names), simulation.data))
    columns = ranked_columns(labels, np.hstack(blocks), ties, simulation.seeds.sim)
    return row | columns | {"message": fit.message, "is_parameter": is_parameter}
