"""Fit a model's observed data, by one of its algorithms or for its reference."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from sbcflow.algorithms import Algorithm
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Watch
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.observed import OBSERVED_SIM, ObservedDataset
from sbcflow.simulate.simulator import Simulator
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Fitting, Plan

_EXACT_DRAWS = 20_000


def observed_dataset(plan: Plan, name: str, watch: Watch) -> ObservedDataset:
    """Read and check the observed data of the model with this name."""
    model = plan.simulated_model(name)
    simulator = Simulator(model, Functions(model.entry), watch.calling)
    seeds = plan.seeds(name, None, OBSERVED_SIM)
    return ObservedDataset(name, plan.models[name], simulator, seeds, plan.sizes(name))


def fit_observed(
    layout: Layout,
    dataset: ObservedDataset,
    algorithm: Algorithm,
    purpose: Literal["observed", "reference"],
    watch: Watch,
    folder: Path | None = None,
    seed: int = 1,
) -> Fit:
    """The fit with all its draws, from the store if it is there. Its script goes to `folder`."""
    draws, simulation = layout.plan.study.rank_draws, dataset.simulation
    if purpose == "reference":
        draws = _EXACT_DRAWS if algorithm.method.is_exact else draws
        # A reference that shared a fit's random numbers would seem closer to it than it is.
        simulation = replace(simulation, seeds=simulation.seeds._replace(sim=OBSERVED_SIM - 1))
    with dataset.blamed():
        if seed > 1:
            seeds = simulation.seeds._replace(datasets=f"{simulation.seeds.datasets}, seed {seed}")
            inits = dataset.functions.inits(seeds, dataset.data)
            simulation = replace(simulation, seeds=seeds, inits=inits)
        # A single fit gains nothing from a fast engine, since it would be timed on both.
        model = dataset.model
        if model.requires_fast_engine:
            model = model.on_fast_engine(algorithm.settings)
        fitting = Fitting(dataset.name, model, algorithm, purpose, dataset.variables, draws)
        fitting = fitting._replace(is_of_a_choice=dataset.name in layout.plan.candidates)
        return Fitter(layout, fitting, dataset.functions, watch).find_or_make(simulation, folder)[0]


def fit_with_each_seed(
    layout: Layout, dataset: ObservedDataset, algorithm: Algorithm, watch: Watch, folder: Path
) -> list[Fit]:
    """Fit an approximation once for each of the model's `seeds`. The first's script is kept.

    Chains come from several starts already, and exact draws depend on none, so one fit is enough
    for those. A fit that runs out of time is the last.
    """
    fits = [fit_observed(layout, dataset, algorithm, "observed", watch, folder)]
    for seed in range(2, dataset.model.entry.seeds + 1):
        if algorithm.method.is_exact or fits[-1].draws.has_chains or fits[-1].status == "timeout":
            break
        fit = fit_observed(layout, dataset, algorithm, "observed", watch, seed=seed)
        fits.append(replace(fit, draws=fit.draws.only(dataset.variables)))  # to spare memory
    return fits
