"""A model that is a Stan program."""

import copy
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import EngineFailed, NotDerivable, UserError
from sbcflow.core.inputs import package_version
from sbcflow.core.records import fingerprint, write_text
from sbcflow.models.model import OTHER_ENGINE, Model, Values
from sbcflow.models.stan import declared, sources
from sbcflow.models.stan.bound import BoundInCmdStan, BoundInStanli
from sbcflow.models.stan.cmdstan import build, install
from sbcflow.models.stan.cmdstan.generator import generate
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.cmdstan.script import SCRIPT
from sbcflow.models.stan.constraints import check_constraints
from sbcflow.models.stan.derive.derivation import StanDerivation
from sbcflow.models.stan.stanli.forms import Form, form_for, what_stanli_lacks
from sbcflow.models.stan.stanli.interpreted import Interpreted, rewritten
from sbcflow.models.stan.syntax import queries
from sbcflow.models.stan.syntax.source import whole_program
from sbcflow.models.stan.syntax.suspects import suspects

# Raise this when a seed would give other draws in stanli: it outdates the fits made there.
_STANLI_ENGINE_VERSION = 1


class StanModel(Model):
    library = "Stan"
    has_program = True
    density_packages = ("stanli", "bridgestan", "numpy")
    engine = "cmdstan"
    derivation: StanDerivation | None = None

    def __init__(self, entry: ModelEntry, builds: Path) -> None:
        super().__init__(entry)
        self._builds, self.cores = builds, 1
        self._form: Form | None = None
        self._original: StanModel | None = None
        self._in_stanli: dict[Form, StanModel] = {}
        self.interpreted = cache(partial(Interpreted, entry))
        if entry.simulator_kind == "program" and entry.simulator != entry.stan:
            self.simulator = StanModel(entry.model_copy(update={"stan": entry.simulator}), builds)
        if entry.simulator_kind == "derived":
            self.derivation = StanDerivation(self)

    def variant(self, *, file: str = "", code: str = "") -> "StanModel":
        """Open a file, or a rewrite of this program, with this one's options.

        No job builds it. If it must be compiled after all, it is run from the shared cache.
        """
        entry = self.entry.model_copy(update={"stan": file})
        written = sources.WrittenEntry.model_construct(**vars(self.entry), code=code)
        return StanModel(entry if file else written, build.cached_programs())

    def joined(self) -> "StanModel":
        assert self.derivation is not None
        entry, new = self.derivation.programs["joined"].entry, self.derivation.new_outcomes
        joined = StanModel(entry.model_copy(update={"outcomes": [*new.values()]}), self._builds)
        joined.derivation, joined._original = self.derivation, self
        return joined

    @property
    def is_joined(self) -> bool:
        return self._original is not None

    @cached_property
    def given_data(self) -> Values:
        return self._original.given_data if self._original else super().given_data

    def on_fast_engine(self, settings: Settings) -> "StanModel":
        if self.entry.engine == "cmdstan":
            return self
        if lack := what_stanli_lacks(self.entry, settings):
            self.refuse_if_required(lack)
            return self
        if (form := form_for(settings)) not in self._in_stanli:
            self.program  # noqa: B018 (the copy shares it)
            fast = self._in_stanli[form] = copy.copy(self)
            fast.engine, fast.trusted, fast._form = "stanli", self, form
            fast.engine_variant = f"{form}-{package_version('stanli')}"
        return self._in_stanli[form]

    @property
    def requires_fast_engine(self) -> bool:
        return self.entry.engine == "stanli"

    def refuse_if_required(self, lack: str) -> None:
        """Under `engine: stanli`, what stanli lacks is an error. Otherwise CmdStan stands in."""
        if self.requires_fast_engine:
            raise UserError(f"stanli cannot run this: {lack}. {OTHER_ENGINE}")

    @cached_property
    def engine_fingerprint(self) -> str | None:
        if self._form is None:
            return None
        code: list[str] = []
        with suppress(EngineFailed):
            code += [rewritten(self.entry, form) for form in (self._form, self._form.with_jacobian)]
        return fingerprint(code, self.engine_variant, _STANLI_ENGINE_VERSION)

    @cached_property
    def program(self) -> Program:
        return Program(self.entry, self._builds)

    @cached_property
    def _code(self) -> str:
        return whole_program(self.entry)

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
        if self.entry.outcomes is not None:
            return self.entry.outcomes
        if self.derivation:
            with suppress(NotDerivable):
                return self.derivation.outcomes
        return queries.outcomes(self._code, self.data_names)

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.program.declarations["parameters"])

    @cached_property
    def unit_vectors(self) -> list[str]:
        return [name for name in self.parameters if "unit_vector" in self.declaration(name)]

    @cached_property
    def derived(self) -> list[str]:
        return list(declared.outputs(self.program.declarations))[len(self.parameters) :]

    @cached_property
    def may_never_end(self) -> bool:
        return queries.may_never_end(self._code)

    def install(self) -> None:
        install.activate()

    def versions(self) -> dict[str, str]:
        return {"cmdstan": install.cmdstan_version()}

    def declaration(self, name: str) -> str:
        return self._variables.get(name, {}).get("text", "")

    def suspects(self, variable: str | None, drift: int) -> list[str]:
        return suspects(self.entry, variable, drift, self.outcomes)

    def is_scalar(self, name: str) -> bool:
        return name in self._variables and not self._variables[name]["dimensions"]

    def may_be_positive(self, name: str) -> bool:
        return queries.may_be_positive(self.declaration(name))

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

    def warm_up(self) -> None:
        """Each of these parses or translates a text, and the results are kept by their texts."""
        self.prepare(self.cores, needs_density=False)
        self.may_never_end, self.engine_fingerprint  # noqa: B018

    def prepare(self, cores: int, *, needs_density: bool) -> None:
        self.cores = cores
        self.program.declarations  # noqa: B018 (stanc runs once, and off the clock, as does stanli)
        self.derives("log_lik")
        forms = [self._form, self._form.with_jacobian] if self._form else []
        for form in [*forms, Form.AS_WRITTEN] if needs_density else forms:
            with suppress(EngineFailed):  # the fit meets this again
                self.interpreted(form)

    def bind(self, data: Values, scratch: Path) -> BoundInCmdStan:
        if self._form is None:
            return BoundInCmdStan(self, data, scratch)
        return BoundInStanli(self, self._form, data, scratch)

    def write_script(self, folder: Path, files: Mapping[str, str]) -> str:
        for name, text in files.items():
            write_text(folder / name, text)
        if not (folder / SCRIPT).exists():  # a fit that hung has written it already
            return ""
        shutil.copy(self.program.path, folder / "model")
        return (folder / SCRIPT).read_text()
