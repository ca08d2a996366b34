"""A model that is a Stan program."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed, UserError
from sbcflow.core.records import write_text
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names, columns_of
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel, Columns, Model, Values
from sbcflow.models.stan import declared, sources, statements
from sbcflow.models.stan.cmdstan import advi, install, laplace, nuts, pathfinder
from sbcflow.models.stan.cmdstan.generator import generate
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.cmdstan.script import SCRIPT, Script
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.constraints import check_constraints
from sbcflow.models.stan.stanli.agreement import check_density
from sbcflow.models.stan.stanli.density import Density
from sbcflow.models.stan.stanli.interpreted import Interpreted

_METHODS = {"nuts": nuts, "advi": advi, "laplace": laplace, "pathfinder": pathfinder}


class StanModel(Model):
    library = "Stan"
    has_program = True
    density_packages = ("stanli", "bridgestan", "numpy")

    def __init__(self, entry: ModelEntry, builds: Path) -> None:
        super().__init__(entry)
        self._builds, self.cores = builds, 1
        if entry.simulator_kind == "program" and entry.simulator != entry.stan:
            self.simulator = StanModel(entry.model_copy(update={"stan": entry.simulator}), builds)

    @cached_property
    def program(self) -> Program:
        return Program(self.entry, self._builds)

    @cached_property
    def interpreted(self) -> Interpreted:
        return Interpreted(self.entry)

    @cached_property
    def _code(self) -> str:
        return statements.code_of(self.entry)

    @cached_property
    def _variables(self) -> declared.Variables:
        return self.program.declarations["inputs"] | declared.outputs(self.program.declarations)

    @cached_property
    def fingerprint(self) -> str:
        return self.program.fingerprint

    @cached_property
    def builds(self) -> list[Program]:
        return [self.program]

    @cached_property
    def files(self) -> list[Path]:
        return sources.source_files(self.entry)

    @cached_property
    def data_names(self) -> list[str]:
        return list(self.program.declarations["inputs"])

    @cached_property
    def outcomes(self) -> list[str]:
        """A variate such as `log_y` stands for the data that it is made from, if that is clear."""
        if self.entry.outcomes is not None:
            return self.entry.outcomes
        found = statements.variates(self._code)
        transformations = statements.block(self._code, "transformed data")
        sizes = {name for name in self.data_names if re.match(r"int\b", self.declaration(name))}
        for variate in found - {*self.data_names}:
            used = statements.computed_from(transformations, variate) & {*self.data_names} - sizes
            found |= used if len(used) == 1 else set()
        return [name for name in self.data_names if name in found]

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.program.declarations["parameters"])

    @cached_property
    def derived(self) -> list[str]:
        return list(declared.outputs(self.program.declarations))[len(self.parameters) :]

    @cached_property
    def may_never_end(self) -> bool:
        return bool(re.search(r"\bwhile\b", self._code))

    def install(self) -> None:
        install.activate()

    def versions(self) -> dict[str, str]:
        return {"cmdstan": install.cmdstan_version()}

    def declaration(self, name: str) -> str:
        return self._variables.get(name, {}).get("text", "")

    def is_scalar(self, name: str) -> bool:
        return name in self._variables and not self._variables[name]["dimensions"]

    def may_be_positive(self, name: str) -> bool:
        text = self.declaration(name)
        has_only_a_floor = re.search(r"<\s*lower\b", text) and "upper" not in text
        return bool(has_only_a_floor) or "positive_ordered" in text

    def typed(self, values: Values, names: Sequence[str]) -> Values:
        return declared.conform_values(values, {name: self._variables[name] for name in names})

    def complete_data(self, data: Values) -> Values:
        return declared.conform_data(data, self.program.declarations)

    def check_truth(self, truth: Values, data: Values, stored: Sequence[str]) -> None:
        declared.check_truth({name: truth[name] for name in stored}, self.program.declarations)
        check_constraints(truth, data, declared.outputs(self.program.declarations))

    def draw(self, rng: np.random.Generator, given: Values) -> tuple[Values, Values]:
        """What this model declares as data is the dataset. Its other variables are the truth."""
        if not isinstance(self.simulator, StanModel) or self.simulator.parameters:
            raise UserError("a Stan simulator has no parameters: it draws with _rng functions.")
        values = generate(self.simulator.program, given, int(rng.integers(2**31)))
        truth = {name: values[name] for name in self.parameters + self.derived if name in values}
        return truth, {k: v for k, v in (given | values).items() if k in self.data_names}

    def prepare(self, cores: int, *, needs_density: bool) -> None:
        self.cores = cores
        self.program.declarations  # noqa: B018 (stanc runs once, and off the clock)
        if needs_density:
            self.interpreted  # noqa: B018 (as does stanli's translation)

    def bind(self, data: Values, scratch: Path) -> "BoundStanModel":
        return BoundStanModel(self, data, scratch)

    def write_script(self, folder: Path, files: Mapping[str, str]) -> str:
        for name, text in files.items():
            write_text(folder / name, text)
        if not (folder / SCRIPT).exists():  # a fit that hung has written it already
            return ""
        shutil.copy(self.program.path, folder / "model")
        return (folder / SCRIPT).read_text()


class BoundStanModel(BoundModel):
    """CmdStan runs Stan's algorithms and gives the ranked values. stanli gives `density`."""

    model: StanModel

    def __init__(self, model: StanModel, data: Values, scratch: Path) -> None:
        super().__init__(model, data, scratch)
        self.cmdstan = Session(model.program, data, scratch, model.cores, self._note_complaint)

    def _note_complaint(self, complaint: str, is_outside_bounds: bool) -> None:
        self.complaint, self.is_outside_bounds = complaint, is_outside_bounds

    def keep_script(self, folder: Path | None) -> None:
        self.cmdstan.script = Script(self.cmdstan.folder, folder, self.model.cores)
        self.script_files = self.cmdstan.script.files

    def run(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        return _METHODS[method].fit(self.cmdstan, settings, draws, seed)

    def density(self, seed: int) -> Density:
        return Density(self.model.interpreted, self.data, seed)

    def check_density(self, seed: int) -> bool:
        return check_density(self.model.interpreted, self.cmdstan, seed)

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        return self.cmdstan.log_density(names, rows, seed)

    def will_need_density(self, names: Names, row: Floats) -> None:
        self.cmdstan.will_need_density(names, row)

    def variables_at(self, parameters: Values, seed: int) -> Columns:
        return self.cmdstan.variables_at(parameters, seed)

    def derive(self, variable: str, names: Names, rows: Floats, seed: int) -> Columns:
        if variable in self.model.program.declarations["generated quantities"]:
            return self.cmdstan.generated(names, rows, seed)
        # CmdStan gives transformed parameters only at one point for each process.
        parameters, found = shaped(names, rows, self.model.parameters), {}
        for draw in range(len(rows)):
            with suppress(FitFailed):
                names, found[draw] = self.variables_at(one_draw(parameters, draw), seed)
        if not found:
            raise FitFailed("It refuses every draw. The data must leave the parameters' sizes be.")
        refused = np.full(len(names), np.nan)
        values = np.array([found.get(draw, refused) for draw in range(len(rows))])
        # The generated quantities are left out, since every process had the same random numbers.
        kept = columns_of(names, self.model.program.declarations["transformed parameters"])
        return tuple(names[column] for column in kept), values[:, kept]

    def explain_nan(self, names: Names, rows: Floats, seed: int) -> None:
        """A sampler's console mixes the errors of generated quantities with its own rejections."""
        if self.model.program.declarations["generated quantities"]:
            with suppress(FitFailed):
                self.cmdstan.generated(names, rows, seed)
