"""The posterior in closed form, from the simulator's `exact_posterior`."""

import copy

from sbcflow import usersource
from sbcflow.algorithms.method import Method, Posterior, Problem, Settings
from sbcflow.algorithms.returned import posterior_of
from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.simulate.simulator import FUNCTIONS


def fit(problem: Problem, settings: Settings, seed: int) -> Posterior:
    data = copy.deepcopy(problem.data)
    return posterior_of(
        lambda rng: problem.simulator.call("exact_posterior", rng, data, problem.draws),
        seed,
        "exact_posterior()",
    )


def source(model: Model, settings: Settings) -> str:
    if not (path := model.python_file):
        raise UserError(f"{model.simulator}: exact needs `functions`, a file with exact_posterior.")
    usersource.require(path, "exact_posterior(rng, data, draws)")
    return usersource.source_digest(path, set(FUNCTIONS) - {"exact_posterior"})


METHOD = Method(Settings, fit, version=1, needs_stan=False, cost=0.1, source=source)
