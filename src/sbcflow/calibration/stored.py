"""Read a study's tables back. This needs none of the statistics, which are slow to import."""

from pathlib import Path
from typing import Any

import pandas as pd

from sbcflow.config.grid import Size

_TEXT_COLUMNS = (
    *("model", "algorithm", "quantity", "worst_quantity", "doubts", "message", "failed_checks"),
    *("inconclusive_checks", "normalised", "statistic", "data", "engine", "engine_note"),
)


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """Read one of the CSV tables, so that a model named `NA` or `2024` stays text."""
    text = dict.fromkeys(_TEXT_COLUMNS, "str") | {"N": "Int64"}
    return pd.read_csv(folder / f"{name}.csv", dtype=text, keep_default_na=False, na_values=[""])


def read_model_checks(folder: Path) -> pd.DataFrame | None:
    """Read `model_check.csv`, which a study has only if some model is checked."""
    return read_table(folder, "model_check") if (folder / "model_check.csv").exists() else None


def rows_of(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A table's rows, with None for each missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def by_model_and_size(table: pd.DataFrame) -> dict[tuple[str, Size], pd.DataFrame]:
    groups: Any = table.groupby(["model", "N"], sort=False, dropna=False)
    return {(model, None if pd.isna(size) else int(size)): rows for (model, size), rows in groups}
