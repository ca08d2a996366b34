"""Where a study's files lie.

`store/` holds the fits, and is all that is costly. Every path in `work/` holds the fingerprint of
its content, so a file that exists is current, whatever Snakemake remembers.
"""

from collections.abc import Iterator
from pathlib import Path

from sbcflow.calibration.stopping import WAVE_EDGES
from sbcflow.config.grid import Cell, Size, size_text
from sbcflow.config.study import Model
from sbcflow.figures.places import figures_folder
from sbcflow.stan.sources import executable_digest
from sbcflow.store.fits import parse_span, span_name
from sbcflow.workflow import tiling
from sbcflow.workflow.plan import Group, Plan

TABLES = (
    *("summary.csv", "calibration.csv", "coverage.csv", "ranks.parquet", "fits.parquet"),
    *("summary.txt", "provenance.json"),
)
STUDY_FIGURES = tuple(
    f"figures/{name}.{kind}" for name in ("overview", "calibration_by_N") for kind in ("png", "pdf")
)
_DATASETS_IN_A_FILE = 1000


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

    def program(self, model: str) -> Path:
        return self._executable(self.plan.study.models[model])

    def stan_simulator(self, model: str) -> Path | None:
        own = self.plan.study.models[model]
        return self._executable(own.simulator_as_model()) if own.kind == "stan" else None

    def _executable(self, model: Model) -> Path:
        if (key := model.model_dump_json()) not in self._executables:
            self._executables[key] = self.work / "programs" / executable_digest(model) / "model"
        return self._executables[key]

    def programs(self) -> dict[Path, Model]:
        """Each executable that the study needs, with what it is built from."""
        plan, models = self.plan, self.plan.study.models
        wanted = [models[name] for name in {c.model for c in plan.cells if plan.uses_stan(c)}]
        simulated = (models[name] for name, _ in plan.groups)
        wanted += [model.simulator_as_model() for model in simulated if model.kind == "stan"]
        return {self._executable(model): model for model in wanted}

    def datasets_folder(self, model: str, size: Size) -> Path:
        return (
            self.work
            / "datasets"
            / model
            / f"N{size_text(size)}"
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

    def ranks_folder(self, cell: Cell) -> Path:
        place = Path(cell.model, cell.algorithm, f"N{size_text(cell.N)}")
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

    def stamp(self, fingerprint: str) -> Path:
        """An input for an output whose own path is fixed: a new stamp outdates that output."""
        return self.work / "stamps" / fingerprint

    def products(self) -> dict[Path, list[Path]]:
        """The outputs with fixed paths, by their stamps."""
        plan = self.plan
        return {
            self.stamp(plan.tables_digest): [self.folder / name for name in TABLES],
            self.stamp(plan.report_digest): [
                self.folder / name for name in (*STUDY_FIGURES, "report.html")
            ],
            **{self.stamp(plan.figures_digest(g)): [self.figures(g)] for g in plan.groups},
        }
