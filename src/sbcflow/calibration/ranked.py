"""A cell's fits, with their ranks as arrays of fits × quantities."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sbcflow.calibration.stopping import Monitor
from sbcflow.config.grid import Cell
from sbcflow.config.study import Study
from sbcflow.core.variables import Floats
from sbcflow.fit.rank_files import fits_of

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

    @property
    def ok(self) -> NDArray[np.bool_]:
        return (self.fits["status"] == "ok").to_numpy()

    @property
    def is_partial(self) -> bool:
        return len(self.fits) < self.planned and not self.stopped_by

    def only(self, rows: NDArray[np.bool_]) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return replace(self, fits=self.fits[rows], stopped_by=None, **arrays)


def counted(table: pa.Table, study: Study) -> tuple[pa.Table, Monitor | None]:
    """The rows of a cell's rank files up to its early stop, and the monitor if it stopped it."""
    if study.stop_early:
        monitor = Monitor(study.stopping_level, study.rank_draws)
        unbroken = int(np.sum(table["sim"].to_numpy() == np.arange(len(table))))
        monitor.add_table(table.slice(0, unbroken))
        if monitor.has_stopped:
            return table.slice(0, monitor.fits), monitor
    return table, None


def pivot(
    cell: Cell, planned: int, table: pa.Table, max_rank: int, stopped_by: Monitor | None = None
) -> Ranked:
    # Batch by batch, which spares a large cell a second copy of everything.
    batches = table.select(["quantity", "is_parameter", *_ARRAYS]).to_batches()
    seen = (pc.unique(batch["quantity"].flatten()).to_pylist() for batch in batches)
    quantities = list(dict.fromkeys(itertools.chain.from_iterable(seen)))
    shape, known = (len(table), len(quantities)), pa.array(quantities, pa.string())
    arrays: dict[str, Any] = {
        name: np.full(shape, np.nan, "f4" if name in ("ties", "nan_draws") else "f8", order="F")
        for name in _ARRAYS
    }
    is_parameter, start = np.zeros(len(quantities), dtype=bool), 0
    for batch in batches:
        rows = start + pc.list_parent_indices(batch["quantity"]).to_numpy()
        columns = pc.index_in(batch["quantity"].flatten(), known).to_numpy()
        for name, array in arrays.items():
            array[rows, columns] = batch[name].flatten().to_numpy(zero_copy_only=False)
        flags = batch["is_parameter"].flatten().fill_null(False).to_numpy(zero_copy_only=False)
        is_parameter[columns[flags]] = True
        start += len(batch)
    fits = fits_of(table).to_pandas(use_threads=False, split_blocks=True)
    return Ranked(
        cell, planned, max_rank, fits, quantities, is_parameter, **arrays, stopped_by=stopped_by
    )
