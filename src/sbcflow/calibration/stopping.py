"""Decide where a cell stops early. That depends only on its ranks, taken in the order of `sim`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sbcflow.config.study import Study
from sbcflow.core.variables import Floats
from sbcflow.stats.sequential import FIRST_LOOK, EProcess
from sbcflow.study.batches import WAVE_EDGES

# The part of `alpha` that early stopping spends. The final test has the rest.
EARLY_SHARE = 0.2


def final_share(study: Study) -> float:
    """The part of `alpha` that is left for the test at the end."""
    return 1 - EARLY_SHARE if study.stop_early else 1.0


def share_at_early_stop(fits: int) -> float:
    """The part of `alpha` for a stopped cell's bounds. Over all stops, it sums to `EARLY_SHARE`."""
    return EARLY_SHARE * (FIRST_LOOK - 1) / (fits * (fits - 1))


class Monitor:
    """It takes a cell's fits one by one, until their ranks are clearly not uniform."""

    def __init__(self, level: float, max_rank: int) -> None:
        self._level, self._max_rank = EARLY_SHARE * level, max_rank
        self._process: EProcess | None = None
        self._quantities: list[str] = []
        self.fits = 0
        self.has_stopped = False

    def add(self, status: str, quantities: Sequence[str], ranks: Floats | None) -> None:
        """Take the next fit, unless the cell has stopped."""
        if self.has_stopped or self.fits >= WAVE_EDGES[-1]:
            return
        self.fits += 1
        if status != "ok" or ranks is None or not len(quantities):
            return
        # An e-process needs its terms fixed, so it watches the quantities of the first fit.
        if self._process is None:
            self._process = EProcess(len(quantities), self._max_rank)
            self._quantities = list(quantities)
        by_name = dict(zip(quantities, ranks, strict=True))
        self._process.add(np.array([by_name.get(q, np.nan) for q in self._quantities], dtype=float))
        self.has_stopped = self._process.rejects(self._level)

    def add_table(self, table: Any) -> None:
        """Take the next fits from the rows of rank files."""
        rows = table.select(["status", "quantity", "rank"]).slice(0, WAVE_EDGES[-1])
        for chunk in rows.to_batches(max_chunksize=50):
            if self.has_stopped:
                return
            for row in chunk.to_pylist():
                self.add(row["status"], row["quantity"], row["rank"])

    def p_value(self) -> float:
        """The whole cell's p-value, which allows for every look and every quantity."""
        assert self._process is not None
        return float(np.exp(-self._process.log_e_value()) / EARLY_SHARE)

    def adjusted_p_values(self) -> dict[str, float]:
        """Each quantity's p-value, with the same allowances."""
        assert self._process is not None
        log_p = np.log(len(self._quantities) / EARLY_SHARE) - self._process.log_e_values()
        return dict(zip(self._quantities, np.exp(np.minimum(log_p, 0)), strict=True))
