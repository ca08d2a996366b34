"""The registry of methods, and the algorithms that need no entry in a config."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sbcflow.algorithms import bridge, ehmc, ensemble, exact, flow, nested, python, renyi, svgd
from sbcflow.algorithms.method import Method, of_the_library
from sbcflow.algorithms.shared.integrals import by_laplace, by_normal
from sbcflow.config.fields import validate
from sbcflow.config.settings import Settings
from sbcflow.config.stan_settings import (
    AdviSettings,
    LaplaceSettings,
    NutsSettings,
    PathfinderSettings,
)
from sbcflow.core.errors import UserError, blaming, listed, unknown
from sbcflow.models.model import Model

METHODS: dict[str, Method[Any]] = {
    "nuts": of_the_library("nuts", NutsSettings, version=1, cost=15),
    "advi": of_the_library(
        "advi",
        AdviSettings,
        version=2,
        stopping_rule="the ELBO met its tolerance",
        integrate=by_normal,
    ),
    "laplace": of_the_library(
        "laplace",
        LaplaceSettings,
        version=2,
        stopping_rule="the optimiser converged",
        integrate=by_laplace,
    ),
    "pathfinder": of_the_library(
        "pathfinder", PathfinderSettings, version=2, cost=3, integrate=by_normal
    ),
    "bridge": bridge.METHOD,
    "ehmc": ehmc.METHOD,
    "nested": nested.METHOD,
    "svgd": svgd.METHOD,
    "renyi": renyi.METHOD,
    "flow": flow.METHOD,
    "ensemble": ensemble.METHOD,
    "exact": exact.METHOD,
    "python": python.METHOD,
}

# A method that needs no settings is also an algorithm, under its own name.
BUILT_IN: dict[str, dict[str, Any]] = {
    "nuts": {"method": "nuts"},
    "meanfield": {"method": "advi"},
    "fullrank": {"method": "advi", "algorithm": "fullrank"},
} | {name: {"method": name} for name in METHODS if name not in ("advi", "python")}


@dataclass(frozen=True)
class Algorithm:
    """A method with its settings, under the name that the study gives it."""

    name: str
    method_name: str
    settings: Settings

    @property
    def method(self) -> Method[Any]:
        method = METHODS[self.method_name]
        return method if self.settings.has_stopping_rule else replace(method, stopping_rule="")

    @property
    def needs_density(self) -> bool:
        """Whether it takes the model's log density in this process, which must be checked first."""
        return self.method.needs_density(self.settings)

    @property
    def needs_program(self) -> bool:
        return self.method.needs_program or self.needs_density

    @property
    def runs_user_code(self) -> bool:
        return self.method.source is not None

    def as_entry(self, given: Collection[str] = ()) -> dict[str, Any]:
        """Write its entry: the method, any setting that is not a default, and those in `given`."""
        named = self.settings.model_dump(include=set(given))
        changed = self.settings.model_dump(exclude_defaults=True)
        return {"method": self.method_name} | named | changed


def completed(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Add a built-in name's settings to an entry under that name, unless its method is another."""
    base = BUILT_IN.get(name, {})
    return base | entry if entry.get("method") in (None, base.get("method")) else dict(entry)


def resolve(
    name: str, entry: dict[str, Any], rank_draws: int, model: Model | None = None
) -> Algorithm:
    """Make the algorithm that an entry describes, with the settings of the model's library."""
    given = completed(name, entry)
    method = given.pop("method", None)
    if method is None:
        raise UserError(f"algorithms.{name}: needs a method, one of {listed(METHODS)}.")
    if method in list(BUILT_IN) and method not in METHODS:
        raise UserError(f"algorithms.{name}: write 'method: advi' and 'algorithm: {method}'.")
    if method not in list(METHODS):
        raise UserError(f"algorithms.{name}.method: {unknown('method', method, METHODS)}")
    if model and model.is_python and (own := METHODS[method].library_method):
        with blaming(f"{name} on a {model.library} model"):
            model.require_method(own)
            settings = validate(model.settings[own], given, "algorithms", name)
    else:
        settings = validate(METHODS[method].settings, given, "algorithms", name)
    if (settings.fixed_draws() or rank_draws) < rank_draws:
        raise UserError(
            f"algorithms.{name}: it gives {settings.fixed_draws()} draws, but rank_draws is "
            f"{rank_draws}. Raise the first or lower the second."
        )
    return Algorithm(name, method, settings)
