"""Choose the library that a model's entry in the config is written for."""

from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.models.model import Model
from sbcflow.models.stan.model import StanModel

# By the key of the entry that names the program. A new library adds its line here.
LIBRARIES = {"stan": StanModel}
PROGRAM_KEY = " or ".join(LIBRARIES)
A_PROGRAM = f"a {' or '.join(each.library for each in LIBRARIES.values())} program"
PACKAGES = ("cmdstanpy", "stanli", "bridgestan")
"""Every study's provenance names the versions of these."""


def library_of(entry: ModelEntry) -> type[Model]:
    return next((each for key, each in LIBRARIES.items() if getattr(entry, key)), Model)


def open_model(entry: ModelEntry, builds: Path) -> Model:
    """Open the model that an entry describes. Whatever it builds goes into the folder `builds`."""
    for key, library in LIBRARIES.items():
        if getattr(entry, key):
            return library(entry, builds)
    return Model(entry)


def program_key(_: Path) -> str:
    """Give the key under which a model's entry names a program in this file."""
    return PROGRAM_KEY


def open_program(path: Path, observed: Path | None = None) -> Model:
    """Open a program that is in no study yet. With observed data, it has a derived simulator."""
    source = {"observed": str(observed)} if observed else {"simulator": str(path)}
    return open_model(ModelEntry.model_validate({program_key(path): str(path)} | source), Path())
