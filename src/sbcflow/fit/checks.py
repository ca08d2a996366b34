"""The checks of a robust workflow (Betancourt 2017; Vehtari et al. 2021) on one fit's own draws."""

from collections.abc import Callable, Iterator

import numpy as np

from sbcflow.core import limits
from sbcflow.fit.findings import Check
from sbcflow.fit.health import Health
from sbcflow.models.draws import Draws
from sbcflow.stats.chains import energy_fractions
from sbcflow.stats.loo import pareto_k_limit

_COUNTED = {
    "Divergences": ("diverging", "iterations diverged"),
    "Tree depth": ("reached_max_treedepth", "iterations reached the limit"),
}
_MEND_STATISTICS = "Have the algorithm return numbers in its sample_stats."


def _of_numbers(draws: Draws, reason: Callable[[], str]) -> Iterator[Check]:
    rows = draws.rows
    gaps, infinite = np.isnan(rows).sum(axis=0), np.isinf(rows).sum(axis=0)
    # NaN in every draw may be meant, as in the padding of a ragged array.
    is_padding = (gaps == len(rows)) & (gaps < len(rows)).any()
    for what, counts in {
        "NaN": np.where(is_padding, 0, gaps),
        "infinite": np.where(np.isfinite(rows).any(axis=0), infinite, 0),
    }.items():
        if counts.any():
            first = np.flatnonzero(counts)[0]
            finding = f"{draws.names[first]} is {what} in {counts[first]:,} draws"
            yield Check.failed("Numbers", ". ".join(filter(None, [finding, reason()])))
            return


def _of_mixing(health: Health) -> Iterator[Check]:
    if not health.has_moved:
        yield Check.failed("ESS", "nothing moved")
        return
    names, chains, rhat = health.varying, len(health.draws.values), health.mixing.rhat
    finding = (
        f"{rhat.max():.3f} for {names[rhat.argmax()]}; the limit is {health.rhat_limit:.3f} for "
        f"{len(names)} quantities"
    )
    if chains == 1:
        finding += ", between the halves of one chain"
    yield Check.judged("R-hat", finding, passes=rhat.max() < health.rhat_limit)
    ess, least = health.ess, limits.LEAST_ESS_PER_CHAIN * chains
    finding = f"{ess.min():,.0f} for {names[ess.argmin()]}, in bulk or tail; the least is {least}"
    yield Check.judged("ESS", finding, passes=ess.min() >= least)
    share = health.mixing.ess_bulk / health.draws.count
    least_share = limits.LEAST_ESS_PER_ITERATION
    finding = f"{share.min():.2g} for {names[share.argmin()]}; the least is {least_share}"
    yield Check.judged("ESS per iteration", finding, passes=share.min() > least_share)


def _of_hamiltonian(draws: Draws) -> Iterator[Check]:
    for name, (statistic, what) in _COUNTED.items():
        if (flags := draws.sampler.get(statistic)) is None:
            continue
        if not (count := np.nansum(flags)) and np.isnan(flags).any():
            yield Check.inconclusive(name, f"`{statistic}` holds NaN", _MEND_STATISTICS)
        else:
            yield Check.judged(name, f"{count:,.0f} of {flags.size:,} {what}", passes=not count)
    if "energy" not in draws.sampler:
        return
    fractions = energy_fractions(draws.sampler["energy"])
    if np.isfinite(fractions).all():
        lowest, least = fractions.min(), limits.LEAST_EBFMI
        finding = f"{lowest:.2f} in chain {fractions.argmin() + 1}; the least is {least}"
        yield Check.judged("E-BFMI", finding, passes=lowest > least)
    else:
        finding = "the energy of a chain is constant or not finite"
        yield Check.inconclusive("E-BFMI", finding, _MEND_STATISTICS)


def _of_k_hat(draws: Draws, k_hat: float) -> Check:
    if np.isnan(k_hat):
        return Check.inconclusive("k-hat", "it is NaN", "Compare the draws with those of nuts.")
    limit = pareto_k_limit(draws.count)
    # Resampled draws do not show how many weights there were.
    if draws.log_ratios is not None and limit < k_hat <= limits.MOST_K_HAT:
        finding = f"{k_hat:.2f}; {draws.count:,} draws can vouch for at most {limit:.2f}"
        return Check.inconclusive("k-hat", finding, "Raise draws to 2,200 or more.")
    finding = f"{k_hat:.2f}; the limit is {limits.MOST_K_HAT}"
    return Check.judged("k-hat", finding, passes=k_hat <= limits.MOST_K_HAT)


def _of_independent_draws(health: Health) -> Iterator[Check]:
    draws = health.draws
    if draws.trouble:
        yield Check.failed("Convergence", draws.trouble)
    elif health.method.stopping_rule:
        yield Check("Convergence", "pass", health.method.stopping_rule)
    if (k_hat := draws.diagnostics.get("k_hat")) is not None:
        yield _of_k_hat(draws, k_hat)
    if (effective := health.effective_draws) < draws.count:
        least, found = limits.LEAST_ESS_PER_CHAIN, f"{effective:,.0f} in {draws.count:,} draws"
        finding = f"{found}, some of which are copies; the least is {least}"
        yield Check.judged("ESS", finding, passes=effective >= least)


def can_check_itself(health: Health) -> bool:
    """Whether the fit's own checks could show that its draws are not the posterior's."""
    has_weights = health.draws.diagnostics.get("k_hat") is not None
    return health.draws.has_chains or has_weights or health.method.checks_itself


def checks_of(
    health: Health, distance: Check | None = None, reason_for_nan: Callable[[], str] = str
) -> list[Check]:
    """All checks of a fit's draws. `distance` is the check against a reference, if there is one."""
    checks = list(_of_numbers(health.draws, reason_for_nan))
    if health.draws.has_chains:
        checks += [*_of_hamiltonian(health.draws), *_of_mixing(health)]
    else:
        checks += _of_independent_draws(health)
    if distance:
        checks.append(distance)
    if can_check_itself(health) or (distance and distance.verdict != "inconclusive"):
        return checks
    unchecked = Check.inconclusive(
        "Accuracy",
        "nothing shows whether these draws are the posterior's: they have no chains, no k-hat "
        "and no verdict from a reference",
        "Go by the calibration of this algorithm, or on observed data by a `reference`.",
    )
    return [*checks, unchecked]
