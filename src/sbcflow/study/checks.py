"""Refuse whatever can be seen to be wrong with a study without running the user's code."""

import itertools
from pathlib import Path

import numpy as np

from sbcflow.algorithms import METHODS
from sbcflow.config.between import Choice
from sbcflow.core import usersource
from sbcflow.core.errors import UserError, listed, unknown
from sbcflow.core.records import fingerprint
from sbcflow.core.values.files import dataset_files
from sbcflow.models.opening import A_PROGRAM
from sbcflow.simulate.observed import read_observed
from sbcflow.study.batches import MAX_JOBS
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Plan


def _check_observed(plan: Plan, name: str) -> None:
    entry, where = plan.study.models[name], f"models.{name}"
    observed = read_observed(model := plan.models[name])
    for data in [observed, read_observed(model, "held_out")] if entry.held_out else [observed]:
        if entry.predictor and entry.predictor not in data:
            raise UserError(f"{where}.predictor: {unknown('variable', entry.predictor, data)}")
        if lacking := observed.keys() - data.keys():
            missing = min(lacking)
            raise UserError(
                f"{where}.held_out: it lacks '{missing}', which the observed data have."
            )
    if other := entry.reference_model:
        source = plan.study.models[other]
        if not source.observed or source.reference_model or not source.reference:
            raise UserError(f"{where}.reference_model: {other} has no reference of its own.")
        if fingerprint(read_observed(plan.models[other])) != fingerprint(observed):
            raise UserError(f"{where}.reference_model: {other} has other observed data.")
    for algorithm in plan.reference_algorithms(name):
        if algorithm.needs_program and not plan.models[name].has_program:
            raise UserError(f"{where}.reference: {algorithm.name} needs {A_PROGRAM}.")


def _check_posterior_sbc(plan: Plan, name: str) -> None:
    if not plan.reference_model(name):
        raise UserError(f"models.{name}: posterior SBC draws its truths from a `reference`.")
    if plan.models[name].derivation:
        return
    if not (path := plan.study.models[name].python_file):
        raise UserError(f"models.{name}: posterior SBC needs `functions`.")
    usersource.require(path, "replicate(rng, truth, data)")
    usersource.require(path, "join(observed, new)")


def _check_simulator(plan: Plan, name: str) -> None:
    entry, shown = plan.study.models[name], plan.original(name)
    if entry.simulator_kind == "python":
        usersource.require(Path(str(entry.simulator)), "simulate(rng, N)")
    elif entry.simulator_kind == "derived":
        sized = "replicate" if name in plan.origins else "simulate"
        if any(size is not None for size in plan.sizes(name)) and not plan.has_own(name, sized):
            raise UserError(
                f"grid: the derived simulator of {shown} has the sizes of its data: leave out N."
            )
        if any(Path(f).resolve().is_relative_to(plan.folder.resolve()) for f in entry.taken_over):
            raise UserError(
                f"models.{shown}.taken_over: a run writes over the files in {plan.folder}. Copy "
                "yours to another folder, and name the copy."
            )
        if entry.options and not plan.has_own(name, "simulate"):
            raise UserError(f"models.{shown}: a derived simulator takes no `options`.")
    elif entry.simulator_kind == "folder" and name not in plan.origins:
        if any(size is not None for size in plan.sizes(name)):
            raise UserError(f"grid: {shown}'s datasets were made elsewhere, so leave out N.")
        wanted = plan.simulations(name, None) if plan.sizes(name) else 1
        if (held := len(dataset_files(Path(str(entry.simulator))))) < wanted:
            is_auto = any(plan.terms(cell).is_auto for cell in plan.groups.get((name, None), []))
            hint = " Lower `max_simulations`." if is_auto else ""
            raise UserError(
                f"models.{shown}: {entry.simulator} holds {held} datasets, as truth/NAME.json "
                f"and data/NAME.json, but the grid asks for {wanted}.{hint}"
            )


def _check_choice(plan: Plan, choice: Choice) -> None:
    where, algorithm = f"grid, between {listed(choice.between)}", plan.algorithms[choice.algorithm]
    if not algorithm.method.gives_evidence:
        methods = listed(name for name, method in METHODS.items() if method.gives_evidence)
        raise UserError(
            f"{where}: {algorithm.name} gives no evidence. These methods do: {methods}."
        )
    models = {name: plan.simulated_model(name) for name in choice.between}
    outcomes = {name: sorted(model.outcomes) for name, model in models.items() if model.outcomes}
    for (first, its), (second, others) in itertools.pairwise(outcomes.items()):
        if its != others:
            raise UserError(
                f"{where}: {first} models {listed(its)}, but {second} models {listed(others)}. A "
                "Bayes factor needs the same data in both. If they are, list them as `outcomes`."
            )
    observed = {
        name: read_observed(plan.models[name]) for name, m in models.items() if m.entry.observed
    }
    for (first, one), (second, other) in itertools.pairwise(observed.items()):
        in_file = plan.models[first].read(models[first].entry.observed)
        for name in next(iter(outcomes.values()), in_file.keys() & other.keys()):
            if not np.array_equal(one.get(name, []), other.get(name, [])):
                raise UserError(f"{where}: {first} and {second} have different observed {name}.")


def check_study(layout: Layout) -> None:
    plan, size = layout.plan, layout.plan.study.batch_size
    for name in plan.observed_models:
        _check_observed(plan, name)
    for name in plan.origins.values():
        _check_posterior_sbc(plan, name)
    for name in dict.fromkeys([*(cell.model for cell in plan.batched), *plan.observed_models]):
        _check_simulator(plan, name)
    for choice in plan.choices:
        _check_choice(plan, choice)
    for cell in plan.fitted:
        algorithm, model = plan.algorithms[cell.algorithm], plan.models[cell.model]
        if algorithm.needs_program and not model.has_program:
            name = plan.original(cell.model)
            raise UserError(f"models.{name}: {cell.algorithm} needs {A_PROGRAM}.")
        layout.fingerprints.ranks(cell)  # it reads each method's code, and names what that lacks
    if size != "auto" and sum(plan.fitted.values()) > size * MAX_JOBS:
        raise UserError(f"batch_size: {size} gives over {MAX_JOBS:,} jobs, which is the limit.")
