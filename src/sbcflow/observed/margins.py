"""The quantiles of a fit's marginal posteriors, and the quantities in which fits are worst."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcflow.core.variables import Floats, Names

LEVELS = {"q5": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
MARGIN_COLUMNS = ("seed", "quantity", *LEVELS, "wasserstein")


def margins_of(names: Names, rows: Floats, quantities: Iterable[str]) -> pd.DataFrame:
    """Give a row of quantiles for each of `quantities` whose draws are finite, in their order."""
    wanted, is_finite = set(quantities), np.isfinite(rows).all(axis=0)
    columns = [i for i, name in enumerate(names) if name in wanted and is_finite[i]]
    quantiles = np.quantile(rows[:, columns], list(LEVELS.values()), axis=0).T
    table = pd.DataFrame(quantiles, columns=list(LEVELS))
    return table.assign(quantity=[names[column] for column in columns])


def spread_of_medians(margins: pd.DataFrame) -> "pd.Series[float]":
    """For each quantity, give the range of some fits' medians over their usual 90% interval."""
    widths = margins.assign(width=margins["q95"] - margins["q5"])
    fits = widths.groupby("quantity", sort=False)
    return ((fits["median"].max() - fits["median"].min()) / fits["width"].median()).fillna(0)


class Worst(NamedTuple):
    quantities: list[str]
    note: str
    """A sentence on how they were chosen, if any were left out."""


def worst_quantities(margins: pd.DataFrame, reference: pd.DataFrame, limit: int) -> Worst:
    """Choose the quantities to draw, from the margins of some fits and of their reference."""
    scores = margins.groupby("quantity", sort=False)["wasserstein"].max()
    how = "that lie furthest from the reference in any fit"
    if scores.isna().all():
        both = pd.concat([margins, reference]) if len(reference) else margins
        scores, how = spread_of_medians(both)[scores.index], "in which the fits differ most"
    if len(scores) <= limit:
        return Worst(list(scores.index), "")
    worst = scores.sort_values(ascending=False, kind="stable").index[:limit]
    return Worst(list(worst), f"These are the {limit} of {len(scores):,} quantities {how}.")
