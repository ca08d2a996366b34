"""Everything that the Snakemake rules need to know, as functions of their wildcards."""

import gc
import shlex
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.settings.enums import Quietness
from snakemake.utils import update_config

from sbcflow.config.grid import Cell, parse_size
from sbcflow.config.read import read_config, read_overrides
from sbcflow.core import lifeline
from sbcflow.core.errors import UserError, blaming
from sbcflow.models.model import Build
from sbcflow.study import batches
from sbcflow.study.batches import batch_name, parse_batch
from sbcflow.study.checks import check_study
from sbcflow.study.layout import Layout
from sbcflow.study.names import (
    MODEL_CHECK_FILES,
    OBSERVED_FILES,
    REFERENCE,
)
from sbcflow.study.plan import MODEL_CHECK
from sbcflow.workflow import start
from sbcflow.workflow.quiet import worth_saying
from sbcflow.workflow.resources import requests
from sbcflow.workflow.run import Run, end_local_jobs

_HEAD_STARTS_FOR_A_CORE = 4
_FIRST_OF_THE_FITS = 90  # a cost above that of any method


def merged_config(files: Iterable[str | Path], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge config files and overrides as Snakemake's `--configfile` and `--config` do."""
    config: dict[str, Any] = {}
    for part in (*(read_config(Path(file)) for file in files), read_overrides(overrides)):
        update_config(config, part)
    return config


def load(workflow: Any, default: Path) -> "Rules":
    """Plan and check the study that Snakemake was given, or else the default one.

    A `configfile:` line would merge the two. The files are read again, as YAML 1.2.
    """
    gc.freeze()  # looking for garbage among Snakemake's imports takes a quarter of an idle run
    lifeline.stop_with_parent(hurry=lambda: end_local_jobs(workflow))
    files = [Path(file) for file in workflow.overwrite_configfiles or [default]]
    try:
        config = merged_config(files, workflow.config_settings.config or {})
        with blaming(", ".join(file.name for file in files)):
            layout = Layout(config, is_frozen=not workflow.is_main_process)
            check_study(layout)
            run = Run(layout, workflow, files)
            if workflow.is_main_process:  # a job on a cluster reads the Snakefile too
                run.prepare()
    except UserError as error:
        lifeline.send("error", str(error))
        sys.exit(f"Error in {error}")
    if Quietness.RULES in (workflow.output_settings.quiet or ()):
        logger.addFilter(worth_saying)
    return Rules(layout, workflow, run)


def _cell(wildcards: Any) -> Cell:
    return Cell(wildcards.model, wildcards.algorithm, parse_size(wildcards.N))


def _paths(builds: Iterable[Build]) -> list[str]:
    return [str(build.path) for build in builds]


class Rules:
    """The Snakefile knows this as `study`. Each method serves the rule that it is named after."""

    def __init__(self, layout: Layout, workflow: Any, run: Run) -> None:
        self.layout, self.plan = layout, layout.plan
        settings = workflow.resource_settings
        self._slots = settings.nodes or settings.cores or 1
        self._workflow = workflow
        self._site = settings.default_resources or {}
        self.folder, self.work = str(layout.folder), str(layout.work)
        self.run = run
        self.tables = [f"{self.folder}/{name}" for name in layout.tables]
        self.study_figures = [f"{self.folder}/{name}" for name in layout.study_figures]
        self.observed_files = [f"{self.folder}/{name}" for name in OBSERVED_FILES]
        self.model_check_files = [f"{self.folder}/{name}" for name in MODEL_CHECK_FILES]
        self.group_figures = [str(layout.figures(group)) for group in self.plan.groups]
        self._fingerprints = fingerprints = layout.fingerprints
        self.tables_stamp = str(layout.stamp(fingerprints.tables))
        self.model_check_stamp = str(layout.stamp(fingerprints.model_checks))
        self.report_stamp = str(layout.stamp(fingerprints.report))
        drawn = (layout.stamp(fingerprints.figures(group)) for group in self.plan.groups)
        self.stamps = [self.tables_stamp, self.report_stamp, *map(str, drawn)]
        self._batches = cache(self._plan_batches)
        self._places = {cell: place for place, cell in enumerate(self.plan.batched)}
        # What follows this in a rule's command is only ever names, numbers and fingerprints.
        command = shlex.join([sys.executable, "-I", "-S", start.__file__])
        self.job = f"{command} $PPID {layout.config}"
        self.partial_job = f"{command} $PPID {layout.partial_config}"

    def resources(self, rule: str) -> dict[str, Any]:
        return requests(self.plan.study.resources, self._site, rule)

    def _plan_batches(self, cell: Cell) -> list[range]:
        size, cost = self.plan.study.batch_size, self.plan.cost(cell)
        slots = max(self._slots // self.plan.algorithm(cell.algorithm).settings.cores(), 1)
        # The size that suits an algorithm would give a job to each few milliseconds of a check.
        size = "auto" if cell in self.plan.model_checks else size
        planned = []
        for sims, finished in self.layout.batches(cell):
            each = batches.auto_size(len(sims), slots, cost) if size == "auto" else size
            planned += [sims] if finished else batches.split(sims, each)
        return planned

    def _rank_files(self, cell: Cell, stop: float = float("inf")) -> list[str]:
        planned = (sims for sims in self._batches(cell) if sims.stop <= stop)
        return [str(self.layout.rank_file(cell, sims)) for sims in planned]

    def _results_of(self, cells: Iterable[Cell]) -> list[str]:
        """List all that these cells' verdicts and times are made from."""
        paths = []
        for cell in cells:
            of_engine = (self.layout.engine_check(cell), self.layout.timings(cell))
            paths += [*self._rank_files(cell), *map(str, filter(None, of_engine))]
        return paths

    def all_rank_files(self, _: Any) -> list[str]:
        return self._results_of(self.plan.fitted)

    def observed_evidences(self, _: Any) -> list[str]:
        return [str(self.layout.observed_evidence(*pair)) for pair in self.plan.weighed_pairs]

    def model_check_inputs(self, _: Any) -> list[str]:
        checks = self.plan.model_checks
        return [*self._results_of(checks), *(str(self.layout.unused(check)) for check in checks)]

    def unused_inputs(self, wildcards: Any) -> list[str]:
        check = Cell(wildcards.model, MODEL_CHECK.name, parse_size(wildcards.N))
        engine_check = self.layout.engine_check(check)
        return self.check_inputs(wildcards) + ([str(engine_check)] if engine_check else [])

    def model_check_target(self, _: Any) -> list[str]:
        return [*self.model_check_files, self.model_check_stamp] if self.plan.model_checks else []

    def head_starts(self, _: Any) -> list[str]:
        """Choose batches to begin on cores that would be idle while their programs compile.

        On a cluster, a second job for each batch would wait longer than the compiler takes.
        """
        paths: list[str] = []
        is_only_the_check = [*self._workflow.dag_settings.targets] == ["model_check"]
        cells = self.plan.model_checks if is_only_the_check else self.plan.batched
        for cell in cells if self._workflow.local_exec and self._slots > 1 else ():
            fitting, first_wave = self.plan.fitting(cell), self.layout.waves(cell)[0]
            if not fitting.has_fast_draws or self.layout.is_engine_checked(cell):
                continue
            if not all(build.is_at_hand() for build in fitting.model.builds):
                early = (sims for sims in self._batches(cell) if sims.start in first_wave)
                folder = self.layout.ranks_folder(cell)
                paths += [f"{folder}/head-start-{batch_name(sims)}" for sims in early]
        return paths[: _HEAD_STARTS_FOR_A_CORE * self._slots]

    def all_datasets(self, _: Any) -> list[str]:
        groups = self.plan.dataset_groups
        return [str(path) for group in groups for path in self.layout.datasets(*group)]

    def all_builds(self, _: Any) -> list[str]:
        return list(map(str, self.plan.builds))

    def derive_stamp(self, wildcards: Any) -> str:
        return str(self.layout.stamp(self._fingerprints.derived[wildcards.model]))

    def derived_target(self, _: Any) -> list[str]:
        derived = self._fingerprints.derived.items()
        return [str(p) for k, v in derived for p in (self.layout.derived(k), self.layout.stamp(v))]

    def simulate_inputs(self, wildcards: Any) -> list[str]:
        if origin := self.plan.origins.get(wildcards.model):
            return self._observed_inputs(origin)
        return _paths(self.plan.builds_to_simulate(wildcards.model))

    def _observed_inputs(self, name: str) -> list[str]:
        paths = _paths(self.plan.builds_to_observe(name))
        if source := self.plan.reference_model(name):
            paths.append(str(self.layout.reference(source)))
        return paths

    def reference_inputs(self, wildcards: Any) -> list[str]:
        return _paths(self.plan.builds_to_observe(wildcards.model))

    def reference_threads(self, wildcards: Any) -> int:
        algorithms = self.plan.reference_algorithms(wildcards.model)
        return max((algorithm.settings.cores() for algorithm in algorithms), default=1)

    def observe_inputs(self, wildcards: Any) -> list[str]:
        return self._observed_inputs(wildcards.model)

    def observe_threads(self, wildcards: Any) -> int:
        """A reference's page takes its fit from the store."""
        return 1 if wildcards.algorithm == REFERENCE else self.fit_threads(wildcards)

    def observe_stamp(self, wildcards: Any) -> str:
        pair = (wildcards.model, wildcards.algorithm)
        return str(self.layout.stamp(self._fingerprints.observed_pages[pair]))

    def compare_inputs(self, _: Any) -> list[str]:
        pages = self._fingerprints.observed_pages
        stamps = map(self.layout.stamp, [self._fingerprints.observed_tables, *pages.values()])
        return list(map(str, [*stamps, *(self.layout.observed_fit(*pair) for pair in pages)]))

    def observed_target(self, _: Any) -> list[str]:
        if not self.plan.observed_pairs:
            return []
        return [*self.observed_files, *self.compare_inputs(None)]

    def batch_datasets(self, wildcards: Any) -> list[str]:
        cell, sims = _cell(wildcards), parse_batch(wildcards.sims)
        return list(map(str, self.layout.datasets(cell.model, cell.N, sims)))

    def batch_inputs(self, wildcards: Any) -> list[str]:
        cell = _cell(wildcards)
        paths = [*self.batch_datasets(wildcards), *_paths(self.plan.fitting(cell).model.builds)]
        # A check holds back every fit, but outdates none made before an algorithm needed it.
        density = cell in self.plan.fitted and self.layout.density_check(cell.model, cell.N)
        checks = (density, self.layout.engine_check(cell))
        return paths + [ancient(str(check)) for check in checks if check]

    def fit_inputs(self, wildcards: Any) -> list[str]:
        cell, sims = _cell(wildcards), parse_batch(wildcards.sims)
        first = self.layout.wave_of(cell, sims).start
        earlier = [str(self.layout.ranks_folder(cell) / f"before-{first}")] if first else []
        return self.batch_inputs(wildcards) + earlier

    def check_inputs(self, wildcards: Any) -> list[str]:
        first = self.layout.datasets(wildcards.model, parse_size(wildcards.N), range(1))
        return [*map(str, first), *_paths(self.plan.models[wildcards.model].builds)]

    def wave_inputs(self, wildcards: Any) -> list[str]:
        return self._rank_files(_cell(wildcards), int(wildcards.stop))

    def fit_threads(self, wildcards: Any) -> int:
        return self.plan.algorithm(wildcards.algorithm).settings.cores()

    def fit_priority(self, wildcards: Any) -> float:
        """Put the model checks first, then costly methods, so that short jobs fill the end."""
        cell, sims = _cell(wildcards), parse_batch(wildcards.sims)
        cost = _FIRST_OF_THE_FITS if cell in self.plan.model_checks else self.plan.cost(cell)
        place = self._places[cell] + sims.start / self.plan.batched[cell]
        return 3 + round(10 * cost) - place / len(self._places)

    def plot_priority(self, wildcards: Any) -> float:
        """Figures come after the fits and the tables, and the group that has most goes first."""
        return 2 - 1 / len(self.plan.groups[wildcards.model, parse_size(wildcards.N)])

    def plot_inputs(self, wildcards: Any) -> list[str]:
        group = (wildcards.model, parse_size(wildcards.N))
        stamp = self.layout.stamp(self._fingerprints.figures(group))
        return [*self._results_of(self.plan.groups[group]), str(stamp)]
