"""The jobs that come before a cell's fits: building, simulating, and checking what they rely on."""

from collections.abc import Iterator

from sbcflow.config.between import label_of
from sbcflow.config.grid import Size, parse_size, with_size
from sbcflow.core.errors import blaming
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.fit.watch import Watch
from sbcflow.observed.reference import posterior_for, reference_for
from sbcflow.simulate.between import Mixture
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation, read_simulations, write_simulations
from sbcflow.simulate.simulator import Simulator
from sbcflow.simulate.slips import refuse_slips
from sbcflow.study.batches import parse_batch
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout

# A dataset that the model refuses settles nothing. Each fit job goes on checking until one does.
_DATASETS_TO_CHECK_ON = 10


def build(layout: Layout, _: Watch, fingerprint: str) -> None:
    builds = {path.parent.name: build for path, build in layout.plan.builds.items()}
    require_unchanged(fingerprint in builds)
    builds[fingerprint].make()


def reference(layout: Layout, watch: Watch, model: str, fingerprint: str) -> None:
    require_unchanged(fingerprint == layout.fingerprints.reference(model))
    reference_for(layout, model, watch)


def _of_a_candidate(
    layout: Layout, watch: Watch, name: str, size: Size, sims: range
) -> Iterator[Simulation]:
    plan, candidate = layout.plan, layout.plan.candidates[name]
    models = dict(zip(candidate.between, map(plan.simulated_model, candidate.rivals), strict=True))
    simulators = {k: Simulator(m, Functions(m.entry), watch.calling) for k, m in models.items()}
    if 0 in sims:
        simulator = simulators[candidate.model]
        if simulator.is_derived:  # it would otherwise advise posterior SBC, which cannot help here
            simulator.model.require_evidence(simulator.fixed)
        first = simulator.simulate(plan.seeds(name, size, 0))
        refuse_slips(simulator, first, plan.size_before(name, size))
        simulator.model.require_evidence(first.data)
    mixture = Mixture(simulators, label_of(candidate.between))
    return (mixture.simulate(candidate.model, plan.seeds(name, size, sim)) for sim in sims)


def simulations(
    layout: Layout, watch: Watch, name: str, size: Size, sims: range
) -> Iterator[Simulation]:
    """Make some of a model's simulations. Simulation 0 is also searched for slips."""
    plan, posterior = layout.plan, None
    if name in plan.candidates:
        yield from _of_a_candidate(layout, watch, name, size, sims)
        return
    if origin := plan.origins.get(name):
        posterior = posterior_for(layout, origin, plan.simulations(name, size), watch)
    model = plan.simulated_model(name)
    simulator = Simulator(model, Functions(model.entry), watch.calling, posterior)
    for sim in sims:
        simulation = simulator.simulate(plan.seeds(name, size, sim))
        if sim == 0:
            refuse_slips(simulator, simulation, plan.size_before(name, size))
        yield simulation


def simulate(
    layout: Layout, watch: Watch, model: str, N: str, fingerprint: str, batch: str
) -> None:
    size, sims = parse_size(N), parse_batch(batch)
    require_unchanged(fingerprint == layout.fingerprints.datasets(model, size))
    (path,) = layout.datasets(model, size, sims)
    write_simulations(path, simulations(layout, watch, model, size, sims))


def check_density(layout: Layout, _: Watch, model: str, N: str, fingerprint: str) -> None:
    size = parse_size(N)
    require_unchanged(fingerprint == layout.fingerprints.datasets(model, size))
    ((path, held),) = layout.datasets(model, size, range(1)).items()
    with blaming(with_size(model, size)):
        for simulation in read_simulations(path, held, range(_DATASETS_TO_CHECK_ON)):
            with bound_for_a_while(layout.plan.models[model], simulation.data) as bound:
                if bound.check_density(simulation.seeds.seed("check")):
                    return
