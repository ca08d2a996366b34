"""Use the CmdStan that the user has, or else install the pinned one into their cache."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import platformdirs

from sbcflow.core import toolchain
from sbcflow.core.bundled import ROOT
from sbcflow.core.errors import UserError
from sbcflow.core.locks import locked

_OLDEST = [2, 37]  # CmdStanPy 2.0 works with no older version


def cmdstan_folder() -> Path:
    if "CMDSTAN" not in os.environ:
        raise UserError("CmdStan was not found. Use `sbcflow run` or ./run, or set CMDSTAN.")
    return Path(os.environ["CMDSTAN"])


def cmdstan_version() -> str:
    makefile = cmdstan_folder() / "makefile"
    found = makefile.exists() and re.search(r"(?m)^CMDSTAN_VERSION := (\S+)", makefile.read_text())
    if not found:
        raise UserError(f"CMDSTAN names {cmdstan_folder()}, which holds no CmdStan.")
    return found[1]


def cache_folder() -> Path:
    """This folder keeps built programs, and any CmdStan that sbcflow installs, for all studies."""
    return Path(os.environ.get("SBCFLOW_CACHE") or platformdirs.user_cache_path("sbcflow"))


def _version(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", text)]


def _install() -> None:
    (spec,) = toolchain.pinned_specs(ROOT / "envs", ["cmdstan"])
    prefix = cache_folder() / spec.replace("=", "-")
    with locked(Path(f"{prefix}.lock")):
        if not (prefix / "activation.json").exists():
            print(
                f"No CmdStan was found. Installing {spec} and its compiler from conda-forge into "
                f"{prefix}, once.",
                file=sys.stderr,
            )
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                toolchain.install(ROOT / "envs", [spec], prefix)
            except Exception as error:  # rattler's exceptions share no base class
                raise UserError(f"CmdStan could not be installed: {error}") from None
    # The user's own conda environment, if they are in one, stays the active one.
    variables = json.loads((prefix / "activation.json").read_text())
    os.environ.update({k: v for k, v in variables.items() if k != "CONDA_PREFIX"})
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"


def activate() -> None:
    """Set the variables through which this process and its children find CmdStan."""
    if not os.environ.get("CMDSTAN"):
        # Where CmdStanPy and CmdStanR install it.
        built = [path.parent.parent for path in Path.home().glob(".cmdstan/cmdstan-*/bin/stanc")]
        if recent := [path for path in built if _version(path.name) >= _OLDEST]:
            os.environ["CMDSTAN"] = str(max(recent, key=lambda path: _version(path.name)))
        else:
            _install()
    if _version(version := cmdstan_version()) < _OLDEST:
        raise UserError(
            f"CMDSTAN names version {version}, and sbcflow needs 2.37 or later. "
            "Unset CMDSTAN to have one installed."
        )
