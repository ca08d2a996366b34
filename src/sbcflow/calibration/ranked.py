"""A cell's fits, with their ranks as arrays of fits × quantities."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sbcflow.calibration.stopping import Monitor
from sbcflow.config.grid import ALONE, Cell, Terms
from sbcflow.config.study import Study
from sbcflow.core.variables import Floats
from sbcflow.fit.rank_files import fits_of
from sbcflow.stats.ranks import count_ranks
from sbcflow.stats.uniformity import Counts

# The quantities that depend on all parameters and the data at once.
JOINT = ("log_likelihood", "log_density")
# The share of fits that may have failed, stayed too short, or left a quantity unranked.
MAX_TROUBLED = 0.1
_ARRAYS = ("truth", "rank", "mean", "sd", "ties", "nan_draws")


@dataclass(frozen=True)
class Ranked:
    """Each array has a row for every fit, with NaN wherever there is no value."""

    cell: Cell
    planned: int
    max_rank: int
    fits: pd.DataFrame
    quantities: list[str]
    is_parameter: NDArray[np.bool_]
    truth: Floats
    rank: Floats
    mean: Floats
    sd: Floats
    ties: Floats
    nan_draws: Floats
    stopped_by: Monitor | None = None
    """The monitor that stopped the cell early, if one did."""
    terms: Terms = ALONE
    is_settled: bool = False
    """Whether the cell has `simulations: auto`, and ended short of its cap."""

    @property
    def ok(self) -> NDArray[np.bool_]:
        return (self.fits["status"] == "ok").to_numpy()

    @property
    def is_partial(self) -> bool:
        return len(self.fits) < self.planned and not (self.stopped_by or self.is_settled)

    @cached_property
    def counts(self) -> Counts:
        """For each quantity, how often each rank occurs."""
        counts = [count_ranks(ranks, self.max_rank) for ranks in self.rank.T]
        return np.array(counts, dtype=np.int64).reshape(-1, self.max_rank + 1)

    def is_all_nan(self, column: int) -> NDArray[np.bool_]:
        """NaN in the truth and in every draw is agreement, as in the padding of a ragged array."""
        is_nan = np.isnan(self.truth[:, column]) & (self.nan_draws[:, column] == self.max_rank)
        return is_nan & (self.quantities[column] not in JOINT)

    def is_constant(self, column: int) -> bool:
        """Whether a quantity's truth and draws agree in every fit."""
        ties = self.ties[:, column]
        agrees = ((ties == self.max_rank) | self.is_all_nan(column))[~np.isnan(ties)]
        return bool(len(agrees) and agrees.all())

    @cached_property
    def tested(self) -> list[int]:
        """The places of the quantities that have ranks and are not constant."""
        ranked = np.flatnonzero(self.counts.any(axis=1)).tolist()
        return [column for column in ranked if not self.is_constant(column)]

    def only(self, rows: NDArray[np.bool_]) -> Self:
        """The same cell with only some of its fits, such as those that converged."""
        arrays = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return replace(self, fits=self.fits[rows], stopped_by=None, **arrays)


def unbroken(table: pa.Table) -> pa.Table:
    """A cell's rows up to the first simulation that is missing, as one may be in a partial run."""
    return table.slice(0, int(np.sum(table["sim"].to_numpy() == np.arange(len(table)))))


def counted(table: pa.Table, study: Study) -> tuple[pa.Table, Monitor | None]:
    """Cut a cell's rows off at its early stop, if it has one, and give the monitor that saw it."""
    if study.stop_early:
        monitor = Monitor(study.stopping_level, study.rank_draws)
        monitor.add_table(unbroken(table))
        if monitor.has_stopped:
            return table.slice(0, monitor.fits), monitor
    return table, None


def pivot(cell: Cell, planned: int, table: pa.Table, max_rank: int) -> Ranked:
    """Turn the rows of a cell's rank files, which hold lists, into arrays of fits × quantities."""
    # Going chunk by chunk spares a large cell a second copy of everything.
    chunks = table.select(["quantity", "is_parameter", *_ARRAYS]).to_batches()
    seen = (pc.unique(chunk["quantity"].flatten()).to_pylist() for chunk in chunks)
    quantities = list(dict.fromkeys(itertools.chain.from_iterable(seen)))
    shape, known = (len(table), len(quantities)), pa.array(quantities, pa.string())
    arrays: dict[str, Any] = {
        name: np.full(shape, np.nan, "f4" if name in ("ties", "nan_draws") else "f8", order="F")
        for name in _ARRAYS
    }
    is_parameter, start = np.zeros(len(quantities), dtype=bool), 0
    for chunk in chunks:
        rows = start + pc.list_parent_indices(chunk["quantity"]).to_numpy()
        columns = pc.index_in(chunk["quantity"].flatten(), known).to_numpy()
        for name, array in arrays.items():
            array[rows, columns] = chunk[name].flatten().to_numpy(zero_copy_only=False)
        flags = chunk["is_parameter"].flatten().fill_null(False).to_numpy(zero_copy_only=False)
        is_parameter[columns[flags]] = True
        start += len(chunk)
    fits = fits_of(table).to_pandas(use_threads=False, split_blocks=True)
    return Ranked(cell, planned, max_rank, fits, quantities, is_parameter, **arrays)
