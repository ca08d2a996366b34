"""A checked study: its cells, its algorithms, and the fingerprints of its work."""

import os
from collections import defaultdict
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow import usersource
from sbcflow.algorithms import BUILT_IN, Algorithm, resolve
from sbcflow.calibration.stopping import stopping_level
from sbcflow.config.fields import validate
from sbcflow.config.grid import Cell, Size, expand_grid
from sbcflow.config.posterior import with_posterior_models
from sbcflow.config.study import Study
from sbcflow.errors import UserError, unknown
from sbcflow.figures.colours import Look, looks
from sbcflow.fit import fitter
from sbcflow.inputs import Inputs, file_digest, package_version
from sbcflow.records import digest
from sbcflow.seeds import Seeds
from sbcflow.simulate.data_files import dataset_files
from sbcflow.stan import sources
from sbcflow.workflow.digests import declared_files, depends_digest, library_digest, with_files
from sbcflow.workflow.observed_plan import ObservedPlan

type Group = tuple[str, Size]  # a model and an N


class Plan:
    def __init__(self, config: dict[str, Any], *, is_frozen: bool = False) -> None:
        """A job's plan is frozen: it takes the user's inputs to be as its run found them."""
        self._is_frozen = is_frozen
        self._given = validate(Study, config)
        self.study, self.origins = with_posterior_models(self._given)
        study = self.study
        self.folder = Path("results", study.name)
        self.store = self.folder / "store"
        self.inputs = Inputs(self.folder, is_frozen=is_frozen)
        self.cells = expand_grid(study, [*study.algorithms, *BUILT_IN])
        names = dict.fromkeys([*study.algorithms, *(cell.algorithm for cell in self.cells)])
        for name, model in self._given.models.items():
            if isinstance(model.reference, str):
                if model.reference not in (known := [*study.algorithms, *BUILT_IN]):
                    choice = unknown("algorithm", model.reference, known)
                    raise UserError(f"models.{name}.reference: {choice}")
                names[model.reference] = None
        self.algorithms: dict[str, Algorithm] = {
            name: resolve(name, study.algorithms.get(name, {}), study.rank_draws) for name in names
        }
        self.groups: dict[Group, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            self.groups[cell.model, cell.N].append(cell)
        # Reading and hashing files is the cost of planning, so each is done once.
        self.program_digest = cache(self._program_digest)
        self.simulator_digest = cache(self._simulator_digest)
        self._named_method_digest = cache(lambda m, a: self.method_digest(m, self.algorithms[a]))
        self.ranks_digest = cache(self._ranks_digest)
        self.datasets_digest = cache(self._datasets_digest)
        self.observed = ObservedPlan(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Where a job's child is a new Python, it plans again from the config."""
        return partial(Plan, is_frozen=self._is_frozen), (self.resolved_config(),)

    def check(self) -> None:
        """Refuse whatever can be seen to be wrong without running the user's code."""
        self.observed.check()
        for model, size in self.groups:
            is_folder = self.study.models[model].kind == "folder" and model not in self.origins
            if is_folder and size is not None:
                raise UserError(f"grid: {model}'s datasets were made elsewhere, so leave out N.")
        for cell in self.cells:
            if self.algorithms[cell.algorithm].needs_stan and not self.uses_stan(cell):
                raise UserError(f"models.{cell.model}.stan: {cell.algorithm} needs a Stan program.")
            self.ranks_digest(cell)

    def resolved_config(self) -> dict[str, Any]:
        # What the user gave stays in, since a default may override a built-in name's own setting.
        entries = {
            name: algorithm.as_entry(self._given.algorithms.get(name, {}))
            for name, algorithm in self.algorithms.items()
        }
        return self._given.model_dump() | {"algorithms": entries}

    @cached_property
    def looks(self) -> dict[str, Look]:
        return looks(self.algorithms)

    def uses_stan(self, cell: Cell) -> bool:
        model, algorithm = self.study.models[cell.model], self.algorithms[cell.algorithm]
        return model.stan is not None and (algorithm.needs_stan or model.log_density)

    def gives_stan_data(self, model: str) -> bool:
        """Whether the model's simulations must agree with its Stan program's declarations."""
        used = (self.algorithms[c.algorithm] for c in self.cells if c.model == model)
        own = self.study.models[model]
        return own.kind == "stan" or (bool(own.stan) and any(a.needs_stan for a in used))

    def simulations(self, model: str, size: Size) -> int:
        return max(self.cells[cell] for cell in self.groups[model, size])

    def size_before(self, model: str, size: Size) -> Size:
        """The model's next smaller N, whose datasets must differ from this one's."""
        sizes = (own for name, own in self.groups if name == model and own is not None)
        return max((own for own in sizes if size is not None and own < size), default=None)

    def seeds(self, model: str, size: Size, sim: int) -> Seeds:
        return Seeds(self.study.seed, self.study.models[model].datasets or model, size, sim)

    def _program_digest(self, model: str) -> str:
        return sources.program_digest(self.study.models[model])

    def _simulator_digest(self, name: str) -> str:
        model = self.study.models[name]
        parts: list[Any] = [with_files(model.options), with_files(model.data), model.variables]
        parts.append(depends_digest(model.depends))
        if path := model.python_file:
            parts.append(usersource.source_digest(path))
        if model.kind == "python":
            usersource.require(Path(model.simulator), "simulate(rng, N)")
        elif model.kind == "stan":
            parts.append(sources.program_digest(model.simulator_as_model()))
        else:
            pairs = dataset_files(Path(model.simulator))
            own = (n for c, n in self.cells.items() if c.model == name and name not in self.origins)
            wanted = max(own, default=1)
            if len(pairs) < wanted:
                raise UserError(
                    f"models.{name}: {model.simulator} holds {len(pairs)} datasets, as "
                    f"truth/NAME.json and data/NAME.json, but the grid asks for {wanted}."
                )
            parts.append([file_digest(path) for pair in pairs for path in pair])
        return digest(parts, self.gives_stan_data(name) and self.program_digest(name))

    def _datasets_digest(self, model: str, size: Size) -> str:
        library = library_digest("calibration", "diagnose", "figures", "report")
        seeds = self.seeds(model, size, 0)
        origin = self.origins.get(model)
        truths = origin and self.observed.truths_digest(origin)
        own = [
            self.simulator_digest(model),
            self.inputs.generation(model),
            self.size_before(model, size),
        ]
        return digest(own, seeds, library, np.__version__, truths)

    def method_digest(self, model: str, algorithm: Algorithm) -> str:
        method, entry = algorithm.method, algorithm.as_entry()
        own = self.study.models[model]
        source = method.source(own, algorithm.settings) if method.source else None
        entry.pop("file", None)  # its code counts, and its comments do not
        parts = [with_files(entry), source, method.version, fitter.VERSION]
        parts += depends_digest([*own.depends, *entry.get("depends", [])])
        return digest(*parts, *map(package_version, algorithm.packages))

    def recipe(self, cell: Cell) -> str:
        """The fingerprint of all that determines a cell's fits, apart from their datasets."""
        model = self.study.models[cell.model]
        return digest(
            self._named_method_digest(cell.model, cell.algorithm),
            self.uses_stan(cell) and [self.program_digest(cell.model), model.log_density],
            self.seeds(cell.model, cell.N, 0),
            self.study.rank_draws,
            model.variables and sorted(set(model.variables)),
        )

    def _ranks_digest(self, cell: Cell) -> str:
        study = self.study
        stopping = study.stop_early and [stopping_level(study), library_digest("figures", "report")]
        datasets = self.datasets_digest(cell.model, cell.N)
        generation = self.inputs.generation(cell.model, cell.algorithm)
        return digest(self.recipe(cell), datasets, generation, study.timeout, stopping)

    def _results_digest(self, cells: list[Cell], *without: str) -> str:
        work = [[cell, self.cells[cell], self.ranks_digest(cell)] for cell in cells]
        return digest(work, self.study.alpha, self.study.tolerance, library_digest(*without))

    @cached_property
    def file_digests(self) -> dict[str, str]:
        """The SHA-256 of each file that the config names, and of what those import or include."""
        config = self.resolved_config()
        files = {*usersource.named_files([config["models"], config["algorithms"]])}
        for path in [path for path in files if path.suffix == ".py"]:
            files.update(usersource.imported_files(path))
        for entry in (*config["models"].values(), *config["algorithms"].values()):
            files.update(declared_files(entry.get("depends", [])))
        for model in self.study.models.values():
            files.update(sources.source_files(model) if model.stan else [])
            files.update(
                sources.source_files(model.simulator_as_model()) if model.kind == "stan" else []
            )
        return dict(sorted((os.path.relpath(p.resolve()), file_digest(p)) for p in files))

    @cached_property
    def tables_digest(self) -> str:
        results = self._results_digest(list(self.cells), "figures", "report")
        config = self.resolved_config() | {"resources": None, "batch_size": None}
        return digest(results, config, self.file_digests)

    def figures_digest(self, group: Group) -> str:
        cells = self.groups[group]
        colours = [self.looks[cell.algorithm] for cell in cells]
        return digest(self._results_digest(cells, "report"), colours)

    @cached_property
    def report_digest(self) -> str:
        return digest(self.tables_digest, library_digest())
