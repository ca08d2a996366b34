"""Any algorithm, from a user's file that defines `fit(rng, data, draws, **settings)`."""

import ast
import copy
import inspect
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, PositiveInt

from sbcflow import usercode, usersource
from sbcflow.algorithms.method import Method, Posterior, Problem, Settings
from sbcflow.algorithms.returned import posterior_of
from sbcflow.algorithms.shared.unconstrained import counts
from sbcflow.config.fields import File, FileOrFolder, OneOrMore
from sbcflow.config.study import Model
from sbcflow.errors import FitFailed, UserError, unknown


class PythonSettings(Settings):
    """Any further setting is passed to `fit` as a keyword argument."""

    model_config = ConfigDict(extra="allow")

    file: File
    """The Python file that defines `fit`."""
    draws: PositiveInt | None = None
    """The draws to ask for, by default 1,000. Once this is set, chains are never lengthened."""
    depends: Annotated[list[FileOrFolder], OneOrMore] = []
    """Files and folders that `fit` reads through a C library or another program."""


def needs_density(settings: PythonSettings) -> bool:
    """Whether `fit` has an argument `density` that is no setting. Planning runs no user's code."""
    try:
        body = ast.parse(Path(settings.file).read_bytes()).body
    except SyntaxError:  # `source` reports it
        return False
    required = []
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name == "fit":
            own = node.args
            positional = [*own.posonlyargs, *own.args]
            required = positional[3 : len(positional) - len(own.defaults)]
            required += [a for a, d in zip(own.kwonlyargs, own.kw_defaults, strict=True) if not d]
    return "density" in {argument.arg for argument in required} - set(settings.model_extra or {})


def load(settings: PythonSettings) -> usercode.UserFile:
    file = usercode.UserFile(Path(settings.file))
    function = getattr(file.module, "fit", None)
    if not callable(function):
        raise UserError(f"{settings.file} must define fit(rng, data, draws).")
    signature, given = inspect.signature(function), settings.model_extra or {}
    try:
        ours = {"density": None} if needs_density(settings) else {}
        signature.bind(None, None, None, **given, **ours)
    except TypeError as error:
        known = list(signature.parameters)[3:]
        wrong = [unknown("setting", name, known) for name in given if name not in known]
        cause = wrong[0] if wrong else f"fit(rng, data, draws) cannot be called: {error}."
        raise UserError(f"{settings.file}: {cause}") from None
    return file


def fit(problem: Problem, settings: PythonSettings, seed: int) -> Posterior:
    file = problem.file
    assert file is not None
    data, given = copy.deepcopy((problem.data, settings.model_extra or {}))
    density = problem.density(seed) if problem.interpreted else None
    if density:
        given["density"] = density

    def draw(rng: np.random.Generator) -> Any:
        with file.raising(FitFailed, "fit()"):
            return file.module.fit(rng, data, problem.draws, **given)

    posterior = posterior_of(draw, seed, f"fit() in {settings.file}")
    return replace(posterior, diagnostics=counts(density)) if density else posterior


def source(model: Model, settings: PythonSettings) -> str:
    usersource.require(Path(settings.file), "fit(rng, data, draws)")
    return usersource.source_digest(Path(settings.file))


METHOD = Method(
    PythonSettings,
    fit,
    version=1,
    needs_stan=False,
    needs_density=needs_density,
    source=source,
    load=load,
)
