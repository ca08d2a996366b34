"""Diagnose a posterior's draws, and keep `rank_draws` of them that are close to independent."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbcflow.algorithms.method import Posterior
from sbcflow.errors import FitFailed
from sbcflow.stats import importance
from sbcflow.stats.ranks import distinct_rows
from sbcflow.variables import Floats

# Resampling from n effective draws inflates the ranks' variance by about rank_draws / n.
EFFECTIVE_DRAWS_PER_RESAMPLED = 5


@dataclass
class Thinned:
    draws: Floats
    """Kept draws × all the posterior's names."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    """The reasons for which the fit counts as not converged."""


def _are_whole(draws: Floats) -> bool:
    """From 2^53 on every double is whole, whatever it measures."""
    return bool(((draws == draws.round()) & (np.abs(draws) < 2**53)).all())


def _note_collapse(result: Thinned, draws: Floats, distinct: int, keep: int) -> None:
    # Draws of whole numbers repeat in any case.
    result.diagnostics["collapsed"] = distinct < keep and not _are_whole(draws)
    if result.diagnostics["collapsed"]:
        result.troubles.append(f"Collapsed: {distinct} of {len(draws)} draws are distinct.")


def thin_chains(posterior: Posterior, ranked: list[int], keep: int) -> Thinned:
    """Evenly spaced draws from all chains. `ranked` are the columns whose mixing counts."""
    from sbcflow.stats import chains  # planning does without SciPy

    count, length, _ = posterior.draws.shape
    kept = np.divmod(((np.arange(keep) + 0.5) * count * length / keep).astype(int), length)
    result = Thinned(posterior.draws[kept], dict(posterior.diagnostics))

    sampler, watched = posterior.sampler, posterior.draws[..., ranked]
    if "lp" in sampler:  # it stands in for the log-likelihood and the log density
        watched = np.dstack([watched, sampler["lp"]])
    watched = chains.varies(watched)
    if watched.size:
        mixing = chains.mixing(watched)
        ess = float(min(mixing.ess_bulk.min(), mixing.ess_tail.min()))
        result.diagnostics |= {
            "max_rhat": mixing.rhat.max(),
            "min_ess_bulk": mixing.ess_bulk.min(),
            "min_ess_tail": mixing.ess_tail.min(),
            "ess_per_iteration": mixing.ess_bulk.min() / (count * length),
            "max_relative_mcse": mixing.relative_mcse.max(),
            "squared_jump": mixing.squared_jump.mean(),
        }
        if mixing.rhat.max() >= chains.rhat_limit(watched.shape[-1], count):
            result.troubles.append(f"R-hat is {mixing.rhat.max():.3f}.")
    else:
        # Nothing ever moved. A posterior on whole numbers may well be that sure.
        ess = keep if _are_whole(posterior.draws[..., ranked]) else 1
    result.diagnostics["too_short"] = bool(ess < keep)
    if ess < keep:
        result.troubles.append(f"The chains hold {ess:.0f} effective draws, not {keep}.")

    for column, name in {
        "divergences": "diverging",
        "at_max_treedepth": "reached_max_treedepth",
    }.items():
        if name in sampler:
            result.diagnostics[column] = int(sampler[name].sum())
    if "energy" in sampler:
        result.diagnostics["min_ebfmi"] = chains.energy_fractions(sampler["energy"]).min()
    return result


def thin_independent(
    posterior: Posterior, keep: int, rng: np.random.Generator, *, resample: bool
) -> Thinned:
    """A random subset, since draws may come sorted; or a resample by importance weights."""
    draws = posterior.draws
    result = Thinned(
        draws[rng.choice(len(draws), keep, replace=False)], dict(posterior.diagnostics)
    )
    if posterior.log_ratios:
        weights, k_hat, ess = importance.smooth(posterior.log_ratios())
        result.diagnostics |= {"k_hat": k_hat, "importance_ess": ess}
        if resample:
            if not ess:
                raise FitFailed("The model's density could not be evaluated at the draws.")
            result.draws = draws[rng.choice(len(draws), keep, p=weights)]
            if ess < EFFECTIVE_DRAWS_PER_RESAMPLED * keep:
                result.troubles.append(f"The weights leave {ess:.0f} effective draws: too few.")

    distinct = result.diagnostics["distinct_draws"] = distinct_rows(draws)
    _note_collapse(result, draws, distinct, keep)
    return result
