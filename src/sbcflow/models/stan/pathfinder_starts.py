"""Start each of NUTS's chains at a draw from Pathfinder, whichever engine runs the two.

Each chain has a path of its own, from a random point. Draws that were resampled from several paths
often all come from one, and R-hat could then not show that the posterior has other modes.
"""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sbcflow.config.stan_settings import NutsSettings, PathfinderSettings
from sbcflow.core.errors import FitFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.models.draws import Draws
from sbcflow.models.model import Columns, Values

_ELBO_DRAWS = 25  # Stan's default
# The draw is the first of those that chose the path's best ELBO, so its density is finite.
ONE_PATH = PathfinderSettings(num_paths=1, num_elbo_draws=_ELBO_DRAWS, draws=1)
# An iteration's line has its number, five measures of the step, `# evals` and the ELBO.
_ITERATION = re.compile(r"^ +\d+(?: +\S+){5} +(\d+) *(-?(?:nan|inf|\d\.\d+e[-+]\d+))", re.MULTILINE)

type RunPath = Callable[[int], tuple[Columns, str]]
"""Run the path with this id, and give its draw and what Stan printed."""


class ChainStart(NamedTuple):
    parameters: Values
    gradients: int
    elbo_draws: int
    seconds: float


def evaluations_of_a_path(console: str) -> tuple[int, int]:
    """Count a path's gradients, and its draws for ELBOs, from a console with every iteration.

    Stan's `# evals` is neither. It starts at 1, and each iteration adds all the gradients
    so far and the draws for its ELBO. A failed line search estimates no ELBO, and prints NaN.
    """
    iterations = _ITERATION.findall(console)
    totals = [1, *(int(total) for total, _ in iterations)]
    elbo_draws = [0 if "nan" in elbo else _ELBO_DRAWS for _, elbo in iterations]
    return totals[-1] - totals[-2] - elbo_draws[-1], sum(elbo_draws)


def _start(run_path: RunPath, parameters: list[str], chain: int, chains: int) -> ChainStart:
    """Run paths for one chain until one works. Their ids, and so their streams, follow NUTS's."""
    began = time.perf_counter()
    for attempt in range(1, ONE_PATH.tries + 1):
        try:
            (names, rows), console = run_path(attempt * chains + chain)
        except FitFailed as failure:
            if not failure.worth_retrying:
                raise
            reason = str(failure)
        else:
            values = one_draw(shaped(names, rows, parameters), 0)
            return ChainStart(values, *evaluations_of_a_path(console), time.perf_counter() - began)
    raise FitFailed(f"Pathfinder found no start for chain {chain} in {attempt} paths: {reason}")


def nuts_from_pathfinder(
    run_path: RunPath,
    sample: Callable[[NutsSettings], Draws],
    settings: NutsSettings,
    parameters: list[str],
) -> Draws:
    """Find the starts, have `sample` run the chains from them, and add up the cost of both."""
    chains = range(1, settings.chains + 1)
    starts = [_start(run_path, parameters, chain, len(chains)) for chain in chains]
    draws = sample(settings.model_copy(update={"inits": [each.parameters for each in starts]}))
    cost = dict(draws.diagnostics)
    cost["gradients"] += sum(each.gradients for each in starts)
    cost["densities"] = cost["gradients"] + sum(each.elbo_draws for each in starts)
    cost["longest_chain_seconds"] += max(each.seconds for each in starts)
    return replace(draws, diagnostics=cost)
