"""Any algorithm, from a user's file that defines `fit(rng, data, draws, **settings)`."""

import ast
import copy
import inspect
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, PositiveInt

from sbcflow.algorithms.method import Method, Problem
from sbcflow.algorithms.returned import draws_from
from sbcflow.algorithms.shared.unconstrained import counts
from sbcflow.config.fields import File, FileOrFolder, OneOrMore
from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core import usercode, usersource
from sbcflow.core.errors import FitFailed, UserError, unknown
from sbcflow.models.draws import Draws


class PythonSettings(Settings):
    """Any further setting is passed to `fit` as a keyword argument."""

    model_config = ConfigDict(extra="allow")

    file: File
    """The Python file that defines `fit`."""
    draws: PositiveInt | None = None
    """The draws to ask for, by default 1,000. Once this is set, chains are never lengthened."""
    depends: Annotated[list[FileOrFolder], OneOrMore] = []
    """Files and folders that `fit` reads through a C library or another program."""


def _required_arguments(code: bytes) -> set[str]:
    """The arguments of `fit`, after its first three, that have no default."""
    required = []
    with suppress(SyntaxError):  # `source` reports it
        for node in ast.parse(code).body:
            if isinstance(node, ast.FunctionDef) and node.name == "fit":
                given = node.args
                positional = [*given.posonlyargs, *given.args]
                required = positional[3 : len(positional) - len(given.defaults)]
                keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
                required += [argument for argument, default in keywords if not default]
    return {argument.arg for argument in required}


def _asks_for(argument: str, settings: PythonSettings) -> bool:
    """Whether `fit` has this argument, and it is no setting. Planning runs no user's code."""
    is_wanted = argument in _required_arguments(Path(settings.file).read_bytes())
    return is_wanted and argument not in (settings.model_extra or {})


def load(settings: PythonSettings) -> usercode.UserFile:
    file = usercode.UserFile(Path(settings.file))
    function = getattr(file.module, "fit", None)
    if not callable(function):
        raise UserError(f"{settings.file} must define fit(rng, data, draws).")
    signature, given = inspect.signature(function), settings.model_extra or {}
    try:
        ours = {name: None for name in ("density", "model") if _asks_for(name, settings)}
        signature.bind(None, None, None, **given, **ours)
    except TypeError as error:
        known = list(signature.parameters)[3:]
        wrong = [unknown("setting", name, known) for name in given if name not in known]
        cause = wrong[0] if wrong else f"fit(rng, data, draws) cannot be called: {error}."
        raise UserError(f"{settings.file}: {cause}") from None
    return file


def fit(problem: Problem, settings: PythonSettings, seed: int) -> Draws:
    file = problem.file
    assert file is not None
    data, given = copy.deepcopy((problem.model.data, settings.model_extra or {}))
    density = problem.model.density(seed) if problem.needs_density else None
    if density:
        given["density"] = density
    if problem.model_name:
        given["model"] = problem.model_name

    def draw(rng: np.random.Generator) -> Any:
        with file.raising(FitFailed, "fit()"):
            return file.module.fit(rng, data, problem.draws, **given)

    draws = draws_from(draw, seed, f"fit() in {settings.file}")
    if not density:
        return draws
    found = draws.diagnostics | counts(density)
    if "log_evidence" in found:  # it comes from the density, and so lacks the same constants
        found["log_integral"] = found.pop("log_evidence")
    return replace(draws, diagnostics=found)


def source(entry: ModelEntry, settings: PythonSettings) -> tuple[Path, set[str]]:
    usersource.require(Path(settings.file), "fit(rng, data, draws)")
    return Path(settings.file), set()


METHOD = Method(
    PythonSettings,
    fit,
    version=1,
    needs_program=False,
    needs_density=partial(_asks_for, "density"),
    needs_model_name=partial(_asks_for, "model"),
    reports_evidence=True,
    source=source,
    load=load,
)
