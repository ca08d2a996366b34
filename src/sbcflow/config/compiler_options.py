"""Check the options for Stan's compiler and CmdStan's makefile, and spell them as those need."""

from pathlib import Path
from typing import Any

from sbcflow.core.errors import unknown

# The options that CmdStanPy hands to stanc.
_STANC_OPTIONS = (
    *("O", "O0", "O1", "Oexperimental", "allow-undefined", "include-paths", "name"),
    *("use-opencl", "warn-pedantic", "warn-uninitialized"),
)
# The makefile asks only whether these are set.
_CPP_SWITCHES = [f"STAN_{n}" for n in ("THREADS", "MPI", "OPENCL", "NO_RANGE_CHECKS", "CPP_OPTIMS")]


def _switch(value: Any) -> Any:
    """CmdStan takes a switch with any value as on, so every way to say "off" becomes False."""
    return False if str(value).strip().lower() in ("false", "no", "off", "n", "f", "0") else value


def tidy_stanc_options(options: dict[str, Any]) -> dict[str, Any]:
    """Refuse unknown options, and make `include-paths` a list of folders that exist."""
    if wrong := [name for name in options if name not in _STANC_OPTIONS]:
        raise ValueError(unknown("option", wrong[0], _STANC_OPTIONS))
    folders = options.get("include-paths", [])
    folders = folders if isinstance(folders, list) else str(folders).split(",")
    if missing := [folder for folder in folders if not Path(folder).is_dir()]:
        raise ValueError(f"include-paths: no folder '{missing[0]}'.")
    tidied = {
        name: value if name in ("include-paths", "name") else _switch(value)
        for name, value in options.items()
    }
    return tidied | {"include-paths": folders} if folders else tidied


def tidy_cpp_options(options: dict[str, Any]) -> dict[str, Any]:
    """Put the names in upper case, since make would ignore cmdstanr's `stan_threads`."""
    tidied: dict[str, Any] = {}
    for given, value in options.items():
        name = given.upper()
        if name in tidied:
            raise ValueError(f"{name} is set twice, in different cases. Remove one of the two.")
        tidied[name] = _switch(value) if name in _CPP_SWITCHES else value
    return tidied
