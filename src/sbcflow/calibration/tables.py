"""Write a study's tables, holding one cell in memory at a time."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sbcflow.calibration.advice import Advice, Options
from sbcflow.calibration.recalibration import recalibration_table
from sbcflow.calibration.stored import by_model_and_size, rows_of
from sbcflow.calibration.summary import summarise
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.core.records import replacing, write_text
from sbcflow.fit.rank_files import fits_of, ranks_of
from sbcflow.study.plan import Plan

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


def _with_advice(summary: pd.DataFrame, options: list[Options], plan: Plan | None) -> pd.DataFrame:
    groups, advice = by_model_and_size(summary), {}
    for each in options:
        group = groups[each.cell.model, each.cell.N]
        failed = (group["verdict"] == "fail") & (group["within_tolerance"] != "yes")
        advice[each.cell] = each.choose(plan, dict(zip(group["algorithm"], failed, strict=True)))
    cells = (Cell(*(row[key] for key in Cell._fields)) for row in rows_of(summary))
    columns = pd.DataFrame(
        [advice.get(cell, (None, None)) for cell in cells], columns=Advice._fields
    )
    return summary.join(columns)


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_text(path, table.astype({"N": "Int64"}).to_csv(index=False, float_format="%.8g"))


def write_tables(
    folder: Path, cells: Iterable[tuple[Calibration, pa.Table]], plan: Plan | None = None
) -> pd.DataFrame:
    """Write the tables that have rows for each cell, and return the summary.

    Each cell comes with the rows of its rank files. Ranks from elsewhere have no `plan`.
    """
    options: list[Options] = []
    summary, frames = [], defaultdict(list)
    with ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}

        def append(name: str, table: pa.Table) -> None:
            if name not in writers:
                draft = stack.enter_context(replacing(folder / f"{name}.parquet"))
                writers[name] = stack.enter_context(pq.ParquetWriter(draft, table.schema))
            writers[name].write_table(table)

        for calibration, rows in cells:
            ranked, cell = calibration.ranked, calibration.ranked.cell
            table = rows.slice(0, len(ranked.fits))  # without the fits beyond an early stop
            step = _ROWS_AT_ONCE // max(len(ranked.quantities), 1) + 1
            for start in range(0, max(len(table), 1), step):
                part = table.slice(start, step)
                append("fits", _with_cell(cell, fits_of(part)))
                append("ranks", _with_cell(cell, _usable_ranks(part, ranked.max_rank)))

            summary.append(summarise(calibration))
            of_cell = {"calibration": calibration.quantities, "coverage": calibration.coverage}
            of_cell["recalibration"] = repairs = recalibration_table(calibration, table)
            if calibration.verdict == "fail":
                options.append(Options.of(calibration, repairs, plan))
            for name, frame in of_cell.items():
                frames[name].append(frame.assign(**cell._asdict())[[*Cell._fields, *frame.columns]])

    tables = {name: pd.concat(parts) for name, parts in frames.items()}
    counts = [name for name in summary[0] if name.startswith("fits_")]
    typed = pd.DataFrame(summary).astype(dict.fromkeys(["N", *counts], "Int64"))
    tables["summary"] = _with_advice(typed, options, plan)
    for name, frame in tables.items():
        write_table(folder / f"{name}.csv", frame)
    return tables["summary"]
