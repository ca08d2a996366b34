"""Bridge sampling (Meng and Wong 1996) on the draws of the library's own NUTS.

The first half of each chain gives a normal proposal, and the second half goes into the estimate.
Draws that served for both would bias it.
"""

from dataclasses import replace

import numpy as np

from sbcflow.algorithms.method import Method, Problem
from sbcflow.algorithms.shared.integrals import as_diagnostics, log_ratios, normal_like, points_of
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import FitFailed
from sbcflow.models.draws import Draws
from sbcflow.stats.evidence import by_bridge


def fit(problem: Problem, settings: NutsSettings, seed: int) -> Draws:
    draws = problem.model.run("nuts", settings, problem.draws, seed)
    density, rng = problem.model.density(seed), np.random.default_rng(seed)
    points = points_of(density, draws).reshape(*draws.values.shape[:2], -1)
    if np.isnan(points).any():
        raise FitFailed("A draw has rounded to a bound, where bridge sampling has no density.")
    early, late = (half.reshape(-1, density.size) for half in np.array_split(points, 2, axis=1))
    with np.errstate(all="ignore"):
        normal = normal_like(early)
        standard = np.linalg.solve(normal.factor, (late - normal.mean).T).T
        at_posterior = log_ratios(density, normal, standard).reshape(len(points), -1)
        at_proposal = log_ratios(density, normal, rng.normal(size=late.shape))
        integral = by_bridge(at_posterior, at_proposal)
    if np.isnan(integral.log_value):
        raise FitFailed("Bridge sampling did not settle: the posterior is too far from a normal.")
    diagnostics = draws.diagnostics | as_diagnostics(integral)
    if gradients := diagnostics.get("gradients"):
        diagnostics["densities"] = gradients + density.densities
    return replace(draws, diagnostics=diagnostics)


METHOD = Method(
    NutsSettings,
    fit,
    version=1,
    library_method="nuts",
    needs_density=lambda _: True,
    cost=20,
    reports_evidence=True,
)
