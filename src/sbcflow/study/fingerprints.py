"""Every fingerprint of a study's work. If two things have the same one, either serves for both.

A fit's fingerprint finds it in the store, so a change to `algorithm`, `cell` or `fit` would lose
the users' stored fits. The others name Snakemake's files, which are cheap to make again. Those also
cover sbcflow's own code, and the generation of what the user's code has read.
"""

import os
from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.algorithms import Algorithm
from sbcflow.config.grid import Cell, Size
from sbcflow.core import usersource
from sbcflow.core.errors import UserError
from sbcflow.core.inputs import Inputs, file_fingerprint, package_version
from sbcflow.core.records import fingerprint
from sbcflow.core.values.files import dataset_files
from sbcflow.simulate.functions import FUNCTIONS, Functions
from sbcflow.simulate.observed import OBSERVED_SIM
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.names import REFERENCE
from sbcflow.study.plan import MODEL_CHECK, Fitting, Group, Pair, Plan

# Raise this when a seed would give other kept draws or diagnostics: it outdates all stored fits.
FITTING_VERSION = 1
# Raise this when a seed would give another chain of the model check.
_MODEL_CHECK_VERSION = 2
# Raise this when the same draws would give another evidence in a `between` block.
_EVIDENCE_VERSION = 1


def require_unchanged(is_same: bool) -> None:
    """Stop a job whose study no longer gives the fingerprint that the job was asked for."""
    if not is_same:
        raise UserError(
            "The study's files changed during the run. Run the command again. If your code writes "
            "to a file that the config names, or that `depends` covers, have it write elsewhere."
        )


@cache
def sbcflow_files() -> dict[Path, str]:
    """Fingerprint each file of sbcflow's own code, by its path within the package."""
    root, kinds = Path(__file__).parent.parent, (".py", ".html", ".lark", ".stanfunctions")
    files = (path for path in sorted(root.rglob("*")) if path.suffix in kinds)
    return {path.relative_to(root): file_fingerprint(path) for path in files}


@cache
def _sbcflow_code(*without: str) -> str:
    """Fingerprint sbcflow's code, without the named packages, which cannot affect the result."""
    return fingerprint([v for path, v in sbcflow_files().items() if path.parts[0] not in without])


def _with_files(values: Any) -> list[Any]:
    """Pair options or settings with the fingerprint of each file that they name."""
    files = usersource.named_files(values)
    return [values, sorted((str(path), file_fingerprint(path)) for path in files)]


def _declared_files(depends: list[str]) -> list[Path]:
    """List the files that a `depends` names, and all those in its folders."""
    files = [Path(name) for name in depends]
    for name in depends:
        for folder, _, names in Path(name).walk(follow_symlinks=True):
            files += [folder / name for name in names if folder.name != "__pycache__"]
    return sorted(path for path in files if path.is_file())


def _depends(depends: list[str]) -> list[list[str]]:
    return [[str(path), file_fingerprint(path)] for path in _declared_files(depends)]


def _fast_engine(fitting: Fitting) -> list[str | None]:
    """A fast engine's draws are stored apart from the trusted engine's, which add nothing here."""
    return [fitting.model.engine_fingerprint] if fitting.has_fast_draws else []


def _of_a_choice(fitting: Fitting) -> list[object]:
    """A `between` block's fits also depend on how the evidence is found. Others add nothing."""
    if not fitting.is_of_a_choice:
        return []
    return [_EVIDENCE_VERSION, *map(package_version, fitting.model.density_packages)]


