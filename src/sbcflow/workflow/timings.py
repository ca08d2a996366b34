"""Put the times of fits that were made on different engines on one scale."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sbcflow.config.grid import Cell
from sbcflow.core.records import write_text
from sbcflow.study.layout import Layout


def write_timings(path: Path, seconds: dict[int, float]) -> None:
    """Keep the trusted engine's seconds for some simulations, by their numbers."""
    write_text(path, json.dumps({"sims": list(seconds), "seconds": list(seconds.values())}))


def _times_as_long(path: Path | None, fast: pa.Table) -> float:
    """Give the median, over the fits that were timed twice, of trusted over fast seconds."""
    if path is None or not path.exists():
        return np.nan
    timed = json.loads(path.read_bytes())
    trusted = dict(zip(timed["sims"], timed["seconds"], strict=True))
    both = fast.filter(pc.is_in(fast["sim"], pa.array(timed["sims"], pa.int64()))).to_pylist()
    ratios = [trusted[fit["sim"]] / fit["seconds"] for fit in both if fit["seconds"]]
    return float(np.median(ratios)) if ratios else np.nan


def with_cmdstan_seconds(layout: Layout, cell: Cell, rows: pa.Table) -> pa.Table:
    """Fill in that column: a fit's own seconds on the trusted engine, and otherwise an estimate."""
    fitting = layout.plan.fitting(cell)
    if not fitting.algorithm.method.is_of_the_library or fitting.model.is_python:
        return rows
    is_fast = pc.not_equal(rows["engine"], fitting.on_trusted_engine().engine)
    scale = _times_as_long(layout.timings(cell), rows.select(["sim", "seconds"]).filter(is_fast))
    seconds = pc.if_else(is_fast, pc.multiply(rows["seconds"], scale), rows["seconds"])
    return rows.set_column(rows.column_names.index("cmdstan_seconds"), "cmdstan_seconds", seconds)
