"""What a method is: data and a seed go in, and draws with their diagnostics come out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core.usercode import UserFile
from sbcflow.models.density import Density
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel
from sbcflow.simulate.functions import Functions
from sbcflow.stats.evidence import Integral


@dataclass(frozen=True)
class Problem:
    """One dataset to fit. It never holds the truth."""

    model: BoundModel
    draws: int
    """How many draws to return, over all chains."""
    functions: Functions
    """The user's functions for the model, such as `exact_posterior`."""
    file: UserFile | None = None
    """The method's own file, if it has a `load`."""
    needs_density: bool = False
    model_name: str = ""
    """The model's name in the config, if the method asks for that."""


@dataclass(frozen=True)
class Method[S: Settings]:
    settings: type[S]
    fit: Callable[[Problem, S, int], Draws]
    version: int
    """Raise this when a seed would give other draws or diagnostics: it outdates the stored fits."""
    needs_program: bool = True
    """Whether the draws come from the model's program, and so hold all its variables."""
    library_method: str = ""
    """The library's own method that makes the draws, on one of its engines. Else Python does."""
    needs_density: Callable[[S], bool] = lambda _: False
    """Whether, with these settings, it calls `BoundModel.density`."""
    packages: tuple[str, ...] = ()
    """The packages that `fit` imports. They load untimed, and their versions date its fits."""
    cost: float = 1
    """A fit's rough cost beside ADVI's. It sizes batches and gives the first estimate of time."""
    stopping_rule: str = ""
    """What it means that a fit of independent draws has converged, if the method tests that."""
    checks_itself: bool = False
    """Whether that test can show that the draws are not the posterior's. An optimiser's cannot."""
    is_exact: bool = False
    """Whether the draws are the posterior's by definition, even where they repeat."""
    gives_a_sample: bool = True
    """False if the draws are near copies of a few optima, and so have no effective number."""
    source: Callable[[ModelEntry, S], tuple[Path, set[str]]] | None = None
    """For the user's own code: its file, and the functions there that the method never calls."""
    load: Callable[[S], UserFile] | None = None
    """This loads the method's own file, once and before the clock starts."""
    needs_model_name: Callable[[S], bool] = lambda _: False
    """Whether, with these settings, its fits depend on `Problem.model_name`."""
    reports_evidence: bool = False
    """Whether `fit` itself may put an evidence, or the density's integral, in its diagnostics."""
    integrate: Callable[[Density, Draws, S, np.random.Generator], Integral] | None = None
    """Otherwise this finds that integral from the draws, but only in a `between` block."""

    @property
    def is_of_the_library(self) -> bool:
        return bool(self.library_method)

    @property
    def gives_evidence(self) -> bool:
        return self.reports_evidence or self.integrate is not None


def of_the_library(name: str, settings: type[Settings], **more: Any) -> Method[Any]:
    """Make the method that the model's library, such as Stan, provides under this name."""

    def fit(problem: Problem, settings: Settings, seed: int) -> Draws:
        return problem.model.run(name, settings, problem.draws, seed)

    return Method(settings, fit, library_method=name, **more)
