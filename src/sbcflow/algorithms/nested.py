"""Dynamic nested sampling (Higson, Handley, Hobson and Lasenby 2019), by dynesty (Speagle 2020).

A Stan program does not tell its prior from its likelihood. So the prior here is a heavy-tailed
envelope around a rough fit, and the likelihood is the program's density over that envelope.
"""

import math
import warnings
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from sbcflow.algorithms.shared.integrals import as_diagnostics
from sbcflow.algorithms.shared.normal import locate
from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import SettingsWithInits
from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.stats.evidence import Integral


class NestedSettings(SettingsWithInits):
    draws: PositiveInt | None = None
    """Batches are added until there are this many effective draws: by default 500."""
    nlive: int | None = Field(default=None, ge=10)
    """Live points in each batch: by default 100, or 10 for each parameter if that is more."""
    sample: Literal["auto", "unif", "rwalk", "slice", "rslice"] = "auto"
    """How dynesty finds a new live point."""
    bound: Literal["none", "single", "multi", "balls", "cubes"] = "multi"
    """How dynesty bounds the live points."""
    dlogz_init: PositiveFloat = 0.05
    """The first batch ends when at most this much log evidence can be left."""
    maxcall: PositiveInt = 2_000_000
    """The cap on evaluations of the density."""
    reference_scale: PositiveFloat = 2.0
    """The scale of the envelope that serves as dynesty's prior, in sds of the rough fit."""
    starts: PositiveInt = 8
    """Searches for the rough fit. A mode that none of them finds may be missed."""

    def default_draws(self) -> int:
        return 500


def find(target: Target, settings: NestedSettings) -> Draws:
    import dynesty  # it takes half a second, which no other method need pay

    density, size = target.density, target.density.size
    mean, factor = locate(target, settings.starts)
    # Student's t with two degrees of freedom has the quantile (2u − 1) / √(2u(1 − u)), and there
    # the density (2u(1 − u))^(3/2).
    factor = factor * settings.reference_scale
    log_volume = float(np.log(np.diag(factor)).sum())

    def place(cube: Floats) -> tuple[Floats, Floats]:
        spread = 2 * cube * (1 - cube)
        return mean + ((2 * cube - 1) / np.sqrt(spread)) @ factor.T, spread

    def log_likelihood(cube: Floats) -> float:
        point, spread = place(cube)
        # dynesty has numbers below −1e300 stand for points with no likelihood.
        value = density.value(point)
        if value < -1e290:
            return -math.inf
        return value + log_volume - 1.5 * sum(map(math.log, spread.tolist()))

    try:
        with warnings.catch_warnings(action="ignore"):  # they are advice on efficiency
            sampler = dynesty.DynamicNestedSampler(
                log_likelihood,
                lambda cube: cube,
                size,
                nlive=settings.nlive or max(100, 10 * size),
                bound=settings.bound,
                sample=settings.sample,
                rstate=target.rng,
            )
            sampler.run_nested(
                dlogz_init=settings.dlogz_init,
                n_effective=target.draws,
                maxcall=settings.maxcall,
                print_progress=False,
            )
    except (RuntimeError, ValueError, AssertionError) as error:
        raise FitFailed(f"dynesty failed: {' '.join(str(error).split())[:500]}") from None

    results = sampler.results
    weights = results.importance_weights()
    diagnostics = {"importance_ess": 1 / float(weights @ weights)}
    trouble = "Nested sampling reached maxcall." if sampler.ncall >= settings.maxcall else ""
    if not trouble:
        diagnostics |= as_diagnostics(Integral(results.logz[-1], results.logzerr[-1]))
    # Systematic resampling, which repeats the fewest points.
    marks = (target.rng.random() + np.arange(target.draws)) / target.draws
    chosen = np.searchsorted(np.cumsum(weights)[:-1], marks, side="right")
    return Draws((), place(results.samples[chosen])[0], trouble, diagnostics=diagnostics)


METHOD = on_density(
    NestedSettings,
    find,
    version=2,
    cost=50,
    packages=("dynesty",),
    checks_itself=True,
    reports_evidence=True,
    stopping_rule="the evidence and the effective draws met their targets",
)
