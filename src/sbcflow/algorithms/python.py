"""Any algorithm, from a user's file that defines `fit(rng, data, draws, **settings)`."""

import copy
import inspect
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, PositiveInt

from sbcflow import usercode
from sbcflow.algorithms.method import Method, Posterior, Problem, Settings
from sbcflow.algorithms.returned import posterior_from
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


def load(settings: PythonSettings, store: Path) -> usercode.UserFile:
    file = usercode.UserFile(Path(settings.file), store)
    function = getattr(file.module, "fit", None)
    if not callable(function):
        raise UserError(f"{settings.file} must define fit(rng, data, draws).")
    signature, given = inspect.signature(function), settings.model_extra or {}
    try:
        signature.bind(None, None, None, **given)
    except TypeError as error:
        known = list(signature.parameters)[3:]
        wrong = [unknown("setting", name, known) for name in given if name not in known]
        cause = wrong[0] if wrong else f"fit(rng, data, draws) cannot be called: {error}."
        raise UserError(f"{settings.file}: {cause}") from None
    return file


def fit(problem: Problem, settings: PythonSettings, seed: int) -> Posterior:
    assert problem.file is not None
    data, given = copy.deepcopy((problem.data, settings.model_extra or {}))
    with problem.file.raising(FitFailed, "fit()"):
        draws = problem.file.module.fit(np.random.default_rng(seed), data, problem.draws, **given)
    return posterior_from(draws, f"fit() in {settings.file}")


def source(model: Model, settings: PythonSettings) -> tuple[Path, str]:
    usercode.require(Path(settings.file), "fit(rng, data, draws)")
    return Path(settings.file), usercode.source_digest(Path(settings.file))


METHOD = Method(PythonSettings, fit, version=1, needs_stan=False, source=source, load=load)
