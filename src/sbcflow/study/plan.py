"""What a study's config asks for: its models, its algorithms, its cells and its references."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sbcflow.algorithms import BUILT_IN, Algorithm, completed, resolve
from sbcflow.config.between import Choice, with_candidates
from sbcflow.config.fields import validate
from sbcflow.config.grid import ALONE, Cell, Size, Terms, expand_grid
from sbcflow.config.posterior import with_posterior_models
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.config.study import Study
from sbcflow.config.sweeps import with_sweeps_expanded
from sbcflow.core import usersource
from sbcflow.core.errors import NotDerivable, UserError, blaming, unknown
from sbcflow.core.seeds import Seeds
from sbcflow.core.values.files import dataset_files
from sbcflow.models.derivation import Part
from sbcflow.models.model import Build, Model
from sbcflow.models.opening import open_model
from sbcflow.study.colours import looks

type Group = tuple[str, Size]  # a model and an N
type Pair = tuple[str, str]  # a model and an algorithm

# The second is run only if the first has divergences.
_LONG_NUTS = [{"iter_sampling": 2500, "adapt_delta": delta} for delta in (0.95, 0.99)]
_REFERENCE_TIMEOUTS = 20  # a reference is a much longer fit
# The model check is batched and stored as a cell is, under a name that no config can give.
MODEL_CHECK = Algorithm("@model_check", "nuts", NutsSettings())
_MODEL_CHECK_TEST = {"alpha": 0.001, "rank_draws": 19, "stop_early": True, "strict": False}
_LEAST_FOR_A_MODEL_CHECK = 200
_FOR_A_MODEL_CHECK_OF_AUTO = 1000  # most cells stop far short of their cap
_CHECKED_SIMULATIONS = 5
_TIMED_SIMULATIONS, _SIMULATIONS_FOR_A_TIMED_ONE = 4, 100


class Fitting(NamedTuple):
    """This holds all that some fits have in common, which is everything but their datasets.

    `name` is the model's name in the config. `variables` are those that are kept and checked; None
    means all that the truth has.
    """

    name: str
    model: Model
    algorithm: Algorithm
    purpose: Literal["simulated", "observed", "reference"]
    variables: list[str] | None
    rank_draws: int
    N: Size = None
    engine_note: str = ""
    """Why the model is not on the fast engine that was planned for it, if it is not."""
    is_of_a_choice: bool = False
    """Whether the fits are those of a `between` block, which give an evidence and no ranks."""

    @property
    def needs_density(self) -> bool:
        algorithm = self.algorithm
        return algorithm.needs_program if self.is_of_a_choice else algorithm.needs_density

    @property
    def engine(self) -> str:
        """The name of what makes the draws."""
        return self.model.engine if self.algorithm.method.is_of_the_library else "python"

    @property
    def is_model_check(self) -> bool:
        return self.algorithm is MODEL_CHECK

    @property
    def has_fast_draws(self) -> bool:
        """Whether a fast engine makes the draws, and does not only evaluate them."""
        return self.algorithm.method.is_of_the_library and self.model.trusted is not None

    def on_trusted_engine(self, objection: str = "") -> "Fitting":
        """Leave the fast engine. An `objection` to it finishes a sentence that starts with it."""
        fast, trusted = self.model, self.model.trusted or self.model
        note = objection and f"{fast.engine} {objection} So {trusted.engine} took its place."
        return self._replace(model=trusted, engine_note=note)


class Plan:
    """A plan validates a config, and works out from it what must be built and fitted."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._given = with_sweeps_expanded(validate(Study, config), completed)
        with_twins, self.origins = with_posterior_models(self._given)
        self.study, self.candidates = with_candidates(with_twins)
        study, known = self.study, [*self.study.algorithms, *BUILT_IN]
        self.folder = Path("results", study.name)
        self._blocks = expand_grid(study, known)
        counts = {cell: block.most_simulations for cell, block in self._blocks.items()}
        self.cells = {cell: n for cell, n in counts.items() if cell.model not in self.candidates}
        self.choices = {
            Choice(self.candidates[cell.model].between, cell.algorithm, cell.N): count
            for cell, count in counts.items()
            if cell not in self.cells
        }
        self.fitted = self.cells | counts
        """The cells, and after them those of the choices' candidates."""
        self.groups: dict[Group, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            self.groups[cell.model, cell.N].append(cell)
        builds = self.folder / "work" / "programs"
        self.models = {name: open_model(entry, builds) for name, entry in study.models.items()}
        for twin in self.origins:
            if self.models[twin].derivation and not self.has_own(twin, "join"):
                with suppress(NotDerivable):  # only a run that must simulate is stopped by that
                    self.models[twin] = self.models[twin].joined()

        pairs = [(cell.model, cell.algorithm) for cell in self.fitted]
        for name, entry in self._given.models.items():
            if entry.reference_model and entry.reference_model not in study.models:
                choice = unknown("model", entry.reference_model, study.models)
                raise UserError(f"models.{name}.reference_model: {choice}")
            if isinstance(entry.reference, str):
                if entry.reference not in known:
                    choice = unknown("algorithm", entry.reference, known)
                    raise UserError(f"models.{name}.reference: {choice}")
                pairs.append((name, entry.reference))
        self._resolved = {pair: self._resolve(*pair) for pair in dict.fromkeys(pairs)}
        used = {name: algorithm for (_, name), algorithm in self._resolved.items()}
        self.algorithms = {
            name: used.get(name) or self._unused(name) for name in [*study.algorithms, *used]
        }
        """Each algorithm, as one of its models has it. `algorithm_on` has it for a given one."""
        self.looks = looks(self.algorithms)
        self._study_of_model_checks = study.model_copy(update=_MODEL_CHECK_TEST)

    def _resolve(self, model: str, name: str) -> Algorithm:
        entry = self.study.algorithms.get(name, {})
        return resolve(name, entry, self.study.rank_draws, self.models[model])

    def _unused(self, name: str) -> Algorithm:
        """An algorithm that is in no cell must suit the library of at least one model."""
        *others, last = self.models
        for model in others:
            with suppress(UserError):
                return self._resolve(model, name)
        return self._resolve(last, name)

    def algorithm_on(self, model: str, name: str) -> Algorithm:
        """Give an algorithm with the settings that it has in a model's library."""
        if name == MODEL_CHECK.name:
            return MODEL_CHECK
        return self._resolved.get((model, name)) or self._resolve(model, name)

    def resolved_config(self) -> dict[str, Any]:
        """Give the config with every default and every built-in algorithm written out."""
        # What the user gave stays in, since a default may override a built-in name's own setting.
        given = self._given.algorithms
        entries = {k: each.as_entry(given.get(k, {})) for k, each in self.algorithms.items()}
        return self._given.model_dump() | {"algorithms": entries}

    def original(self, name: str) -> str:
        """Give a candidate's model. Any other name stays as it is."""
        return self.candidates[name].model if name in self.candidates else name

    def has_own(self, model: str, *functions: str) -> bool:
        """Tell whether the user has written any of these functions for a model."""
        return any(usersource.defines(self.study.models[model].python_file, f) for f in functions)

    def derived_parts(self, model: str) -> list[Part]:
        """List the parts of a derived simulator that a model's simulations are made by."""
        is_posterior = model in self.origins
        if not self.models[model].derivation or (
            self.has_own(model, "simulate") and not is_posterior
        ):
            return []
        parts: dict[Part, str] = {"joined": "join"} if is_posterior else {"prior": "simulate"}
        parts["replicate"] = "replicate"
        return [part for part, function in parts.items() if not self.has_own(model, function)]

    def is_wholly_derived(self, model: str) -> bool:
        """Tell whether the user wrote no part of what makes a model's simulations."""
        parts, derivation = self.derived_parts(model), self.models[model].derivation
        return bool(derivation and len(parts) == 2 and not any(map(derivation.is_the_users, parts)))

    @cached_property
    def derived_models(self) -> list[str]:
        """These models of the config have no simulator, and so have one derived."""
        names = dict.fromkeys(
            self.origins.get(c.model, self.original(c.model)) for c in self.fitted
        )
        return [name for name in names if self.models[name].derivation]

    def _model(self, name: str, with_program: bool) -> Model:
        """A program that nothing needs is left out, so it is not built and checks no dataset."""
        return self.models[name] if with_program else Model(self.study.models[name])

    def _model_check_size(self, model: str, cells: list[Cell]) -> int:
        """Count the simulations of the check for a model's cells at one N, or give 0 for none."""
        entry = self.study.models[model]
        if not self.study.model_check or not any(self.fitting(c).model.has_program for c in cells):
            return 0
        largest = max(
            min(self.fitted[c], _FOR_A_MODEL_CHECK_OF_AUTO)
            if self.terms(c).is_auto
            else self.fitted[c]
            for c in cells
        )
        wanted = self.study.model_check
        count = max(largest, _LEAST_FOR_A_MODEL_CHECK) if wanted is True else wanted
        if model in self.origins:  # the reference may hold no more truths than the cells need
            return min(count, largest)
        if entry.simulator_kind == "folder":
            return min(count, len(dataset_files(Path(str(entry.simulator)))))
        return count

    @cached_property
    def model_checks(self) -> dict[Cell, int]:
        """Each group whose cells use a program has one, with its number of simulations."""
        groups = defaultdict(list)
        for cell in self.fitted:
            groups[self.original(cell.model), cell.N].append(cell)
        sizes = {group: self._model_check_size(group[0], cells) for group, cells in groups.items()}
        return {Cell(m, MODEL_CHECK.name, size): n for (m, size), n in sizes.items() if n}

    @cached_property
    def batched(self) -> dict[Cell, int]:
        """This has all that is fitted in batches: the model checks, and then the cells."""
        return self.model_checks | self.fitted

    @cached_property
    def dataset_groups(self) -> dict[Group, list[Cell]]:
        """This has all that is fitted in batches, by the model and N whose datasets it takes."""
        groups: dict[Group, list[Cell]] = {}
        for cell in self.fitted | self.model_checks:
            groups.setdefault((cell.model, cell.N), []).append(cell)
        return groups

    def algorithm(self, name: str) -> Algorithm:
        return MODEL_CHECK if name == MODEL_CHECK.name else self.algorithms[name]

    def cost(self, cell: Cell) -> float:
        """Give the rough cost of one of a cell's fits, beside one by ADVI."""
        return 1 if cell in self.model_checks else self.algorithms[cell.algorithm].method.cost

    def study_of(self, cell: Cell) -> Study:
        """Give the study with the level, the ranked draws and the early stop that a cell has."""
        if cell.model in self.candidates:  # it has no ranks to stop on
            return self.study.model_copy(update={"stop_early": False})
        return self._study_of_model_checks if cell.algorithm == MODEL_CHECK.name else self.study

    def terms(self, cell: Cell) -> Terms:
        if cell not in self.cells:  # it is a model check, or a part of a choice
            return ALONE
        return Terms(self._blocks[cell].simulations == "auto", len(self.groups[cell.model, cell.N]))

    def fitting(self, cell: Cell) -> Fitting:
        """Say how a cell's simulations are fitted, provided that its engine passes its check."""
        entry = self.study.models[cell.model]
        algorithm = self.algorithm_on(cell.model, cell.algorithm)
        model = self._model(cell.model, algorithm.needs_program or entry.log_density)
        with blaming(f"models.{cell.model}.engine, for {cell.algorithm}"):
            model = model.on_fast_engine(algorithm.settings)
        variables, rank_draws = entry.variables, self.study_of(cell).rank_draws
        fitting = Fitting(cell.model, model, algorithm, "simulated", variables, rank_draws, cell.N)
        return fitting._replace(is_of_a_choice=cell.model in self.candidates)

    def simulated_model(self, name: str) -> Model:
        """Give the model whose declarations the simulations must agree with."""
        cells = (c for c in self.fitted if name in (c.model, self.original(c.model)))
        algorithms = (self.algorithms[cell.algorithm] for cell in cells)
        is_fitted = any(algorithm.needs_program for algorithm in algorithms)
        model = self.models[name]
        return self._model(name, is_fitted or bool(model.simulator or model.derivation))

    def simulations(self, model: str, size: Size) -> int:
        """A model needs as many datasets at one N as its largest cell or its check has."""
        return max(self.batched[cell] for cell in self.dataset_groups[model, size])

    def checked_simulations(self, cell: Cell) -> range:
        """A cell's fast engine is compared with the trusted one on these simulations."""
        return range(min(self.simulations(cell.model, cell.N), _CHECKED_SIMULATIONS))

    def timed_simulations(self, cell: Cell) -> range:
        """These of a cell's simulations are also fitted by the trusted engine, for their time."""
        count = self.cells.get(cell, 0) if self.fitting(cell).has_fast_draws else 0
        timed = min(count, _TIMED_SIMULATIONS, 2 + count // _SIMULATIONS_FOR_A_TIMED_ONE)
        # A job's first fit also loads the engine, so it is left out if there are enough others.
        return range(1, 1 + timed) if count > timed else range(timed)

    def sizes(self, model: str) -> list[Size]:
        return [size for name, size in self.dataset_groups if name == model]

    def size_before(self, model: str, size: Size) -> Size:
        """Give the model's next smaller N, whose datasets must differ from this one's."""
        sizes = (other for other in self.sizes(model) if other is not None)
        return max((other for other in sizes if size is not None and other < size), default=None)

    def seeds(self, model: str, size: Size, sim: int) -> Seeds:
        return Seeds(self.study.seed, self.study.models[model].datasets or model, size, sim)

    def timeout(self, purpose: str) -> float | None:
        """Give the seconds that one fit may take."""
        if self.study.timeout and purpose == "reference":
            return self.study.timeout * _REFERENCE_TIMEOUTS
        return self.study.timeout

    @cached_property
    def observed_pairs(self) -> list[Pair]:
        """Pair each model that has observed data with each algorithm that the grid gives it."""
        pairs = dict.fromkeys((self.origins.get(c.model, c.model), c.algorithm) for c in self.cells)
        return [pair for pair in pairs if self.study.models[pair[0]].observed]

    @cached_property
    def weighed_pairs(self) -> list[Pair]:
        """Pair candidates with their algorithms, where all of a block's have observed data."""
        entries = self.study.models
        choices = (c for c in self.choices if all(entries[name].observed for name in c.between))
        return list(dict.fromkeys((c.model, c.algorithm) for each in choices for c in each.cells))

    @cached_property
    def observed_models(self) -> list[str]:
        """These models' observed data are fitted, if only to give another model its reference."""
        both = ((name, self.reference_model(name) or name) for name, _ in self.observed_pairs)
        return list(dict.fromkeys(name for names in both for name in names))

    def reference_model(self, name: str) -> str | None:
        """Name the model whose reference this one uses, which may be itself, or give None."""
        source = self.study.models[name].reference_model or name
        return source if self.study.models[source].reference else None

    def reference_algorithms(self, name: str, *, has_exact: bool = False) -> list[Algorithm]:
        """List the algorithms to try in turn for a model's own reference."""
        model, rank_draws = self.models[name], self.study.rank_draws
        if isinstance(model.entry.reference, str):
            return [self.algorithm_on(name, model.entry.reference)]
        if has_exact:
            return [resolve("exact", {}, rank_draws)]
        own_name = model.settings["nuts"].own_name
        entries = ({str(own_name(k)): v for k, v in entry.items()} for entry in _LONG_NUTS)
        return [resolve("nuts", each, rank_draws, model) for each in entries if model.has_program]

    def sources(self, name: str) -> list[str]:
        """Name the models whose simulators make this one's datasets."""
        return self.candidates[name].rivals if name in self.candidates else [name]

    def builds_to_simulate(self, name: str) -> list[Build]:
        simulators = (self.models[source].simulator for source in self.sources(name))
        return [build for simulator in simulators if simulator for build in simulator.builds]

    def builds_to_observe(self, name: str) -> list[Build]:
        return [*self.models[name].builds, *self.builds_to_simulate(name)]

    @cached_property
    def builds(self) -> dict[Path, Build]:
        """This holds everything that must be built for the study, by its path."""
        needed = [build for name in self.observed_models for build in self.builds_to_observe(name)]
        needed += [b for name, _ in self.weighed_pairs for b in self.builds_to_observe(name)]
        for cell in self.fitted:
            needed += [*self.fitting(cell).model.builds, *self.builds_to_simulate(cell.model)]
        return {build.path: build for build in needed}
