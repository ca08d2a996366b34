"""Choose the library that a model's entry in the config is written for."""

from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.core import usersource
from sbcflow.core.errors import UserError, listed
from sbcflow.models.embedded import objects
from sbcflow.models.embedded.model import EmbeddedModel
from sbcflow.models.model import Model
from sbcflow.models.numpyro.model import NumpyroModel
from sbcflow.models.pymc.model import PymcModel
from sbcflow.models.stan.model import StanModel

# By the key of the entry that names the program. A new library adds its line here.
EMBEDDED: dict[str, type[EmbeddedModel]] = {"pymc": PymcModel, "numpyro": NumpyroModel}
LIBRARIES: dict[str, type[StanModel | EmbeddedModel]] = {"stan": StanModel, **EMBEDDED}
_KEYS_BY_IMPORT = {name: key for key, each in EMBEDDED.items() for name in each.imports}
A_PROGRAM = f"a program, under one of the keys {', '.join(LIBRARIES)}"
PACKAGES = ("cmdstanpy", "stanli", "bridgestan")
"""Every study's provenance names the versions of these."""


def open_model(entry: ModelEntry, builds: Path) -> Model:
    """Open the model that an entry describes. Whatever it builds goes into the folder `builds`."""
    for key, library in LIBRARIES.items():
        if getattr(entry, key):
            return library(entry, builds)
    return Model(entry)


def write_program(model: object, *, has_data: bool) -> Path:
    """Write a library's model, or a function that makes one, to a file that a study can name."""
    if not (packages := objects.packages_of(model) & {*_KEYS_BY_IMPORT}):
        raise UserError(
            f"{model!r:.60} is no file, no model of {listed(_KEYS_BY_IMPORT)}, and no function "
            "that uses one of those."
        )
    if objects.is_a_function(model) and not has_data:
        raise UserError("a model that is a function needs its data, as the second argument.")
    return objects.write_object(model, packages)


def program_key(path: Path) -> str:
    """Give the key under which a model's entry names a program in this file."""
    if path.suffix != ".py":
        return "stan"
    imported = usersource.imported_packages(path)
    for package, key in _KEYS_BY_IMPORT.items():  # PyMC is first, since it can sample with NumPyro
        if package in imported:
            return key
    raise UserError(f"{path} imports none of {listed(_KEYS_BY_IMPORT)}: its library is not known.")


def open_program(path: Path, observed: Path | None = None) -> Model:
    """Open a program that is in no study yet. With observed data, it has a derived simulator."""
    source = {"observed": str(observed)} if observed else {"simulator": str(path)}
    return open_model(ModelEntry.model_validate({program_key(path): str(path)} | source), Path())
