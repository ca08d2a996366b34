"""The checks of a robust workflow (Betancourt 2017; Vehtari et al. 2021), each with its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcflow.calibration.summary import K_HAT_LIMIT
from sbcflow.fit.whole import WholeFit
from sbcflow.stats import chains
from sbcflow.variables import Floats

_LEAST_ESS_PER_ITERATION = 0.001
_LEAST_ESS_PER_CHAIN = 100
_LEAST_EBFMI = 0.2

_REMEDIES = {
    "Divergences": (
        "See where they gather in the pair plot. If they are scattered, raise adapt_delta. If they "
        "gather, as at a small scale parameter, or outlast that, reparameterise: for a "
        "hierarchical model, try the non-centered form."
    ),
    "R-hat": (
        "See the traces. Chains that stay apart point to several modes or to parameters that the "
        "data cannot tell apart; chains that wander slowly need more iterations."
    ),
    "ESS per iteration": "The chains barely move, and even their ESS is in doubt. Reparameterise.",
    "ESS": "Estimates and their MCSE are rough. Raise iter_sampling, or reparameterise.",
    "Tree depth": (
        "This costs time, and biases nothing. Raise max_treedepth, put parameters on like scales, "
        "or try metric: dense_e."
    ),
    "E-BFMI": (
        "The chains are slow to cross energy levels, as under heavy tails or in a funnel. "
        "Reparameterise, or use priors with lighter tails."
    ),
    "k-hat": (
        "The approximation misses part of the posterior. Try a richer family, such as fullrank or "
        "pathfinder, reparameterise towards a normal shape, or use nuts."
    ),
    "Numbers": "Look for an overflow, or for an error in the generated quantities.",
    "Distance": "The draws are not the posterior's. The distances below show what is off.",
    "Convergence": "Give the algorithm more iterations or other initial values, or use nuts.",
}


class Check(NamedTuple):
    name: str
    passed: bool
    finding: str

    @property
    def remedy(self) -> str:
        return "" if self.passed else _REMEDIES[self.name]


def distance_check(distance: float, noise: float) -> Check:
    """A perfect sampler exceeds its noise one time in twenty, and twice that hardly ever."""
    finding = (
        f"{distance:.2g} sds from the reference; the limit is twice the noise, {2 * noise:.2g}"
    )
    return Check("Distance", distance <= 2 * noise, finding)


@dataclass
class Health:
    whole: WholeFit
    """With only the variables that count."""

    @cached_property
    def mixing(self) -> pd.DataFrame:
        """A row for each quantity of the chains that varies, and for `lp__`."""
        whole = self.whole
        names, draws = list(whole.names), whole.draws
        if "lp" in whole.sampler:
            names, draws = [*names, "lp__"], np.dstack([draws, whole.sampler["lp"]])
        varying = [i for i in range(len(names)) if chains.varies(draws[..., [i]]).size]
        if not varying:
            return pd.DataFrame(columns=chains.Mixing._fields)
        columns = chains.mixing(draws[..., varying])._asdict()
        return pd.DataFrame(columns, index=[names[i] for i in varying])

    @property
    def effective_draws(self) -> float:
        """Of the quantity that has fewest."""
        whole, known = self.whole, self.whole.fit.diagnostics
        if whole.has_chains:
            own = self.mixing[["ess_bulk", "ess_tail"]].drop("lp__", errors="ignore")
            return float(own.to_numpy().min()) if len(own) else 1
        if whole.log_ratios is None and known.get("importance_ess"):  # resampled, with repeats
            return 1 / (1 / len(whole.rows) + 1 / known["importance_ess"])
        return len(whole.rows)

    def _of_mixing(self) -> Iterator[Check]:
        (count, length, _), table = self.whole.draws.shape, self.mixing
        if table.empty:
            yield Check("ESS", False, "nothing moved")
            return
        rhat, limit = table["rhat"], chains.rhat_limit(len(table), count)
        finding = f"{rhat.max():.3f} for {rhat.idxmax()}; the limit is {limit:.3f}"
        yield Check("R-hat", rhat.max() < limit, finding + f" for {len(table)} quantities")
        ess, least = table[["ess_bulk", "ess_tail"]].min(axis=1), _LEAST_ESS_PER_CHAIN * count
        finding = f"{ess.min():,.0f} for {ess.idxmin()}, in bulk or tail; the least is {least}"
        yield Check("ESS", ess.min() >= least, finding)
        share = table["ess_bulk"] / (count * length)
        finding = f"{share.min():.2g} for {share.idxmin()}; the least is {_LEAST_ESS_PER_ITERATION}"
        yield Check("ESS per iteration", share.min() > _LEAST_ESS_PER_ITERATION, finding)

    def _of_hamiltonian(self) -> Iterator[Check]:
        sampler = self.whole.sampler

        def count(name: str, flags: Floats, what: str) -> Check:
            return Check(name, not flags.any(), f"{flags.sum():,.0f} of {flags.size:,} {what}")

        if "diverging" in sampler:
            yield count("Divergences", sampler["diverging"], "iterations diverged")
        if "reached_max_treedepth" in sampler:
            yield count(
                "Tree depth", sampler["reached_max_treedepth"], "iterations reached the limit"
            )
        if "energy" in sampler:
            fractions = chains.energy_fractions(sampler["energy"])
            finding = f"{fractions.min():.2f} in chain {fractions.argmin() + 1}"
            passed = bool(fractions.min() > _LEAST_EBFMI)
            yield Check("E-BFMI", passed, f"{finding}; the least is {_LEAST_EBFMI}")

    @cached_property
    def checks(self) -> list[Check]:
        fit, names = self.whole.fit, self.whole.names
        # NaN in every draw may be meant, as in the padding of a ragged array.
        lacks = np.isnan(self.whole.rows).sum(axis=0) % len(self.whole.rows)
        checks = [
            Check("Numbers", False, f"{names[i]} is NaN in {lacks[i]:,} draws")
            for i in np.flatnonzero(lacks)[:1]
        ]
        if self.whole.has_chains:
            return [*checks, *self._of_hamiltonian(), *self._of_mixing()]
        checks += [Check("Convergence", not fit.message, fit.message or "no trouble was reported")]
        if (k_hat := fit.diagnostics.get("k_hat")) is not None:
            finding = f"{k_hat:.2f}; the limit is {K_HAT_LIMIT}"
            checks.append(Check("k-hat", k_hat <= K_HAT_LIMIT, finding))
        return checks

    @property
    def objections(self) -> list[Check]:
        """The failed checks that put the draws in doubt. Tree depth is a matter of time alone."""
        return [check for check in self.checks if not check.passed and check.name != "Tree depth"]
