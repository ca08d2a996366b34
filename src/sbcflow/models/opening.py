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


def open_model(entry: ModelEntry, builds: Path) -> Model:
    """Open the model that an entry describes. Whatever it builds goes into the folder `builds`."""
    for key, library in LIBRARIES.items():
        if getattr(entry, key):
            return library(entry, builds)
    return Model(entry)


def open_program(path: Path) -> Model:
    """Open a program that is in no study yet, in order to read its declarations."""
    return open_model(ModelEntry(stan=str(path), simulator=str(path)), Path())
