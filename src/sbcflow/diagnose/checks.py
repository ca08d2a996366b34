"""The checks of a robust workflow (Betancourt 2017; Vehtari et al. 2021) on one fit's own draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sbcflow.calibration.summary import K_HAT_LIMIT
from sbcflow.diagnose.findings import Check
from sbcflow.fit.whole import WholeFit
from sbcflow.stats import chains
from sbcflow.stats.loo import pareto_k_limit

_LEAST_ESS_PER_ITERATION = 0.001
_LEAST_ESS_PER_CHAIN = 100
_LEAST_EBFMI = 0.2

# The methods of independent draws that test their own convergence, and what passing means.
STOPPING_RULES = {
    "advi": "the ELBO met its tolerance",
    "laplace": "the optimiser converged",
    "nested": "the evidence and the effective draws met their targets",
    "ensemble": "every search found an optimum",
}
_COUNTED = {
    "Divergences": ("diverging", "iterations diverged"),
    "Tree depth": ("reached_max_treedepth", "iterations reached the limit"),
}
_MEND_STATISTICS = "Have the algorithm return numbers in its sample_stats."


@dataclass
class Health:
    whole: WholeFit
    """The fit, with only the variables that count."""
    method: str = "python"
    """The name of the method that made it. Of a user's own, nothing is assumed."""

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

    @cached_property
    def effective_draws(self) -> float:
        """How many independent draws the fit is worth, for the quantity that has fewest."""
        whole = self.whole
        if whole.has_chains:
            ess = self.mixing[["ess_bulk", "ess_tail"]].drop("lp__", errors="ignore")
            return float(ess.to_numpy().min()) if len(ess) else 1
        if self.method == "exact":  # where these repeat, the posterior itself is discrete
            return len(whole.rows)
        effective = chains.effective_among_copies(whole.rows)
        of_weights = whole.fit.diagnostics.get("importance_ess")
        if whole.log_ratios is None and of_weights is not None:  # the draws were resampled
            effective = min(effective, 1 / (1 / len(whole.rows) + 1 / max(1, of_weights)))
        return effective

    @property
    def is_a_sample(self) -> bool:
        """An ensemble's draws are near copies of a few optima, and so have no effective number."""
        return self.method != "ensemble"

    def _of_numbers(self) -> Iterator[Check]:
        names, rows = self.whole.names, self.whole.rows
        gaps = np.isnan(rows).sum(axis=0)
        # NaN in every draw may be meant, as in the padding of a ragged array.
        is_padding = (gaps == len(rows)) & (gaps < len(rows)).any()
        if len(columns := np.flatnonzero((gaps > 0) & ~is_padding)):
            first = columns[0]
            yield Check.failed("Numbers", f"{names[first]} is NaN in {gaps[first]:,} draws")
        elif len(
            columns := np.flatnonzero(np.isinf(rows).any(axis=0) & np.isfinite(rows).any(axis=0))
        ):
            count = np.isinf(rows[:, columns[0]]).sum()
            yield Check.failed("Numbers", f"{names[columns[0]]} is infinite in {count:,} draws")

    def _of_mixing(self) -> Iterator[Check]:
        (count, length, _), table = self.whole.draws.shape, self.mixing
        if table.drop("lp__", errors="ignore").empty:
            yield Check.failed("ESS", "nothing moved")
            return
        rhat, limit = table["rhat"], chains.rhat_limit(len(table), count)
        finding = (
            f"{rhat.max():.3f} for {rhat.idxmax()}; the limit is {limit:.3f} for {len(table)} "
            "quantities"
        )
        if count == 1:
            finding += ", between the halves of one chain"
        yield Check.judged("R-hat", finding, passes=rhat.max() < limit)
        ess, least = table[["ess_bulk", "ess_tail"]].min(axis=1), _LEAST_ESS_PER_CHAIN * count
        finding = f"{ess.min():,.0f} for {ess.idxmin()}, in bulk or tail; the least is {least}"
        yield Check.judged("ESS", finding, passes=ess.min() >= least)
        share = table["ess_bulk"] / (count * length)
        finding = f"{share.min():.2g} for {share.idxmin()}; the least is {_LEAST_ESS_PER_ITERATION}"
        yield Check.judged(
            "ESS per iteration", finding, passes=share.min() > _LEAST_ESS_PER_ITERATION
        )

    def _of_hamiltonian(self) -> Iterator[Check]:
        sampler = self.whole.sampler
        for name, (statistic, what) in _COUNTED.items():
            if (flags := sampler.get(statistic)) is None:
                continue
            count = np.nansum(flags)
            if not count and np.isnan(flags).any():
                yield Check.inconclusive(name, f"`{statistic}` holds NaN", _MEND_STATISTICS)
            else:
                finding = f"{count:,.0f} of {flags.size:,} {what}"
                yield Check.judged(name, finding, passes=not count)
        if "energy" in sampler:
            fractions = chains.energy_fractions(sampler["energy"])
            if not np.isfinite(fractions).all():
                finding = "the energy of a chain is constant or not finite"
                yield Check.inconclusive("E-BFMI", finding, _MEND_STATISTICS)
                return
            finding = (
                f"{fractions.min():.2f} in chain {fractions.argmin() + 1}; the least is "
                f"{_LEAST_EBFMI}"
            )
            yield Check.judged("E-BFMI", finding, passes=float(fractions.min()) > _LEAST_EBFMI)

    def _of_k_hat(self, k_hat: float) -> Check:
        if np.isnan(k_hat):
            return Check.inconclusive("k-hat", "it is NaN", "Compare the draws with those of nuts.")
        count = len(self.whole.rows)
        # Resampled draws do not show how many weights there were.
        if self.whole.log_ratios is not None and pareto_k_limit(count) < k_hat <= K_HAT_LIMIT:
            finding = (
                f"{k_hat:.2f}; {count:,} draws can vouch for at most {pareto_k_limit(count):.2f}"
            )
            return Check.inconclusive("k-hat", finding, "Raise draws to 2,200 or more.")
        finding = f"{k_hat:.2f}; the limit is {K_HAT_LIMIT}"
        return Check.judged("k-hat", finding, passes=k_hat <= K_HAT_LIMIT)

    def _of_independent_draws(self) -> Iterator[Check]:
        fit, count = self.whole.fit, len(self.whole.rows)
        if fit.message:
            yield Check.failed("Convergence", fit.message)
        elif self.method in STOPPING_RULES:
            yield Check("Convergence", "pass", STOPPING_RULES[self.method])
        if (k_hat := fit.diagnostics.get("k_hat")) is not None:
            yield self._of_k_hat(k_hat)
        if (effective := self.effective_draws) < count:
            finding = (
                f"{effective:,.0f} in {count:,} draws, some of which are copies; the least is "
                f"{_LEAST_ESS_PER_CHAIN}"
            )
            yield Check.judged("ESS", finding, passes=effective >= _LEAST_ESS_PER_CHAIN)

    @cached_property
    def own_checks(self) -> list[Check]:
        """The checks that need nothing but the fit. A method that has no such test has none."""
        if self.whole.has_chains:
            return [*self._of_numbers(), *self._of_hamiltonian(), *self._of_mixing()]
        return [*self._of_numbers(), *self._of_independent_draws()]

    @property
    def can_check_itself(self) -> bool:
        """Whether the fit's own checks could show that its draws are not the posterior's.

        An optimiser that has converged says nothing of that.
        """
        has_weights = self.whole.fit.diagnostics.get("k_hat") is not None
        return self.whole.has_chains or has_weights or self.method == "nested"

    def checks_with(self, distance: Check | None) -> list[Check]:
        """All checks of the draws, given that of their distance if there is a reference."""
        checks = [*self.own_checks, distance] if distance else list(self.own_checks)
        if self.can_check_itself or (distance and distance.verdict != "inconclusive"):
            return checks
        unchecked = Check.inconclusive(
            "Accuracy",
            "nothing shows whether these draws are the posterior's: they have no chains, no k-hat "
            "and no verdict from a reference",
            "Go by the calibration of this algorithm, or on observed data by a `reference`.",
        )
        return [*checks, unchecked]

    @property
    def checks(self) -> list[Check]:
        """All checks of the draws, where there is no reference."""
        return self.checks_with(None)
