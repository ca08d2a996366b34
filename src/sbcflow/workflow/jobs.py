"""The jobs, by their command: `<Snakemake's process id> <config> <verb> <wildcards>...`.

A job imports only what its verb needs, since it pays for each import.
"""

import functools
import gc
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from sbcflow import reads
from sbcflow.config.grid import Cell, Size, parse_size, with_size
from sbcflow.errors import RESUME, MachineError, UserError, listed
from sbcflow.fit.supervisor import run_watched
from sbcflow.fit.watch import Watch
from sbcflow.records import digest, write_text
from sbcflow.simulate.simulation import Simulation, read_simulations, write_simulations
from sbcflow.store.fits import parse_span
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.plan import Plan

# A dataset that Stan refuses settles nothing. Each fit job goes on checking until one does.
_DATASETS_TO_CHECK_ON = 10


def _require_unchanged(is_same: bool) -> None:
    if not is_same:
        raise UserError(
            "The study's files changed during the run. Run the command again. If your code writes "
            "to a file that the config names, or that `depends` covers, have it write elsewhere."
        )


def compile_(layout: Layout, _: Watch, fingerprint: str) -> None:
    from sbcflow.stan.build import compile_program

    programs = {path.parent.name: (path, model) for path, model in layout.programs().items()}
    _require_unchanged(fingerprint in programs)
    path, model = programs[fingerprint]
    compile_program(model, path)


def simulations(
    layout: Layout, model: str, size: Size, sims: range, watch: Watch
) -> Iterator[Simulation]:
    from sbcflow.simulate.simulator import Simulator
    from sbcflow.simulate.slips import find_slips
    from sbcflow.stan.statements import outcomes
    from sbcflow.workflow.drawers import drawer

    plan, conditional = layout.plan, None
    if origin := plan.origins.get(model):
        from sbcflow.workflow.real_data import RealData

        conditional = RealData(layout, origin, watch).conditional(plan.simulations(model, size))
    own = drawer(layout, model, Simulator(plan.study.models[model]), watch, conditional)
    for simulation in own.simulate_all([plan.seeds(model, size, sim) for sim in sims]):
        if simulation.seeds.sim == 0:
            modelled = outcomes(own.model, own.declarations["inputs"]) if own.declarations else []
            find_slips(own, simulation, modelled, plan.size_before(model, size))
        yield simulation


def simulate(layout: Layout, watch: Watch, *wildcards: str) -> None:
    model, size, sims = wildcards[0], parse_size(wildcards[1]), parse_span(wildcards[3])
    _require_unchanged(wildcards[2] == layout.plan.datasets_digest(model, size))
    (path,) = layout.datasets(model, size, sims)
    write_simulations(path, simulations(layout, model, size, sims, watch))


def check_density(layout: Layout, _: Watch, model: str, size_name: str, fingerprint: str) -> None:
    from sbcflow.stan import agreement
    from sbcflow.stan.dataset import Dataset
    from sbcflow.stan.program import Program

    plan, size = layout.plan, parse_size(size_name)
    _require_unchanged(fingerprint == plan.datasets_digest(model, size))
    ((path, held),) = layout.datasets(model, size, range(1)).items()
    program = Program(layout.program(model))
    for simulation in read_simulations(path, held, range(_DATASETS_TO_CHECK_ON)):
        with tempfile.TemporaryDirectory() as folder:
            dataset = Dataset(program, simulation.data, Path(folder))
            seed = simulation.seeds.seed("check")
            try:
                if agreement.check_density(plan.study.models[model], dataset, seed):
                    return
            except UserError as error:
                raise UserError(f"{with_size(model, size)}: {error}") from None


def reference(layout: Layout, watch: Watch, model: str, fingerprint: str) -> None:
    from sbcflow.workflow.real_data import RealData

    _require_unchanged(fingerprint == layout.plan.observed.reference_digest(model))
    RealData(layout, model, watch).reference()


def observe(layout: Layout, watch: Watch, model: str, algorithm: str, stamp: str) -> None:
    from sbcflow.workflow import observed_job
    from sbcflow.workflow.real_data import RealData

    _require_unchanged(Path(stamp).name == layout.plan.observed.fit_digests[model, algorithm])
    observed_job.observe(RealData(layout, model, watch), algorithm)


