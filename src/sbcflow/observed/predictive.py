"""Predictive checks compare the data's statistics with replicates' (Gelman, Meng, Stern 1996)."""

import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbcflow.core.variables import Floats, flatten, tidy_dict
from sbcflow.observed.predictions import Outcomes, complete
from sbcflow.observed.series import Series, parts_of
from sbcflow.simulate.functions import Functions
from sbcflow.stats.loo import tail_probability

PREDICTIVE_COLUMNS = (
    *("check", "statistic", "observed"),
    *("low", "median", "high", "tail_probability", "missing"),
)
EXTREME = 0.025  # a tail probability within this of 0 or 1 is pointed out
# A tail probability moves by at most the share of the draws that are left out.
MOST_MISSING = 0.01

_STATISTICS: dict[str, Any] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}


class Statistics(NamedTuple):
    """Some statistics of the observed data, and the same of each replicated dataset."""

    names: list[str]
    observed: Floats
    replicated: Floats
    """It has a row for each replicate and a column for each name."""
    missing: int
    """The number of draws from which nothing could be replicated, as when a rate overflows."""

    @property
    def is_truncated(self) -> bool:
        """Whether so many draws gave no replicate that the rest stand for another distribution."""
        return self.missing > MOST_MISSING * (self.missing + len(self.replicated))

    def withheld(self) -> "Statistics":
        """A copy that keeps only the observed statistics and the count of the missing draws."""
        return self._replace(replicated=np.full((1, len(self.names)), np.nan))

    def surprise(self) -> Floats:
        """Score each statistic: the further out in the replicates' tails, the higher.

        The score is the tail probability's distance from one half. Statistics beyond all the
        replicates tie in that, so the gap from the replicates' median, in their sds, breaks ties.
        """
        tails = np.array(list(map(tail_probability, self.replicated.T, self.observed)))
        with np.errstate(all="ignore"):
            gap = np.abs(self.observed - np.median(self.replicated, axis=0))
            tie_breaker = np.nan_to_num(1 - 1 / (1 + gap / self.replicated.std(axis=0)))
        return np.nan_to_num(np.abs(tails - 0.5)) + tie_breaker / (4 * len(self.replicated))

    def table(self, check: str) -> pd.DataFrame:
        columns = self.replicated.T
        with np.errstate(invalid="ignore"):
            spread = np.quantile(columns, [EXTREME, 0.5, 1 - EXTREME], axis=1, method="nearest")
        tails = list(map(tail_probability, columns, self.observed))
        values = [check, self.names, self.observed, *spread, tails, self.missing]
        return pd.DataFrame(dict(zip(PREDICTIVE_COLUMNS, values, strict=True)))


def names_of(series: Series) -> list[str]:
    """Name the statistics that every series has, such as `mean(y[:,2])`."""
    return [f"{kind}({series.label})" for kind in _STATISTICS]


def most_surprising(surprise: Floats, limit: int) -> list[int]:
    """Give the places of up to `limit` of the highest scores, in their own order."""
    return sorted(np.argsort(-surprise, kind="stable")[:limit].tolist())


def statistics(functions: Functions, data: dict[str, Any], replicates: Outcomes) -> Statistics:
    """The user's `statistics`, then the mean, sd and extremes of each outcome and its columns."""
    drawn, replicates = len(next(iter(replicates.values()))), complete(replicates)
    count = len(next(iter(replicates.values())))
    stacked = {k: np.concatenate([[data[k]], v]).astype(float) for k, v in replicates.items()}
    columns: dict[str, Floats] = {}
    if functions.has("statistics"):
        datasets = [data, *(data | {k: v[i] for k, v in replicates.items()} for i in range(count))]
        results = (functions.call("statistics", copy.deepcopy(dataset)) for dataset in datasets)
        flat = [flatten(tidy_dict(result, "what statistics() returns")) for result in results]
        table = pd.DataFrame([dict(zip(*pair, strict=True)) for pair in flat], columns=flat[0][0])
        columns = {str(name): column.to_numpy() for name, column in table.items()}
    with np.errstate(all="ignore"):
        for name, shaped in stacked.items():
            if shaped[0].size == 1:
                columns[name] = shaped.ravel()
                continue
            for series in (Series(name), *parts_of(name, shaped.shape[1:])):
                values, pairs = (
                    series.of_draws(shaped),
                    zip(names_of(series), _STATISTICS.values(), strict=True),
                )
                columns |= {label: statistic(values, axis=1) for label, statistic in pairs}
    both = np.column_stack(list(columns.values()))
    return Statistics(list(columns), both[0], both[1:], drawn - count)
