"""The posterior in closed form, from the simulator's `exact_posterior`."""

import copy
from pathlib import Path

from sbcflow.algorithms.method import Method, Problem
from sbcflow.algorithms.returned import draws_from
from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core import usersource
from sbcflow.core.errors import UserError
from sbcflow.models.draws import Draws
from sbcflow.simulate.functions import FUNCTIONS


def fit(problem: Problem, settings: Settings, seed: int) -> Draws:
    data = copy.deepcopy(problem.model.data)
    return draws_from(
        lambda rng: problem.functions.call("exact_posterior", rng, data, problem.draws),
        seed,
        "exact_posterior()",
    )


def source(entry: ModelEntry, settings: Settings) -> tuple[Path, set[str]]:
    """Give the file that has `exact_posterior`, and the functions there that a fit never calls."""
    if not (path := entry.python_file):
        raise UserError(
            f"{entry.simulator or entry.program}: exact needs exact_posterior in `functions`."
        )
    usersource.require(path, "exact_posterior(rng, data, draws)")
    return path, set(FUNCTIONS) - {"exact_posterior"}


METHOD = Method(
    Settings,
    fit,
    version=1,
    needs_program=False,
    cost=0.1,
    is_exact=True,
    source=source,
    reports_evidence=True,
)
