"""A batch's rank file: a Parquet row for each fit, with lists for its quantities."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sbcflow.errors import MachineError
from sbcflow.records import replacing

_REAL, _WHOLE = pa.float64(), pa.int64()

FIT_COLUMNS = {
    "sim": _WHOLE,
    "status": pa.string(),
    "message": pa.string(),
    "seconds": _REAL,
    "converged": pa.bool_(),
    "retries": _WHOLE,
    "longest_chain_seconds": _REAL,
    "too_short": pa.bool_(),
    "lengthened": pa.bool_(),
    "seconds_added": _REAL,
    "divergences": _WHOLE,
    "at_max_treedepth": _WHOLE,
    "min_ebfmi": _REAL,
    "max_rhat": _REAL,
    "min_ess_bulk": _REAL,
    "min_ess_tail": _REAL,
    "ess_per_iteration": _REAL,
    "ess_per_gradient": _REAL,
    "ess_per_second": _REAL,
    "max_relative_mcse": _REAL,
    "squared_jump": _REAL,
    "gradients": _WHOLE,
    "k_hat": _REAL,
    "importance_ess": _REAL,
    "distinct_draws": _WHOLE,
}
RANK_COLUMNS = {
    "quantity": pa.string(),
    "truth": _REAL,
    "rank": pa.int32(),
    "mean": _REAL,
    "sd": _REAL,
    "ties": pa.int32(),
    "nan_draws": pa.int32(),
    "is_parameter": pa.bool_(),
}


def write_rank_file(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = {name: pa.array([r.get(name) for r in rows], t) for name, t in FIT_COLUMNS.items()}
    sizes = [len(row["quantity"]) for row in rows]
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    for name, kind in RANK_COLUMNS.items():
        if name == "quantity":
            values = pa.array([quantity for row in rows for quantity in row[name]], kind)
        else:
            parts = [row.get(name, np.full(n, np.nan)) for row, n in zip(rows, sizes, strict=True)]
            # As a whole number or a flag, NaN becomes null.
            values = pa.array(np.concatenate([[], *parts]), from_pandas=kind != _REAL).cast(kind)
        columns[name] = pa.ListArray.from_arrays(offsets, values)
    with replacing(path) as draft:
        pq.write_table(pa.table(columns), draft, write_page_checksum=True)


def read_rank_files(paths: Iterable[Path]) -> pa.Table:
    tables = []
    for path in paths:
        try:
            tables.append(pq.ParquetFile(path, page_checksum_verification=True).read())
        except (pa.ArrowException, OSError) as error:
            path.unlink(missing_ok=True)
            raise MachineError(f"{path} was damaged, and will be made again: {error}") from None
    lists = {name: pa.list_(kind) for name, kind in RANK_COLUMNS.items()}
    return pa.concat_tables(tables) if tables else pa.schema(FIT_COLUMNS | lists).empty_table()


def fits_of(table: pa.Table) -> pa.Table:
    return table.select(list(FIT_COLUMNS))


def ranks_of(table: pa.Table) -> pa.Table:
    """A row for each fit and quantity. A fit that failed has only its truth."""
    sim = table["sim"].take(pc.list_parent_indices(table["quantity"]))
    return pa.table({"sim": sim, **{name: pc.list_flatten(table[name]) for name in RANK_COLUMNS}})
