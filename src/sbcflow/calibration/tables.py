"""Write a study's tables, holding one cell in memory at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sbcflow.calibration.summary import summarise
from sbcflow.calibration.verdict import NO_FINDING, Calibration, ModelFinding
from sbcflow.config.grid import Cell, Size
from sbcflow.config.study import Study
from sbcflow.core.records import replacing, write_text
from sbcflow.fit.rank_files import fits_of, ranks_of

_ROWS_AT_ONCE = 200_000


def _with_cell(cell: Cell, table: pa.Table) -> pa.Table:
    for place, (name, value) in enumerate(cell._asdict().items()):
        kind = pa.int64() if name == "N" else pa.string()
        table = table.add_column(place, name, pa.repeat(pa.scalar(value, kind), len(table)))
    return table


def _usable_ranks(table: pa.Table, max_rank: int) -> pa.Table:
    ranks = ranks_of(table.filter(pc.equal(table["status"], "ok")))
    place = ranks.column_names.index("rank") + 1
    column = pa.repeat(pa.scalar(max_rank, pa.int32()), len(ranks))
    return ranks.add_column(place, "max_rank", column)


def write_tables(
    folder: Path,
    study: Study,
    cells: Iterable[tuple[Cell, int, pa.Table]],
    findings: Mapping[tuple[str, Size], ModelFinding] | None = None,
) -> pd.DataFrame:
    """Write the five tables, and return the summary.

    Each cell comes with its planned number of simulations and the rows of its rank files.
    `findings` are those of the model checks, by model and N.
    """
    summary, frames = [], defaultdict(list)
    with ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}

        def append(name: str, table: pa.Table) -> None:
            if name not in writers:
                draft = stack.enter_context(replacing(folder / f"{name}.parquet"))
                writers[name] = stack.enter_context(pq.ParquetWriter(draft, table.schema))
            writers[name].write_table(table)

        for cell, planned, rows in cells:
            calibration = Calibration.of_rows(cell, planned, rows, study)
            calibration.of_model = (findings or {}).get((cell.model, cell.N), NO_FINDING)
            ranked = calibration.ranked
            table = rows.slice(0, len(ranked.fits))  # without the fits beyond an early stop
            step = _ROWS_AT_ONCE // max(len(ranked.quantities), 1) + 1
            for start in range(0, max(len(table), 1), step):
                part = table.slice(start, step)
                append("fits", _with_cell(cell, fits_of(part)))
                append("ranks", _with_cell(cell, _usable_ranks(part, study.rank_draws)))

            summary.append(summarise(calibration))
            of_cell = {"calibration": calibration.quantities, "coverage": calibration.coverage}
            for name, frame in of_cell.items():
                frames[name].append(frame.assign(**cell._asdict())[[*Cell._fields, *frame.columns]])

    tables = {name: pd.concat(parts) for name, parts in frames.items()}
    tables["summary"] = pd.DataFrame(summary)
    counts = [name for name in tables["summary"] if str(name).startswith("fits_")]
    tables["summary"] = tables["summary"].astype(dict.fromkeys(counts, "Int64"))
    for name, frame in tables.items():
        frame["N"] = frame["N"].astype("Int64")
        write_text(folder / f"{name}.csv", frame.to_csv(index=False, float_format="%.8g"))
    return tables["summary"]
