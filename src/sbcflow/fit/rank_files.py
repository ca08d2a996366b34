"""A batch's rank file: a Parquet row for each fit, with lists for its quantities."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sbcflow.core.records import replacing

_REAL, _WHOLE = pa.float64(), pa.int64()

FIT_COLUMNS = {
    "sim": _WHOLE,
    "status": pa.string(),
    "message": pa.string(),
    "seconds": _REAL,
    "engine": pa.string(),
    "engine_note": pa.string(),
    "cmdstan_seconds": _REAL,
    "converged": pa.bool_(),
    "retries": _WHOLE,
    "redraws": _WHOLE,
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
    "densities": _WHOLE,
    "log_evidence": _REAL,
    "log_evidence_sd": _REAL,
    "k_hat": _REAL,
    "importance_ess": _REAL,
    "distinct_draws": _WHOLE,
    "collapsed": pa.bool_(),
    "ignores_rng": pa.bool_(),
    "log_likelihood_from_stan": pa.bool_(),
    "nan_reason": pa.string(),
}
_ONLY_IN_RANK_FILES = {
    "obstacle": pa.string(),  # why a model check's chain could not start
    "drawn_from": pa.list_(pa.field("element", pa.int32())),  # as in a `Simulation`
    "standard_draws": pa.large_binary(),  # quantities × draws, each less its mean and over its sd
}
STANDARD_DRAW = np.dtype("<f2")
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


def rank_table(rows: list[dict[str, Any]]) -> pa.Table:
    kinds = FIT_COLUMNS | _ONLY_IN_RANK_FILES
    columns = {name: pa.array([row.get(name) for row in rows], kinds[name]) for name in kinds}
    sizes = [len(row["quantity"]) for row in rows]
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    for name, kind in RANK_COLUMNS.items():
        if name == "quantity":
            values = pa.array([quantity for row in rows for quantity in row[name]], kind)
        else:
            parts = [row.get(name, np.full(n, np.nan)) for row, n in zip(rows, sizes, strict=True)]
            # As a whole number or a flag, NaN becomes null.
            values = pa.array(np.concatenate([[], *parts]), from_pandas=kind != _REAL).cast(kind)
        as_list = pa.list_(pa.field("element", kind))
        columns[name] = pa.ListArray.from_arrays(offsets, values, as_list)
    return pa.table(columns)


def write_rank_file(path: Path, rows: list[dict[str, Any]]) -> None:
    with replacing(path) as draft:
        pq.write_table(rank_table(rows), draft, write_page_checksum=True)


def read_rank_file(path: Path) -> pa.Table:
    return pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)


def fits_of(table: pa.Table) -> pa.Table:
    return table.select(list(FIT_COLUMNS))


def ranks_of(table: pa.Table) -> pa.Table:
    """A row for each fit and quantity. A fit that failed has only its truth."""
    sim = table["sim"].take(pc.list_parent_indices(table["quantity"]))
    return pa.table({"sim": sim, **{name: pc.list_flatten(table[name]) for name in RANK_COLUMNS}})


def standard_draws_of(table: pa.Table) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each quantity, the rows that have kept its standard draws, and those as rows × draws."""
    rows = np.flatnonzero(table["standard_draws"].is_valid().to_numpy())
    kept = table.select(["quantity", "standard_draws"]).take(rows)
    if not len(names := pc.list_flatten(kept["quantity"])):
        return {}
    rows = rows[pc.list_parent_indices(kept["quantity"]).to_numpy()]
    flat = np.frombuffer(b"".join(kept["standard_draws"].to_pylist()), STANDARD_DRAW)
    draws, coded = flat.reshape(len(names), -1), names.combine_chunks().dictionary_encode()
    codes = coded.indices.to_numpy()
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    pairs = zip(coded.dictionary.to_pylist(), places, strict=True)
    return {name: (rows[each], draws[each]) for name, each in pairs}


def from_tables(fits: pa.Table, ranks: pa.Table) -> pa.Table:
    """Undo `fits_of` and `ranks_of`, for one cell's rows in the order of `sim`."""
    starts = np.searchsorted(ranks["sim"].to_numpy(), fits["sim"].to_numpy())
    offsets = np.append(starts, len(ranks)).astype(np.int32)
    # A table from an earlier release may lack the newer columns.
    table = pa.concat_tables([fits_of(rank_table([])), fits], promote_options="default")
    for name in RANK_COLUMNS:
        lists = pa.ListArray.from_arrays(offsets, ranks[name].combine_chunks())
        table = table.append_column(name, lists)
    return table
