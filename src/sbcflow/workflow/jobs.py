"""The command that every rule runs: `<Snakemake's process id> <config> <verb> <wildcards>...`.

A job imports only what its verb needs, since it pays for each import.
"""

import csv
import functools
import gc
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from sbcflow.config.grid import Cell, parse_size
from sbcflow.errors import RESUME, MachineError, UserError
from sbcflow.fit.supervisor import Watch, run_watched
from sbcflow.records import digest, write_text
from sbcflow.store.fits import FitStore, parse_span
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.plan import Plan


def _require_unchanged(is_same: bool) -> None:
    if not is_same:
        raise UserError("The study's files changed during the run. Run the command again.")


def compile_(layout: Layout, _: Watch, fingerprint: str) -> None:
    from sbcflow.stan.build import compile_program

    programs = {path.parent.name: (path, model) for path, model in layout.programs().items()}
    _require_unchanged(fingerprint in programs)
    path, model = programs[fingerprint]
    compile_program(model, path)


def simulate(layout: Layout, _: Watch, model: str, size: str, fingerprint: str, span: str) -> None:
    from sbcflow.simulate.drawing import Drawer
    from sbcflow.simulate.simulation import write_simulations
    from sbcflow.simulate.simulator import Simulator
    from sbcflow.stan.build import declarations

    plan, sims = layout.plan, parse_span(span)
    _require_unchanged(fingerprint == plan.datasets_digest(model, parse_size(size)))
    streams = [plan.seeds(model, parse_size(size), sim) for sim in sims]
    (path,) = layout.datasets(model, parse_size(size), sims)
    own, generator = plan.study.models[model], None
    declared = declarations(own) if plan.gives_stan_data(model) else None
    simulator = Simulator(own, plan.store)
    if declared and (executable := layout.stan_simulator(model)):
        from sbcflow.stan.generator import Generator

        with simulator.blamed_for(streams[0]):
            generator = Generator(executable, declared)
    write_simulations(path, Drawer(own, simulator, declared, generator).simulate_all(streams))


def fit(layout: Layout, watch: Watch, *wildcards: str) -> None:
    from sbcflow.workflow.fit_job import fit_batch

    cell, (fingerprint, span) = _cell(wildcards), wildcards[3:]
    _require_unchanged(fingerprint == layout.plan.ranks_digest(cell))
    fit_batch(layout, cell, parse_span(span), watch)


def aggregate(layout: Layout, _: Watch, stamp: str) -> None:
    from sbcflow.workflow import batch, results

    _require_unchanged(Path(stamp).name == layout.plan.tables_digest)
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


def require_fits(layout: Layout, _: Watch) -> None:
    with (layout.folder / "summary.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["fits_ok"] == "0":
                cell = Cell(row["model"], row["algorithm"], parse_size(row["N"]))
                raise UserError(f"{cell}: {row['reading']}")


VERBS: dict[str, Callable[..., None]] = {
    job.__name__.rstrip("_"): job
    for job in (compile_, simulate, fit, aggregate, plot, report, partial, require_fits)
}


def _cell(wildcards: tuple[str, ...]) -> Cell:
    return Cell(wildcards[0], wildcards[1], parse_size(wildcards[2]))


def main(parent: str, config: str, verb: str, *wildcards: str) -> None:
    gc.set_threshold(100_000)  # collecting often takes a tenth of the time of imports and figures
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own hoards a third more
    try:
        layout = Layout(Plan(json.loads(Path(config).read_text())))
        timeout = layout.plan.study.timeout
        # A fit that hangs or crashes is stored as such, and a new process goes on from the store.
        while broken := run_watched(
            lambda watch: VERBS[verb](layout, watch, *wildcards), timeout, int(parent)
        ):
            FitStore(layout.store(_cell(wildcards)), parse_span(wildcards[-1])).add(*broken)
    except Exception as error:
        message = str(error)
        if isinstance(error, MachineError | OSError):
            message += f"\n{RESUME}"
        print(message, file=sys.stderr)
        write_text(Layout.errors(Path(config)) / f"{digest(message)}.txt", message)
        sys.exit(3)


if __name__ == "__main__":
    main(*sys.argv[1:])
