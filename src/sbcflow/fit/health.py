"""Measure how well a fit's draws represent their posterior, by the draws alone.

Every fit is measured here, whatever its dataset. `for_ranking` gives what goes into its record, and
the module `checks` turns the same measures into the verdicts that a fit's own page shows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from sbcflow.algorithms.method import Method
from sbcflow.core.limits import LEAST_ESS_PER_RESAMPLED_DRAW
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.stats import chains
from sbcflow.stats.ranks import distinct_rows

_COUNTED = {"divergences": "diverging", "at_max_treedepth": "reached_max_treedepth"}
"""The columns that count iterations, with the sampler's statistic that flags them."""


def _are_whole(values: Floats) -> bool:
    """Whether all values are whole numbers. Those from 2^53 on do not count, since all are."""
    return bool(((values == values.round()) & (np.abs(values) < 2**53)).all())


@dataclass
class Health:
    draws: Draws
    """The fit's draws, of only the variables that count."""
    method: Method[Any]

    @cached_property
    def _watched(self) -> tuple[list[str], list[Floats]]:
        """The names and the chains of the quantities whose mixing is measured."""
        parts = [(self.draws.names, self.draws.values)]
        if "lp" in self.draws.sampler:  # it stands in for the log-likelihood and the log density
            parts.append((("lp__",), np.atleast_3d(self.draws.sampler["lp"])))
        varying: list[str] = []
        watched = []
        for names, values in parts:
            varies = chains.varies(values)
            varying += compress(names, varies)
            watched.append(values if varies.all() else values[..., varies])
        return varying, watched

    @property
    def varying(self) -> list[str]:
        """The quantities of the chains that vary, and `lp__`. `mixing` has a value for each."""
        return self._watched[0]

    @cached_property
    def mixing(self) -> chains.Mixing:
        return chains.mixing(*self._watched[1])

    @property
    def ess(self) -> Floats:
        """For each varying quantity, the smaller of its bulk and its tail ESS."""
        return np.minimum(self.mixing.ess_bulk, self.mixing.ess_tail)

    @property
    def rhat_limit(self) -> float:
        return chains.rhat_limit(len(self.varying), len(self.draws.values))

    @property
    def has_moved(self) -> bool:
        """Whether any variable of the chains varies."""
        return self.varying not in ([], ["lp__"])

    @cached_property
    def effective_draws(self) -> float:
        """How many independent draws the fit is worth, for the variable that has fewest."""
        draws = self.draws
        if draws.has_chains:
            is_variable = np.array(self.varying) != "lp__"
            return float(self.ess[is_variable].min()) if self.has_moved else 1
        if self.method.is_exact:  # where these repeat, the posterior itself is discrete
            return len(draws.rows)
        effective = chains.effective_among_copies(draws.rows)
        of_weights = draws.diagnostics.get("importance_ess")
        if draws.log_ratios is None and of_weights is not None:  # the draws were resampled
            effective = min(effective, 1 / (1 / len(draws.rows) + 1 / max(1, of_weights)))
        return effective

    def _of_chains(self, keep: int) -> tuple[dict[str, Any], list[str]]:
        sampler, troubles = self.draws.sampler, []
        flags = {column: sampler[name] for column, name in _COUNTED.items() if name in sampler}
        columns: dict[str, Any] = {column: int(np.nansum(flags[column])) for column in flags}
        if "energy" in sampler:
            columns["min_ebfmi"] = chains.energy_fractions(sampler["energy"]).min()
        if self.varying:
            mixing, ess = self.mixing, float(self.ess.min())
            columns |= {
                "max_rhat": mixing.rhat.max(),
                "min_ess_bulk": mixing.ess_bulk.min(),
                "min_ess_tail": mixing.ess_tail.min(),
                "ess_per_iteration": mixing.ess_bulk.min() / self.draws.count,
                "max_relative_mcse": mixing.relative_mcse.max(),
                "squared_jump": mixing.squared_jump.mean(),
            }
            if mixing.rhat.max() >= self.rhat_limit:
                troubles.append(f"R-hat is {mixing.rhat.max():.3f}.")
        else:  # nothing ever moved, and a posterior on whole numbers may well be that sure
            ess = keep if _are_whole(self.draws.values) else 1
        columns["too_short"] = ess < keep
        if ess < keep:
            troubles.append(f"The chains hold {ess:.0f} effective draws, not {keep}.")
        return columns, troubles

    def _of_independent_draws(
        self, keep: int, is_weighted: bool
    ) -> tuple[dict[str, Any], list[str]]:
        values, troubles = self.draws.values, []
        ess = self.draws.diagnostics.get("importance_ess", 0)
        if is_weighted and ess < LEAST_ESS_PER_RESAMPLED_DRAW * keep:
            troubles.append(f"The weights leave {ess:.0f} effective draws: too few.")
        distinct = distinct_rows(values)
        # Draws of whole numbers repeat in any case.
        if is_collapsed := distinct < keep and not _are_whole(values):
            troubles.append(f"Collapsed: {distinct} of {len(values)} draws are distinct.")
        return {"distinct_draws": distinct, "collapsed": is_collapsed}, troubles

    def for_ranking(
        self, keep: int, *, is_weighted: bool = False
    ) -> tuple[dict[str, Any], list[str]]:
        """The fit's diagnostics, and the troubles that keep it from giving `keep` ranked draws."""
        if self.draws.has_chains:
            return self._of_chains(keep)
        return self._of_independent_draws(keep, is_weighted)
