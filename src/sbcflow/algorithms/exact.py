"""The posterior in closed form, from the simulator's `exact_posterior`."""

import copy
from pathlib import Path

import numpy as np

from sbcflow import usercode
from sbcflow.algorithms.method import Method, Posterior, Problem, Settings
from sbcflow.algorithms.returned import posterior_from
from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.simulate.simulator import FUNCTIONS


def fit(problem: Problem, settings: Settings, seed: int) -> Posterior:
    rng, data = np.random.default_rng(seed), copy.deepcopy(problem.data)
    draws = problem.simulator.call("exact_posterior", rng, data, problem.draws)
    return posterior_from(draws, "exact_posterior()")


def source(model: Model, settings: Settings) -> tuple[Path, str]:
    if not (path := model.python_file):
        raise UserError(f"{model.simulator}: exact needs `functions`, a file with exact_posterior.")
    usercode.require(path, "exact_posterior(rng, data, draws)")
    return path, usercode.source_digest(path, set(FUNCTIONS) - {"exact_posterior"})


METHOD = Method(Settings, fit, version=1, needs_stan=False, cost=0.1, source=source)
