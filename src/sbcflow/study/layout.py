"""Where a study's files lie.

`store/` holds the fits, and is all that is costly. Every path in `work/` holds the fingerprint of
its content, so a file that exists is current, whatever Snakemake remembers.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sbcflow.config.grid import Cell, Size, size_folder
from sbcflow.core.inputs import Inputs
from sbcflow.study import batches
from sbcflow.study.batches import batch_name, parse_batch
from sbcflow.study.fingerprints import Fingerprints
from sbcflow.study.names import (
    CHOICE_FIGURE_FILES,
    CHOICE_FILES,
    MODEL_CHECK_FILES,
    OBSERVED_FILES,
    STUDY_FIGURE_FILES,
    TABLES,
    figures_folder,
)
from sbcflow.study.plan import Fitting, Group, Plan

_DATASETS_IN_A_FILE = 1000


class Layout:
    """A study's plan and fingerprints, and the paths that follow from them."""

    def __init__(self, config: dict[str, Any], *, is_frozen: bool = False) -> None:
        """A job's layout is frozen: it takes the user's inputs to be as its run found them."""
        self.plan, self._is_frozen = Plan(config), is_frozen
        self.folder = self.plan.folder
        self.inputs = Inputs(self.folder, is_frozen=is_frozen)
        self.fingerprints = Fingerprints(self.plan, self.inputs)
        self.work = self.folder / "work"
        self.config = self.work / "config.json"
        self.partial = self.folder / "partial"
        self.partial_config = self.work / "partial" / "config.json"
        self.progress = self.work / "progress"
        self.tables = [*TABLES, *(CHOICE_FILES if self.plan.choices else ())]
        """The names of the study's tables, and in `study_figures` those of its own figures."""
        self.study_figures = [
            *(STUDY_FIGURE_FILES if self.plan.cells else ()),
            *(CHOICE_FIGURE_FILES if self.plan.choices else ()),
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """Where a job's child is a new Python, it plans again from the config."""
        return partial(Layout, is_frozen=self._is_frozen), (self.plan.resolved_config(),)

    @staticmethod
    def errors(config: Path) -> Path:
        """The jobs that were given this config leave their messages in this folder."""
        return config.with_name("errors")

    def store(self, fitting: Fitting, fit: str = "") -> Path:
        """A cell's fits share a folder. A fit that keeps all its draws has one to itself."""
        if fitting.purpose == "simulated":
            return self.folder / "store" / self.fingerprints.cell(fitting)
        return self.folder / "store" / "observed" / fit

    def datasets_folder(self, model: str, size: Size) -> Path:
        place = Path(model, size_folder(size), self.fingerprints.datasets(model, size))
        return self.work / "datasets" / place

    def datasets(self, model: str, size: Size, sims: range | None = None) -> dict[Path, range]:
        """Map each file that holds any of `sims` (by default all) to the simulations in it."""
        folder, every = self.datasets_folder(model, size), range(self.plan.simulations(model, size))
        sims = every if sims is None else sims
        first = sims.start - sims.start % _DATASETS_IN_A_FILE
        starts = range(first, sims.stop, _DATASETS_IN_A_FILE)
        held = (every[start : start + _DATASETS_IN_A_FILE] for start in starts)
        return {folder / f"{batch_name(batch)}.jsonl": batch for batch in held}

    def density_check(self, model: str, size: Size) -> Path | None:
        """This file marks the model's density as checked at this N, if an algorithm needs it."""
        if any(self.plan.fitting(c).needs_density for c in self.plan.dataset_groups[model, size]):
            return self.datasets_folder(model, size) / "density-checked"
        return None

    def engine_check(self, cell: Cell) -> Path | None:
        """This file says how the cell's fast engine, if it has one, compared with the trusted."""
        if check := self.fingerprints.engine_check(cell):
            return self.datasets_folder(cell.model, cell.N) / f"engine-{check}.json"
        return None

    def is_engine_checked(self, cell: Cell) -> bool:
        return (path := self.engine_check(cell)) is None or path.exists()

    def fitting(self, cell: Cell) -> Fitting:
        """Say how a cell is fitted: as planned, unless its fast engine has failed its check."""
        planned, path = self.plan.fitting(cell), self.engine_check(cell)
        objection = path and path.exists() and json.loads(path.read_bytes())["objection"]
        return planned.on_trusted_engine(objection) if objection else planned

    def unused(self, check: Cell) -> Path:
        """This file names the data that the program of a model check does not use."""
        name = f"unused-{self.fingerprints.unused(check)}.json"
        return self.datasets_folder(check.model, check.N) / name

    def timings(self, cell: Cell) -> Path | None:
        """This file has the trusted engine's seconds for a few fits of a cell on a fast one."""
        sims = self.plan.timed_simulations(cell)
        return self.ranks_folder(cell) / f"timed-{batch_name(sims)}.json" if sims else None

    def ranks_folder(self, cell: Cell) -> Path:
        place = Path(cell.model, cell.algorithm, size_folder(cell.N), self.fingerprints.ranks(cell))
        return self.work / "ranks" / place

    def rank_file(self, cell: Cell, sims: range) -> Path:
        return self.ranks_folder(cell) / f"{batch_name(sims)}.parquet"

    def waves(self, cell: Cell) -> list[range]:
        """A model check's fits are so cheap that waves would cost more than they spare."""
        count, is_in_waves = self.plan.batched[cell], self.plan.study.stop_early
        if self.plan.terms(cell).is_auto:
            return batches.waves(count, batches.auto_edges(count))
        return batches.waves(count) if is_in_waves and cell in self.plan.cells else [range(count)]

    def wave_of(self, cell: Cell, sims: range) -> range:
        return next(wave for wave in self.waves(cell) if sims.start in wave)

    def batches(self, cell: Cell) -> Iterator[tuple[range, bool]]:
        """Go through a cell in order, by batches with a rank file (true) and gaps (false)."""
        files = self.ranks_folder(cell).glob("[0-9]*.parquet")
        finished = [parse_batch(path.name) for path in files]
        for wave in self.waves(cell):
            yield from batches.cover(wave, finished)

    def figures(self, group: Group) -> Path:
        return self.folder / figures_folder(*group)

    def inspected(self, cell: Cell, sim: int) -> Path:
        place = Path(cell.model, cell.algorithm, size_folder(cell.N), str(sim))
        return self.folder / "inspect" / place

    def derived(self, model: str) -> Path:
        return self.folder / "derived" / model

    def observed_fit(self, model: str, algorithm: str) -> Path:
        return self.folder / "observed" / model / algorithm

    def reference(self, model: str) -> Path:
        return self.work / "references" / model / f"{self.fingerprints.reference(model)}.json"

    def observed_evidence(self, model: str, algorithm: str) -> Path:
        name = f"{self.fingerprints.observed_evidence(model, algorithm)}.json"
        return self.work / "evidences" / model / algorithm / name

    def stamp(self, fingerprint: str) -> Path:
        """A stamp is an empty file, named by a fingerprint. A new one outdates its outputs."""
        return self.work / "stamps" / fingerprint

    def outputs_by_stamp(self) -> dict[Path, list[Path]]:
        """Tables, figures and pages have no fingerprint in their paths, so each has a stamp."""
        fingerprints = self.fingerprints
        outputs = {fingerprints.figures(group): [self.figures(group)] for group in self.plan.groups}
        names: dict[str, Sequence[str]] = {fingerprints.tables: self.tables}
        names[fingerprints.report] = (*self.study_figures, "report.html")
        if self.plan.model_checks:
            names[fingerprints.model_checks] = MODEL_CHECK_FILES
        outputs |= {stamp: [self.derived(name)] for name, stamp in fingerprints.derived.items()}
        for pair, page in fingerprints.observed_pages.items():
            outputs[page] = [self.observed_fit(*pair)]
            names[fingerprints.observed_tables] = OBSERVED_FILES
        for fingerprint, files in names.items():
            outputs[fingerprint] = [self.folder / name for name in files]
        return {self.stamp(fingerprint): paths for fingerprint, paths in outputs.items()}
