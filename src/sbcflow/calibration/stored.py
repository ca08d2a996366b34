"""Read a study's tables back. This needs none of the statistics, which are slow to import."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from sbcflow.config.grid import Cell, Size

_TEXT_COLUMNS = (
    *("model", "algorithm", "quantity", "worst_quantity", "doubts", "message", "failed_checks"),
    *("inconclusive_checks", "normalised", "statistic", "data", "engine", "engine_note"),
    *("advice", "advice_config", "severity", "where", "outcome", "error_quantity"),
    *("reference_model", "trouble", "between", "observed_best", "observed_next"),
)
HELPED = ("repaired", "improved")
"""The outcomes in `recalibration.csv` of an adjustment that was shown to help."""


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """Read one of the CSV tables, so that a model named `NA` or `2024` stays text."""
    text = dict.fromkeys(_TEXT_COLUMNS, "str") | {"N": "Int64"}
    return pd.read_csv(folder / f"{name}.csv", dtype=text, keep_default_na=False, na_values=[""])


def read_if_there(folder: Path, name: str) -> pd.DataFrame | None:
    """Read a table that some results lack, such as those of an earlier release."""
    return read_table(folder, name) if (folder / f"{name}.csv").exists() else None


def read_model_checks(folder: Path) -> pd.DataFrame | None:
    """Read `model_check.csv`, which a study has only if some model is checked."""
    return read_if_there(folder, "model_check")


def read_fits(folder: Path, *columns: str) -> pd.DataFrame:
    """Read the cell, status and times of every fit, and these columns too."""
    wanted = {*Cell._fields, "sim", "status", "seconds", "engine", "cmdstan_seconds", *columns}
    path = folder / "fits.parquet"
    return pd.read_parquet(path, columns=[n for n in pq.read_schema(path).names if n in wanted])


def rows_of(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A table's rows, with None for each missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def by_model_and_size(table: pd.DataFrame) -> dict[tuple[str, Size], pd.DataFrame]:
    groups: Any = table.groupby(["model", "N"], sort=False, dropna=False)
    return {(model, None if pd.isna(size) else int(size)): rows for (model, size), rows in groups}
