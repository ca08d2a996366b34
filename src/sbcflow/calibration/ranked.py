"""A cell's fits, with their ranks as arrays of fits × quantities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sbcflow.calibration.stopping import Monitor
from sbcflow.config.grid import Cell
from sbcflow.config.study import Study
from sbcflow.store.rank_files import fits_of
from sbcflow.variables import Floats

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
        monitor = Monitor(study.alpha, study.rank_draws)
        unbroken = int(np.sum(table["sim"].to_numpy() == np.arange(len(table))))
        monitor.add_table(table.slice(0, unbroken))
        if monitor.has_stopped:
            return table.slice(0, monitor.fits), monitor
    return table, None


def pivot(
    cell: Cell, planned: int, table: pa.Table, max_rank: int, stopped_by: Monitor | None = None
) -> Ranked:
    names = pc.list_flatten(table["quantity"]).dictionary_encode().combine_chunks()
    rows, columns = pc.list_parent_indices(table["quantity"]).to_numpy(), names.indices.to_numpy()
    arrays = {}
    for name in _ARRAYS:
        arrays[name] = np.full((len(table), len(names.dictionary)), np.nan, order="F")
        arrays[name][rows, columns] = pc.list_flatten(table[name]).to_numpy()
    is_parameter = np.zeros(len(names.dictionary), dtype=bool)
    is_parameter[columns[pc.list_flatten(table["is_parameter"]).fill_null(False).to_numpy()]] = True
    fits, quantities = fits_of(table).to_pandas(), names.dictionary.to_pylist()
    return Ranked(
        cell, planned, max_rank, fits, quantities, is_parameter, **arrays, stopped_by=stopped_by
    )
