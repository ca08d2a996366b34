"""Read a NumPyro model's sites: which are parameters, which are observed, and which are neither."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.transforms import biject_to

from sbcflow.core.errors import UserError
from sbcflow.models.embedded.outline import Outline, Shapes, refuse_discrete, usable_name

type Site = dict[str, Any]


def _layers(distribution: Any) -> Iterator[Any]:
    """Yield a distribution, and those that it expands, masks or transforms."""
    yield distribution
    if hasattr(distribution, "base_dist"):
        yield from _layers(distribution.base_dist)


def _has_layer(site: Site, kind: type) -> bool:
    return any(isinstance(layer, kind) for layer in _layers(site["fn"]))


def _is_scaled(site: Site) -> bool:
    scale = site["scale"]
    return not (scale is None or (isinstance(scale, int | float) and scale == 1))


@dataclass
class Sites:
    """The sites go by NumPyro's names here, and in the `outline` by those of their quantities."""

    outline: Outline = field(default_factory=Outline)
    unconstrained: Shapes = field(default_factory=dict)
    """The parameters, with their shapes on the unconstrained scale."""
    deterministics: list[str] = field(default_factory=list)
    observed: dict[str, type] = field(default_factory=dict)
    """The observed sites, with the type of their values."""
    factors: list[str] = field(default_factory=list)
    plates: dict[str, list[str | None]] = field(default_factory=dict)
    """For each axis of each site, the plate that it runs along, if any."""

    def add_factor(self, name: str, description: str) -> None:
        self.observed.pop(name, None)
        self.factors.append(name)
        self.outline.potentials.append(description)

    def _add_parameter(self, site: Site, file: object) -> None:
        name, shape, support = site["name"], jnp.shape(site["value"]), site["fn"].support
        if support.is_discrete:
            refuse_discrete(file, name)
        self.unconstrained[name] = biject_to(support).inverse_shape(shape)
        self.outline.parameters[usable_name(name)] = shape
        if _has_layer(site, dist.ImproperUniform):
            self.outline.against_prior.append(f"a flat prior on '{name}'")
            self.outline.flat.append(name)
        elif _has_layer(site, dist.MaskedDistribution) or _is_scaled(site):
            ignored = f"a mask or a scale on '{name}', which forward sampling ignores"
            self.outline.against_prior.append(ignored)

    def _add_observed(self, site: Site) -> None:
        name = site["name"]
        if _has_layer(site, dist.Unit):
            self.add_factor(name, f"the factor '{name}'")
            return
        self.observed[name] = int if site["fn"].support.is_discrete else float
        if _is_scaled(site):
            self.outline.against_replicate.append(f"a scale on '{name}', which a draw would ignore")
        elif site.get("_control_flow_done"):
            self.outline.against_replicate.append(f"'{name}' observed within scan() or cond()")

    def add(self, site: Site, file: object) -> None:
        name, kind = site["name"], site["type"]
        if kind in ("param", "mutable"):
            raise UserError(f"{file}: '{name}' is a {kind} site, which has no prior. Sample it.")
        if kind == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise UserError(f"{file}: the plate '{name}' subsamples. Observe all of the data.")
        if kind == "deterministic":
            self.deterministics.append(name)
            self.outline.deterministics[usable_name(name)] = jnp.shape(site["value"])
        elif kind == "sample" and site["is_observed"]:
            self._add_observed(site)
        elif kind == "sample":
            self._add_parameter(site, file)
        else:
            return
        axes = jnp.ndim(site["value"])
        batch = axes - (len(site["fn"].event_shape) if kind == "sample" else 0)
        frames = {batch + frame.dim: frame.name for frame in site.get("cond_indep_stack", ())}
        self.plates[name] = [frames.get(axis) for axis in range(axes)]
