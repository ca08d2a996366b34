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
) -> Fit:
    """The fit with all its draws, from the store if it is there. Its script goes to `folder`."""
    draws, simulation = layout.plan.study.rank_draws, dataset.simulation
    if purpose == "reference":
        draws = _EXACT_DRAWS if algorithm.method.is_exact else draws
        # A reference that shared a fit's random numbers would seem closer to it than it is.
        simulation = replace(simulation, seeds=simulation.seeds._replace(sim=OBSERVED_SIM - 1))
    with dataset.blamed():
        # A single fit gains nothing from a fast engine, since it would be timed on both.
        model = dataset.model
        if model.requires_fast_engine:
            model = model.on_fast_engine(algorithm.settings)
        fitting = Fitting(dataset.name, model, algorithm, purpose, dataset.variables, draws)
        return Fitter(layout, fitting, dataset.functions, watch).find_or_make(simulation, folder)[0]
