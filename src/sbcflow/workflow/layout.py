"""Where a study's files lie.

`store/` holds the fits, and is all that is costly. Every path in `work/` holds the fingerprint of
its content, so a file that exists is current, whatever Snakemake remembers.
"""

from collections.abc import Iterator
from pathlib import Path

from sbcflow import reads
from sbcflow.calibration.stopping import WAVE_EDGES
from sbcflow.config.grid import Cell, Size, size_folder
from sbcflow.config.study import Model
from sbcflow.figures.places import figures_folder
from sbcflow.fit.record import Fit
from sbcflow.stan.sources import executable_digest
from sbcflow.store.fits import FitStore, parse_span, span_name
from sbcflow.workflow import tiling
from sbcflow.workflow.plan import Group, Plan

TABLES = (
    *("summary.csv", "calibration.csv", "coverage.csv", "ranks.parquet", "fits.parquet"),
    *("summary.txt", "provenance.json"),
)
STUDY_FIGURES = tuple(
    f"figures/{name}.{kind}" for name in ("overview", "calibration_by_N") for kind in ("png", "pdf")
)
OBSERVED_FILES = (
    *("observed.csv", "predictive.csv", "distances.csv", "comparison.csv"),
    *("observed/index.html", "observed/summary.txt"),
)
_DATASETS_IN_A_FILE = 1000
_REFERENCE_TIMEOUTS = 20  # a reference is a much longer fit


class Layout:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.folder = plan.folder
        self.work = self.folder / "work"
        self.config = self.work / "config.json"
        self.partial = self.folder / "partial"
        self.partial_config = self.work / "partial" / "config.json"
        self._executables: dict[str, Path] = {}
        self.progress = self.work / "progress"

    @staticmethod
    def errors(config: Path) -> Path:
        """Where the jobs that were given this config leave their messages."""
        return config.with_name("errors")

    def store(self, cell: Cell) -> Path:
        return self.plan.store / self.plan.recipe(cell)

    def _inputs_hold(self, fit: Fit) -> bool:
        if not (log := fit.diagnostics.get("inputs")):
            return True
        if recorder := reads.current():
            return recorder.may_reuse(log, fit.status)
        return self.plan.inputs.holds(log, for_failure=fit.status == "failed")

    def fit_store(self, cell: Cell, sims: range) -> FitStore:
        return FitStore(self.store(cell), sims, self._inputs_hold)

    def program(self, model: str) -> Path:
        return self._executable(self.plan.study.models[model])

    def stan_simulator(self, model: str) -> Path | None:
        own = self.plan.study.models[model]
        return self._executable(own.simulator_as_model()) if own.kind == "stan" else None

    def _executable(self, model: Model) -> Path:
        if (key := model.model_dump_json()) not in self._executables:
            self._executables[key] = self.work / "programs" / executable_digest(model) / "model"
        return self._executables[key]

    def programs(self, only: str | None = None) -> dict[Path, Model]:
        """Each executable that the study or one model needs, with what it is built from."""
        plan, models = self.plan, self.plan.study.models
        observed = plan.observed.models
        cells = [cell for cell in plan.cells if only in (None, cell.model)]
        if only:
            origin = plan.origins.get(only)
            observed = plan.observed.with_reference_model(origin) if origin else []
        fitted = {cell.model for cell in cells if plan.uses_stan(cell)}
        wanted = [models[name] for name in fitted.union(observed) if models[name].stan]
        simulated = (models[name] for name in {cell.model for cell in cells}.union(observed))
        wanted += [model.simulator_as_model() for model in simulated if model.kind == "stan"]
        return {self._executable(model): model for model in wanted}

    def datasets_folder(self, model: str, size: Size) -> Path:
        return (
            self.work
            / "datasets"
            / model
            / size_folder(size)
            / self.plan.datasets_digest(model, size)
        )

    def datasets(self, model: str, size: Size, sims: range) -> dict[Path, range]:
        """The files that hold some simulations, with all that each holds."""
        folder, every = self.datasets_folder(model, size), range(self.plan.simulations(model, size))
        first = sims.start - sims.start % _DATASETS_IN_A_FILE
        spans = (
            every[i : i + _DATASETS_IN_A_FILE] for i in range(first, sims.stop, _DATASETS_IN_A_FILE)
        )
        return {folder / f"{span_name(span)}.jsonl": span for span in spans}

    def density_check(self, model: str, size: Size) -> Path | None:
        """The mark that stanli agrees with CmdStan here, if any algorithm relies on that."""
        if not any(
            self.plan.algorithms[c.algorithm].needs_density for c in self.plan.groups[model, size]
        ):
            return None
        return self.datasets_folder(model, size) / "density-checked"

    def ranks_folder(self, cell: Cell) -> Path:
        place = Path(cell.model, cell.algorithm, size_folder(cell.N))
        return self.work / "ranks" / place / self.plan.ranks_digest(cell)

    def rank_file(self, cell: Cell, sims: range) -> Path:
        return self.ranks_folder(cell) / f"{span_name(sims)}.parquet"

    def waves(self, cell: Cell) -> list[range]:
        return tiling.waves(self.plan.cells[cell], WAVE_EDGES * self.plan.study.stop_early)

    def tiles(self, cell: Cell) -> Iterator[tuple[range, bool]]:
        """A cell's simulations in order: each batch that has its rank file, and each gap."""
        finished = [
            parse_span(path.name) for path in self.ranks_folder(cell).glob("[0-9]*.parquet")
        ]
        for wave in self.waves(cell):
            yield from tiling.tile(wave, finished)

    def figures(self, group: Group) -> Path:
        return self.folder / figures_folder(*group)

    def inspected(self, cell: Cell, sim: int) -> Path:
        return (
            self.folder / "inspect" / cell.model / cell.algorithm / size_folder(cell.N) / str(sim)
        )

    def observed_fit(self, model: str, algorithm: str) -> Path:
        return self.folder / "observed" / model / algorithm

    def observed_store(self, key: str) -> FitStore:
        """Such a fit keeps all its draws, so each has a folder to itself."""
        return FitStore(self.plan.store / "observed" / key, range(1), self._inputs_hold)

    def reference(self, model: str) -> Path:
        name = f"{self.plan.observed.reference_digest(model)}.json"
        return self.work / "references" / model / name

    def timeout(self, verb: str) -> float | None:
        """For one fit in such a job."""
        timeout = self.plan.study.timeout
        return timeout and timeout * (_REFERENCE_TIMEOUTS if verb == "reference" else 1)

    def stamp(self, fingerprint: str) -> Path:
        """An input for an output whose own path is fixed: a new stamp outdates that output."""
        return self.work / "stamps" / fingerprint

    def products(self) -> dict[Path, list[Path]]:
        """The outputs with fixed paths, by their stamps."""
        plan = self.plan
        observed = {
            self.stamp(fingerprint): [self.observed_fit(*pair)]
            for pair, fingerprint in plan.observed.fit_digests.items()
        }
        if observed:
            tables = [self.folder / name for name in OBSERVED_FILES]
            observed[self.stamp(plan.observed.tables_digest)] = tables
        return observed | {
            self.stamp(plan.tables_digest): [self.folder / name for name in TABLES],
            self.stamp(plan.report_digest): [
                self.folder / name for name in (*STUDY_FIGURES, "report.html")
            ],
            **{self.stamp(plan.figures_digest(g)): [self.figures(g)] for g in plan.groups},
        }