class Fingerprints:
    """Each method gives the fingerprint of the thing that it is named after."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        self._plan, self._inputs = plan, inputs
        self._algorithms: dict[tuple[str, str], str] = {}
        # Reading and hashing files is the cost of planning, so each of these is found once.
        for name in (
            "_code",
            "_simulator",
            "datasets",
            "_cell",
            "engine_check",
            "ranks",
            "reference",
        ):
            setattr(self, name, cache(getattr(self, name)))

    def _code(self, path: Path, without: Collection[str] = ()) -> str:
        return fingerprint(*usersource.code_of(path, without))

    def _simulator(self, name: str) -> str:
        model, entry = self._plan.simulated_model(name), self._plan.study.models[name]
        is_folder = entry.simulator_kind == "folder"
        files = dataset_files(Path(str(entry.simulator))) if is_folder else []
        return fingerprint(
            [_with_files([entry.options, entry.data]), entry.variables, _depends(entry.depends)],
            entry.python_file and self._code(entry.python_file),
            [model.fingerprint, model.simulator and model.simulator.fingerprint],
            [file_fingerprint(path) for pair in files for path in pair],
            self._inputs.generation(name),
            model.derivation and self._derivation(name),
        )

    def _derivation(self, name: str) -> list[Any]:
        model = self._plan.models[name]
        files = _with_files([model.entry.observed, model.entry.taken_over])
        return [
            files,
            model.entry.outcomes,
            model.entry.engine,
            *map(package_version, model.density_packages),
        ]

    @cached_property
    def derived(self) -> dict[str, str]:
        """Each model that has a derived simulator has a fingerprint of its written programs."""
        names = self._plan.derived_models
        return {name: fingerprint(name, self._simulator(name), _sbcflow_code()) for name in names}

    def datasets(self, name: str, size: Size) -> str:
        plan, origin = self._plan, self._plan.origins.get(name)
        outcomes = plan.study.models[name].outcomes
        return fingerprint(
            [*map(self._simulator, plan.sources(name))],
            [plan.seeds(name, size, 0), plan.size_before(name, size)],
            [outcomes, _sbcflow_code("calibration", "report"), np.__version__],
            origin and self._observed_with_reference(origin),
        )

    def algorithm(self, name: str, algorithm: Algorithm) -> str:
        """This covers the method, its settings, and the code and files that it runs on a model."""
        if (key := (name, repr(algorithm))) not in self._algorithms:
            model, method, entry = self._plan.models[name], algorithm.method, algorithm.as_entry()
            source = None
            if method.source:
                path, unused = method.source(model.entry, algorithm.settings)
                source = self._code(path, frozenset(unused))
            entry.pop("file", None)  # its code counts, and its comments do not
            parts = [_with_files(entry), source, method.version, FITTING_VERSION]
            parts += _depends([*model.entry.depends, *entry.get("depends", [])])
            if method.needs_model_name(algorithm.settings):
                parts.append(self._plan.original(name))
            of_density = model.density_packages if algorithm.needs_density else ()
            versions = map(package_version, [*method.packages, *of_density])
            self._algorithms[key] = fingerprint(*parts, *versions)
        return self._algorithms[key]

    def cell(self, fitting: Fitting) -> str:
        """This covers all that determines a cell's fits, apart from their datasets."""
        cell = Cell(fitting.name, fitting.algorithm.name, fitting.N)
        return self._cell(cell, *_fast_engine(fitting))

    def _cell(self, cell: Cell, *engine: str | None) -> str:
        name, model, algorithm, _, variables, rank_draws, size, *_ = fitting = self._plan.fitting(
            cell
        )
        program = model.has_program and [model.fingerprint, model.entry.log_density, *engine]
        seeds, stored = self._plan.seeds(name, size, 0), variables and sorted(set(variables))
        method: object = self.algorithm(name, algorithm)
        if algorithm is MODEL_CHECK:
            method = [method, algorithm.name, _MODEL_CHECK_VERSION]
        return fingerprint(method, program, seeds, rank_draws, stored, *_of_a_choice(fitting))

    def engine_check(self, cell: Cell) -> str | None:
        """Cells of one model and N share this if their fast engine runs the same program."""
        if not (model := self._plan.fitting(cell).model).trusted:
            return None
        checked = [self.datasets(cell.model, cell.N), len(self._plan.checked_simulations(cell))]
        return fingerprint(checked, model.fingerprint, model.engine_variant, model.entry.engine)

    def fit(self, fitting: Fitting, simulation: Simulation, functions: Functions) -> str:
        """This finds one fit in the store. Fits to observed data have a form of their own."""
        model, algorithm = fitting.model, fitting.algorithm
        if fitting.purpose != "simulated":
            seeds = simulation.seeds._replace(sim=OBSERVED_SIM)
            return fingerprint(
                self.algorithm(fitting.name, algorithm),
                model.fingerprint,
                [seeds, simulation.data, simulation.inits, fitting.rank_draws, fitting.variables],
                fitting.purpose == "reference",
                *_fast_engine(fitting),
                *_of_a_choice(fitting),
            )
        has_log_lik = "log_lik" in model.derived or "log_lik" in model.parameters
        code = {
            function: self._code(functions.file, frozenset(FUNCTIONS) - {function})
            for function in functions.needing_more_than_stored(simulation)
        }
        evaluated: list[Any] = [has_log_lik and not functions.has("log_likelihood"), code]
        if derivation := model.derives("log_lik"):
            evaluated.append(derivation.code("log_lik"))
        if simulation.inits and algorithm.method.needs_program:
            evaluated.append(simulation.inits)
        cell = self.cell(fitting)
        return fingerprint(cell, simulation.seeds, simulation.truth, simulation.data, evaluated)

    def ranks(self, cell: Cell) -> str:
        study, terms = self._plan.study_of(cell), self._plan.terms(cell)
        stop = [study.stopping_level] if study.stop_early else []
        if terms.is_auto:
            stop = [self._plan.cells[cell], terms.choices, study.alpha, study.tolerance]
        return fingerprint(
            [self._cell(cell), self.datasets(cell.model, cell.N), self.engine_check(cell)],
            [self._inputs.generation(cell.model, cell.algorithm), study.timeout],
            stop and [stop, _sbcflow_code("report")],
        )

    def _verdicts(self, cells: Collection[Cell]) -> list[Any]:
        work = [[cell, self._plan.batched[cell], self.ranks(cell)] for cell in cells]
        return [work, self._plan.study.alpha, self._plan.study.tolerance]

    def unused(self, check: Cell) -> str:
        """This covers the search for the data that a model check's program does not use."""
        of_model = [self._cell(check), self.engine_check(check), self._plan.model_checks[check]]
        allowed = self._plan.study.models[check.model].unused  # the search checks these names
        return fingerprint(of_model, allowed, self.datasets(check.model, check.N))

    @cached_property
    def model_checks(self) -> str:
        checks = self._plan.model_checks
        allowed = [self._plan.study.models[check.model].unused for check in checks]
        return fingerprint(self._verdicts(checks), allowed, self.files, _sbcflow_code())

    @cached_property
    def files(self) -> dict[str, str]:
        """This maps each file that the config names, imports or includes to its SHA-256."""
        config = self._plan.resolved_config()
        entries = [*config["models"].values(), *config["algorithms"].values()]
        files = {*usersource.named_files(entries)}
        for path in [path for path in files if path.suffix == ".py"]:
            files.update(usersource.imported_files(path))
        for entry in entries:
            files.update(_declared_files(entry.get("depends", [])))
        for model in self._plan.models.values():
            files.update(model.files, model.simulator.files if model.simulator else [])
        return dict(sorted((os.path.relpath(p.resolve()), file_fingerprint(p)) for p in files))

    @cached_property
    def tables(self) -> str:
        config = self._plan.resolved_config() | {"resources": None, "batch_size": None}
        verdicts = self._verdicts(self._plan.batched)
        verdicts += [self.observed_evidence(*pair) for pair in self._plan.weighed_pairs]
        return fingerprint(verdicts, config, self.files, _sbcflow_code("report"))

    def figures(self, group: Group) -> str:
        cells = self._plan.groups[group]
        looks = [self._plan.looks[cell.algorithm] for cell in cells]
        return fingerprint(self._verdicts(cells), looks, _sbcflow_code())

    @cached_property
    def report(self) -> str:
        return fingerprint(self.tables, _sbcflow_code())

    def _observed(self, name: str) -> str:
        plan, study, model = self._plan, self._plan.study, self._plan.models[name]
        sizes = [] if "prior" in plan.derived_parts(name) else plan.sizes(name)
        return fingerprint(
            [self._simulator(name), _with_files(model.entry.observed), model.fingerprint],
            [plan.seeds(name, None, 0), sizes, study.rank_draws, study.timeout],
            model.requires_fast_engine,
        )

    def observed_evidence(self, name: str, algorithm: str) -> str:
        method = self.algorithm(name, self._plan.algorithm_on(name, algorithm))
        generation = self._inputs.generation(name, algorithm)
        return fingerprint(self._observed(name), method, generation, _sbcflow_code("report"))

    def reference(self, name: str) -> str:
        """This covers a model's own reference, and through its simulator any `exact_posterior`."""
        tried = [self.algorithm(name, each) for each in self._plan.reference_algorithms(name)]
        choice = self._plan.study.models[name].reference
        return fingerprint(self._observed(name), choice, tried, _sbcflow_code("report"))

    def _observed_with_reference(self, name: str) -> str:
        source = self._plan.reference_model(name)
        return fingerprint(self._observed(name), source and [source, self.reference(source)])

    @cached_property
    def observed_pages(self) -> dict[Pair, str]:
        """Each fit to observed data has a fingerprint of all that its folder shows."""
        pages = {}
        for name, algorithm in self._plan.observed_pairs:
            entry = self._plan.study.models[name]
            pages[name, algorithm] = fingerprint(
                [name, self._observed_with_reference(name), _with_files(entry.held_out)],
                [algorithm, self.algorithm(name, self._plan.algorithm_on(name, algorithm))],
                [entry.predictor, self._inputs.generation(name, algorithm), _sbcflow_code()],
                [entry.seeds, self._plan.looks[algorithm]],
            )
        for name in filter(None, map(self._plan.reference_model, self._plan.observed_models)):
            entry = self._plan.study.models[name]
            pages[name, REFERENCE] = fingerprint(
                [name, self.reference(name), _with_files(entry.held_out), entry.predictor],
                [self._inputs.generation(name, REFERENCE), _sbcflow_code()],
            )
        return pages

    @cached_property
    def observed_tables(self) -> str:
        return fingerprint(self._plan.study.name, list(self.observed_pages.values()))
