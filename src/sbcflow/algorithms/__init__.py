"""The registry of methods, and the algorithms that need no entry in a config."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sbcflow.algorithms import (
    advi,
    ehmc,
    ensemble,
    exact,
    flow,
    laplace,
    nested,
    nuts,
    pathfinder,
    python,
    renyi,
    svgd,
)
from sbcflow.algorithms.method import Method, Settings
from sbcflow.config.fields import validate
from sbcflow.errors import UserError, listed, unknown

METHODS: dict[str, Method[Any]] = {
    "nuts": nuts.METHOD,
    "advi": advi.METHOD,
    "laplace": laplace.METHOD,
    "pathfinder": pathfinder.METHOD,
    "ehmc": ehmc.METHOD,
    "nested": nested.METHOD,
    "svgd": svgd.METHOD,
    "renyi": renyi.METHOD,
    "flow": flow.METHOD,
    "ensemble": ensemble.METHOD,
    "exact": exact.METHOD,
    "python": python.METHOD,
}

BUILT_IN: dict[str, dict[str, Any]] = {
    "nuts": {"method": "nuts"},
    "meanfield": {"method": "advi"},
    "fullrank": {"method": "advi", "algorithm": "fullrank"},
    "laplace": {"method": "laplace"},
    "pathfinder": {"method": "pathfinder"},
    "ehmc": {"method": "ehmc"},
    "nested": {"method": "nested"},
    "svgd": {"method": "svgd"},
    "renyi": {"method": "renyi"},
    "flow": {"method": "flow"},
    "ensemble": {"method": "ensemble"},
    "exact": {"method": "exact"},
}


@dataclass(frozen=True)
class Algorithm:
    name: str
    method_name: str
    settings: Settings

    @property
    def method(self) -> Method[Any]:
        return METHODS[self.method_name]

    @property
    def needs_density(self) -> bool:
        """Whether it takes the Stan program's log density from stanli, which must be checked."""
        return self.method.needs_density(self.settings)

    @property
    def needs_stan(self) -> bool:
        return self.method.needs_stan or self.needs_density

    @property
    def packages(self) -> tuple[str, ...]:
        """The installed packages whose versions are part of its fits' fingerprints."""
        of_density = ("stanli", "bridgestan", "numpy") if self.needs_density else ()
        return (*self.method.packages, *of_density)

    def as_entry(self, given: Collection[str] = ()) -> dict[str, Any]:
        """Its method, the settings that are not the method's defaults, and those named `given`."""
        named = self.settings.model_dump(include=set(given))
        return (
            {"method": self.method_name} | named | self.settings.model_dump(exclude_defaults=True)
        )


def resolve(name: str, entry: dict[str, Any], rank_draws: int) -> Algorithm:
    """An entry under a built-in name adds to that algorithm, unless it names another method."""
    base = BUILT_IN.get(name, {})
    given = base | entry if entry.get("method") in (None, base.get("method")) else dict(entry)
    method = given.pop("method", None)
    if method is None:
        raise UserError(f"algorithms.{name}: needs a method, one of {listed(METHODS)}.")
    if method in list(BUILT_IN) and method not in METHODS:
        raise UserError(f"algorithms.{name}: write 'method: advi' and 'algorithm: {method}'.")
    if method not in list(METHODS):
        raise UserError(f"algorithms.{name}.method: {unknown('method', method, METHODS)}")
    settings = validate(METHODS[method].settings, given, "algorithms", name)
    if (settings.fixed_draws() or rank_draws) < rank_draws:
        raise UserError(
            f"algorithms.{name}: it gives {settings.fixed_draws()} draws, but rank_draws is "
            f"{rank_draws}. Raise the first or lower the second."
        )
    return Algorithm(name, method, settings)