def compare(layout: Layout, _: Watch) -> None:
    from sbcflow.report.observed import write_observed

    folders = [layout.observed_fit(*pair) for pair in layout.plan.observed.pairs]
    write_observed(layout.folder, layout.plan.study, folders)


def fit(layout: Layout, watch: Watch, *wildcards: str) -> None:
    from sbcflow.workflow.fit_job import fit_batch

    cell, (fingerprint, span) = _cell(wildcards), wildcards[3:]
    _require_unchanged(fingerprint == layout.plan.ranks_digest(cell))
    fit_batch(layout, cell, parse_span(span), watch)


def aggregate(layout: Layout, _: Watch, stamp: str) -> None:
    from sbcflow.workflow import batch, results

    _require_unchanged(Path(stamp).name == layout.plan.tables_digest)
    if edited := layout.plan.inputs.edited_files():
        raise UserError(f"{listed(edited, 3)} changed during the run. Run the command again.")
    results.write_tables(layout, layout.folder, functools.partial(batch.finished_rows, layout))


def plot(layout: Layout, _: Watch, model: str, size: str) -> None:
    from sbcflow.workflow import batch, results

    group = (model, parse_size(size))
    _require_unchanged(layout.stamp(layout.plan.figures_digest(group)).exists())
    results.plot_group(
        layout.plan, group, layout.folder, functools.partial(batch.finished_rows, layout)
    )


def report(layout: Layout, _: Watch) -> None:
    from sbcflow.workflow import results

    results.write_overview_and_report(layout.plan, layout.folder)


def partial(layout: Layout, _: Watch) -> None:
    from sbcflow.workflow import batch, results

    # Read once, since a run may be adding fits: tables and figures must show the same ones.
    rows = functools.cache(functools.partial(batch.rows_so_far, layout))
    results.write_tables(layout, layout.partial, rows)
    for group in layout.plan.groups:
        results.plot_group(layout.plan, group, layout.partial, rows)
    results.write_overview_and_report(layout.plan, layout.partial)


VERBS: dict[str, Callable[..., None]] = {
    job.__name__.rstrip("_"): job
    for job in (
        *(compile_, simulate, fit, aggregate, plot, report, partial),
        *(check_density, reference, observe, compare),
    )
}


# The jobs that run the user's code, and how many of their wildcards name the scope of its inputs.
_SCOPES = {"simulate": 1, "reference": 1, "fit": 2, "observe": 2}


def _cell(wildcards: tuple[str, ...]) -> Cell:
    return Cell(wildcards[0], wildcards[1], parse_size(wildcards[2]))


def do_job(layout: Layout, log: str, verb: str, wildcards: tuple[str, ...], watch: Watch) -> None:
    """Do a job in this process. What the user's code reads goes to the log of that name."""
    if verb not in _SCOPES:
        return VERBS[verb](layout, watch, *wildcards)
    recorder = reads.Recorder(layout.plan.inputs, wildcards[: _SCOPES[verb]], log, watch.scratch)
    with reads.recording(recorder):
        VERBS[verb](layout, watch, *wildcards)


def run_job(layout: Layout, parent: int, verb: str, *wildcards: str) -> None:
    work = functools.partial(do_job, layout, uuid.uuid4().hex, verb, wildcards)
    run_watched(work, layout.timeout(verb), parent)


def tune() -> None:
    gc.set_threshold(100_000)  # collecting often takes a tenth of the time of imports and figures
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own hoards a third more


def main(parent: str, config: str, verb: str, *wildcards: str) -> int:
    """The exit status."""
    try:
        # Partial results begin no run, so they must look for themselves at what has changed.
        plan = Plan(json.loads(Path(config).read_text()), is_frozen=verb != "partial")
        run_job(Layout(plan), int(parent), verb, *wildcards)
    except Exception as error:
        message = str(error)
        if isinstance(error, MachineError | OSError):
            message += f"\n{RESUME}"
        print(message, file=sys.stderr)
        write_text(Layout.errors(Path(config)) / f"{digest(message)}.txt", message)
        return 3
    return 0


if __name__ == "__main__":
    tune()
    sys.exit(main(*sys.argv[1:]))
