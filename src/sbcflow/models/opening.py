"""Choose the library that a model's entry in the config is written for."""

from collections.abc import Collection
from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.core import usersource
from sbcflow.core.errors import UserError
from sbcflow.models.embedded.model import EmbeddedModel
from sbcflow.models.model import Model
from sbcflow.models.numpyro.model import NumpyroModel
from sbcflow.models.pymc.model import PymcModel
from sbcflow.models.stan.model import StanModel

# By the key of the entry that names the program. A new library adds its line here.
EMBEDDED: dict[str, type[EmbeddedModel]] = {"pymc": PymcModel, "numpyro": NumpyroModel}
LIBRARIES: dict[str, type[StanModel | EmbeddedModel]] = {"stan": StanModel, **EMBEDDED}
A_PROGRAM = f"a program, under one of the keys {', '.join(LIBRARIES)}"
PACKAGES = ("cmdstanpy", "stanli", "bridgestan")
"""Every study's provenance names the versions of these."""


def open_model(entry: ModelEntry, builds: Path) -> Model:
    """Open the model that an entry describes. Whatever it builds goes into the folder `builds`."""
    for key, library in LIBRARIES.items():
        if getattr(entry, key):
            return library(entry, builds)
    return Model(entry)


def key_of_packages(packages: Collection[str]) -> str | None:
    """Give the key of the first library that one of these packages belongs to."""
    return next((k for k, each in EMBEDDED.items() if {*each.imports} & {*packages}), None)


def program_key(path: Path) -> str:
    """Give the key under which a model's entry names a program in this file."""
    if path.suffix != ".py":
        return "stan"
    if key := key_of_packages(usersource.imported_packages(path)):
        return key
    packages = ", ".join(name for each in EMBEDDED.values() for name in each.imports)
    raise UserError(f"{path} imports none of {packages}, so its library is not known.")


def open_program(path: Path, observed: Path | None = None) -> Model:
    """Open a program that is in no study yet. With observed data, it has a derived simulator."""
    source = {"observed": str(observed)} if observed else {"simulator": str(path)}
    return open_model(ModelEntry.model_validate({program_key(path): str(path)} | source), Path())
