"""A model that is a Python function, in a library such as PyMC or NumPyro.

Planning never runs the function, nor imports its library: the processes that plan go on to fork,
which JAX does not survive once it has begun to compute.
"""

import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from sbcflow.config.study import ModelEntry
from sbcflow.core import usersource
from sbcflow.core.coordinates import Coordinates
from sbcflow.core.errors import NoEvidence, UserError, listed, unknown
from sbcflow.core.inputs import package_version
from sbcflow.core.records import fingerprint
from sbcflow.core.usercode import UserFile
from sbcflow.core.values.files import read_text_variables
from sbcflow.models.embedded.bound import EmbeddedBound, quietly
from sbcflow.models.embedded.compiled import Traced, Tracer
from sbcflow.models.embedded.derivation import EmbeddedDerivation
from sbcflow.models.embedded.outcomes import is_another_model, names_in_data
from sbcflow.models.embedded.outline import Outline
from sbcflow.models.embedded.swapping import observed_in, with_new_outcomes, with_outcomes
from sbcflow.models.model import Model, Values

# Raise this when a seed would give other simulations or draws in an embedded library.
_VERSION = 1


class EmbeddedModel(Model):
    has_program = is_python = True
    derivation: EmbeddedDerivation | None = None
    imports: ClassVar[tuple[str, ...]]
    """A model's file is known by importing one of these. The first is the library itself."""
    companions: ClassVar[Mapping[str, str]]
    """The package that has each method which the library itself lacks."""
    tracer: ClassVar[str]
    """The library's `Tracer`, as `module:name`."""

    def __init__(self, entry: ModelEntry, builds: Path, original: Self | None = None) -> None:
        super().__init__(entry)
        self._path, self._original = Path(str(entry.program)), original
        self._example: Values | None = None
        self._latest: list[tuple[Values, Traced]] = []
        if entry.simulator_kind == "derived":
            self.derivation = original.derivation if original else EmbeddedDerivation(self)

    def _require(self, package: str) -> None:
        # ArviZ lists NumPyro as imported, and looking for it would then really import it.
        if package not in sys.modules and not importlib.util.find_spec(package):
            raise UserError(
                f"{self._path} needs the package {package.replace('_', '-')}, which is not "
                f'installed. Install it with: pip install "sbcflow[{self.engine}]"'
            )

    def install(self) -> None:
        for package in {self.imports[0], *usersource.imported_packages(self._path)}:
            if package in self.imports:
                self._require(package)

    def require_method(self, method: str) -> None:
        if method not in self.settings:
            raise UserError(f"{self.library} has no {method}. It has {listed(self.settings)}.")
        self._require(self.companions.get(method, self.imports[0]))

    def versions(self) -> dict[str, str]:
        return {name: found for name in self.density_packages if (found := package_version(name))}

    def _import(self) -> type[Tracer]:
        """Import the libraries before the user's file does, whose every read is logged."""
        self.install()
        with quietly():
            for package in sorted(usersource.imported_packages(self._path) & {*self.imports}):
                importlib.import_module(package)
            return pkgutil.resolve_name(self.tracer)

    def warm_up(self) -> None:
        self._import()

    @cached_property
    def _tracer(self) -> Tracer:
        if self._original:
            return self._original._tracer
        return self._import()(partial(UserFile, self._path))  # type: ignore[call-arg]

    @cached_property
    def fingerprint(self) -> str:
        usersource.require(self._path, "model")
        code = usersource.code_of(self._path)
        # Where outcomes are swapped, the rest of the model is what the observed data made it.
        fixed = [self.data_in_files, self.entry.outcomes] if self.derivation else None
        return fingerprint(code, self._text, fixed, self.versions(), self.is_joined, _VERSION)

    @property
    def files(self) -> Sequence[Path]:
        return [self._path, *usersource.imported_files(self._path)]

    @cached_property
    def data_in_files(self) -> Values:
        return self.read(self.entry.data) | self.read(self.entry.observed)

    @cached_property
    def _text(self) -> Values:
        """The data that are words, such as labels. Every dataset has those of the model's files."""
        entry = self.entry
        text: Values = {}
        for file in filter(None, [entry.data, entry.observed, entry.held_out]):
            self.read(file)  # it names any fault in the file
            found = read_text_variables(Path(file))
            if file == entry.held_out and (other := [k for k in found if found[k] != text.get(k)]):
                raise UserError(
                    f"{file}: '{other[0]}' is text, which must be the same as in the observed "
                    "data. Give it as whole numbers in both files."
                )
            text |= found
        return text

    def trace(self, data: Values) -> Traced:
        """Run the user's function on some data."""
        with quietly():
            return self._tracer.trace(self._text | data, is_joined=self.is_joined)

    @cached_property
    def base(self) -> Traced:
        """The model on the data in its files."""
        return self.trace(self.data_in_files)

    def _swapped(self, data: Values) -> Traced | None:
        if not (derivation := self.derivation) or not (found := derivation.found).can_be_swapped:
            return None
        swapped = with_outcomes(self.base, self.data_in_files, data, found)
        if not self.is_joined:
            return swapped
        names = {name: derivation.new_outcomes[key] for name, key in found.names.items()}
        return with_new_outcomes(swapped, data, names)

    def traced(self, data: Values) -> Traced:
        """Give the model on a dataset. The last two are kept: the example, and one made from it."""
        if not (found := next((each for key, each in self._latest if key is data), None)):
            found = self._swapped(data) or self.trace(data)
        self._latest = [*(pair for pair in self._latest if pair[0] is not data), (data, found)][-2:]
        return found

    def look_at(self, data: Values) -> None:
        self._example = data

    @property
    def _outline(self) -> Outline:
        if self.derivation or self._example is None:
            return self.base.compiled.outline
        return self.traced(self._example).compiled.outline

    @property
    def parameters(self) -> list[str]:
        return list(self._outline.parameters)

    @property
    def derived(self) -> list[str]:
        outline = self._outline
        has_log_lik = self.derives("log_lik") if self.derivation else not outline.potentials
        return list(dict.fromkeys([*outline.deterministics, *(["log_lik"] if has_log_lik else [])]))

    @property
    def data_names(self) -> list[str]:
        data = self.data_in_files | (self._example or {})
        added = self.outcomes if self.derivation else []
        return list(dict.fromkeys([*filter(self._tracer.takes, data), *added]))

    @property
    def outcomes(self) -> list[str]:
        if self.derivation:
            new = self.derivation.new_outcomes
            return list(new.values() if self.is_joined else new)
        if self.entry.outcomes is not None or (data := self._example) is None:
            return self.entry.outcomes or []
        return list(names_in_data(self.traced(data).given.observed, data, data).values())

    def require_evidence(self, data: Values) -> None:
        if flat := self.traced(data).compiled.outline.flat:
            raise NoEvidence(
                f"{self.entry.program} has the parameter `{flat[0]}`, whose prior is flat and so "
                "improper. The model then has no evidence. Give the parameter a proper prior."
            )

    def is_scalar(self, name: str) -> bool:
        return self._outline.parameters.get(name) == ()

    def coordinates(self, data: Values) -> Coordinates:
        found = dict(self.traced(data).coordinates)
        names = self.derivation.found.names if self.derivation else {}
        return found | {key: found[name] for name, key in names.items() if name in found}

    def suspects(self, variable: str | None, drift: int) -> list[str]:
        lines = self._path.read_text(encoding="utf-8").splitlines()
        is_named = re.compile(rf"""["']{re.escape(variable or "")}["']""").search
        found = [f"line {n}, `{line.strip()}`" for n, line in enumerate(lines, 1) if is_named(line)]
        return [f"In {self._path}, see {found[0]}"] if variable and found else []

    @cached_property
    def given_data(self) -> Values:
        return self._original.given_data if self._original else super().given_data

    def complete_data(self, data: Values) -> Values:
        """With a derived simulator, the data gain the observed values that they do not hold."""
        self.look_at(data)
        if not self.derivation or not (found := self.derivation.found).can_be_swapped:
            return data
        observed = observed_in(data, found.names, self.base.given.observed)
        observed = observed or self.trace(data).given.observed
        return data | {found.names[k]: v if v.ndim else v.item() for k, v in observed.items()}

    def check_truth(self, truth: Values, data: Values, stored: Sequence[str]) -> None:
        shapes = self._outline.parameters | self._outline.deterministics
        for name in stored:
            if name not in shapes:
                raise UserError(f"truth: {unknown('variable', name, shapes)}")
            if (shape := np.shape(truth[name])) != shapes[name]:
                raise UserError(
                    f"'{name}' has shape {shape} in truth, but {shapes[name]} in the model."
                )

    def differs_when_loaded_again(self, data: Values) -> bool:
        again = type(self)(self.entry, Path())
        one, other = (each.trace(data) for each in (self._original or self, again))
        return is_another_model(one, other)

    def assumptions(self) -> list[str]:
        return self.derivation.assumptions() if self.derivation else []

    def joined(self) -> Self:
        return type(self)(self.entry, Path(), self)

    @property
    def is_joined(self) -> bool:
        return self._original is not None

    def bind(self, data: Values, scratch: Path) -> EmbeddedBound:
        return EmbeddedBound(self, data, scratch)
