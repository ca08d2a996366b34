"""Any algorithm, from a user's file that defines `fit(rng, data, draws, **settings)`."""

import ast
import copy
import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, PositiveInt

from sbcflow import usercode
from sbcflow.algorithms.method import Method, Posterior, Problem, Settings
from sbcflow.algorithms.returned import posterior_from
from sbcflow.algorithms.shared.unconstrained import counts
from sbcflow.config.fields import File
from sbcflow.config.study import Model
from sbcflow.errors import FitFailed, UserError, unknown


class PythonSettings(Settings):
    """Any further setting is passed to `fit` as a keyword argument."""

    model_config = ConfigDict(extra="allow")

    file: File
    """The Python file that defines `fit`."""
    draws: PositiveInt | None = None
    """The draws to ask for, by default 1,000. Once this is set, chains are never lengthened."""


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


def load(settings: PythonSettings, store: Path) -> usercode.UserFile:
    file = usercode.UserFile(Path(settings.file), store)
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
    assert problem.file is not None
    data, given = copy.deepcopy((problem.data, settings.model_extra or {}))
    density = problem.density(seed) if problem.interpreted else None
    if density:
        given["density"] = density
    with problem.file.raising(FitFailed, "fit()"):
        draws = problem.file.module.fit(np.random.default_rng(seed), data, problem.draws, **given)
    posterior = posterior_from(draws, f"fit() in {settings.file}")
    return replace(posterior, diagnostics=counts(density)) if density else posterior


def source(model: Model, settings: PythonSettings) -> tuple[Path, str]:
    usercode.require(Path(settings.file), "fit(rng, data, draws)")
    return Path(settings.file), usercode.source_digest(Path(settings.file))


METHOD = Method(
    PythonSettings,
    fit,
    version=1,
    needs_stan=False,
    needs_density=needs_density,
    source=source,
    load=load,
)
