"""The rule for which times to show when cells are compared.

One engine may run the same algorithm several times faster than another. So if the cells include
Stan's algorithms on more than one engine, those are all shown on CmdStan's scale, which is the
column `cmdstan_seconds`. Otherwise every time is shown as it was measured. Other libraries' methods
and those in Python keep their own seconds, as do results from a release that recorded no engines.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_SPELLINGS = {"cmdstan": "CmdStan", "python": "Python", "pymc": "PyMC", "numpyro": "NumPyro"}
STANS_ENGINES = frozenset(["cmdstan", "stanli"])
SCALED = (
    "Where Stan's algorithms ran on different engines, their times are on CmdStan's scale: "
    "measured if a fit ran there, and otherwise estimated from a few simulations that were timed "
    "on both. Methods in Python keep their own seconds."
)
UNTIMED = "not yet timed in CmdStan"


def _columns(rows: pd.DataFrame) -> tuple["pd.Series[str]", "pd.Series[float]"]:
    """Each row's engine and its seconds in CmdStan, with NaN where they were not recorded."""
    both = rows.reindex(columns=["engine", "cmdstan_seconds"])
    return both["engine"], both["cmdstan_seconds"].astype(float)


def _is_stans(engines: "pd.Series[str]") -> "pd.Series[bool]":
    return engines.isin(STANS_ENGINES)


def spelt(engine: str) -> str:
    """An engine's name as it is written in a sentence."""
    return _SPELLINGS.get(engine, engine)


def on_cmdstans_scale(rows: pd.DataFrame, measured: str) -> "pd.Series[float]":
    """The seconds of some fits or cells on that scale, given the column of their measured ones.

    One of Stan's algorithms has NaN until its cell has been timed in CmdStan.
    """
    engines, in_cmdstan = _columns(rows)
    return in_cmdstan.fillna(rows[measured].astype(float).mask(_is_stans(engines)))


@dataclass(frozen=True)
class Scale:
    """The scale on which the times of some cells can be compared fairly."""

    engines: tuple[str, ...]
    """The different engines of those cells."""

    @classmethod
    def of_summary(cls, cells: pd.DataFrame) -> Self:
        """The scale for some rows of the summary."""
        return cls(tuple(sorted(set(_columns(cells)[0].dropna()))))

    @classmethod
    def of_fits(cls, cells: list[pd.DataFrame]) -> Self:
        """The scale for the fits of some cells. A cell's engine is that of most of its fits."""
        usual = {engine for fits in cells for engine in _columns(fits)[0].dropna().mode()[:1]}
        return cls(tuple(sorted(usual)))

    @property
    def is_cmdstans(self) -> bool:
        return len(STANS_ENGINES.intersection(self.engines)) > 1

    def seconds(self, rows: pd.DataFrame, measured: str = "median_seconds") -> "pd.Series[float]":
        """The seconds to show for rows of the summary, or for fits if `measured` is "seconds"."""
        return on_cmdstans_scale(rows, measured) if self.is_cmdstans else rows[measured]

    @property
    def label(self) -> str:
        """A few words such as "measured in CmdStan", or none if no engine was recorded."""
        if self.is_cmdstans:
            return "on CmdStan's scale"
        names = " and ".join(map(spelt, self.engines))
        return f"measured in {names}" if names else ""

    @property
    def note(self) -> str:
        """What the label says, in whole sentences."""
        if self.is_cmdstans:
            return SCALED
        return f"Times are as {self.label}." if self.engines else ""


def on_shared_simulations(summary: pd.DataFrame, fits: pd.DataFrame) -> "pd.Series[float]":
    """The median seconds of one model and N's algorithms, by name, for choosing among them.

    Those that are good enough are timed on the simulations that they all have. One with no time on
    the cells' scale yet has NaN.
    """
    scale, fits = Scale.of_summary(summary), fits[fits["status"] != "failed"]
    good = fits[fits["algorithm"].isin(summary["algorithm"][summary["good_enough"]])]
    good = good.assign(shown=scale.seconds(good, "seconds"))
    sims = good.pivot(index="sim", columns="algorithm", values="seconds").dropna().index
    shared = good.pivot(index="sim", columns="algorithm", values="shown").loc[sims]
    of_all_fits = scale.seconds(summary).set_axis(summary["algorithm"])
    return pd.concat([of_all_fits.drop(shared.columns), shared.median(skipna=False)])


def untimed(summary: pd.DataFrame) -> "pd.Series[bool]":
    """Which cells have a measured time but none yet on CmdStan's scale, as in partial results."""
    return summary["median_seconds"].notna() & on_cmdstans_scale(summary, "median_seconds").isna()


def second_times(summary: pd.DataFrame) -> "pd.Series[float]":
    """Each cell's median on CmdStan's scale where that is not its measured one, and else NaN."""
    scaled = on_cmdstans_scale(summary, "median_seconds")
    return scaled.mask(np.isclose(scaled, summary["median_seconds"].astype(float), atol=0))
