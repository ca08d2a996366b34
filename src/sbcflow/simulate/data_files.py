"""Read values from files in CmdStan's formats, and find the datasets that were made elsewhere."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from sbcflow.errors import UserError
from sbcflow.variables import tidy_dict

NO_GAPS = "Stan has no missing values: leave out the rows that lack one."


def _has_gap(value: Any) -> bool:
    return any(map(_has_gap, value)) if isinstance(value, list) else value is None or value == "NA"


def _from_stan_json(value: Any) -> Any:
    """A tuple is an object with the keys 1, 2, ..., and an infinity or NaN may be a string."""
    if isinstance(value, dict):
        return tuple(_from_stan_json(value[str(slot + 1)]) for slot in range(len(value)))
    if isinstance(value, list):
        return [_from_stan_json(item) for item in value]
    return float(value) if isinstance(value, str) else value


def _read_r_dump(text: str) -> dict[str, Any]:
    from cmdstanpy.utils import rload

    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return rload(file.name) or {}


def read_values(path: Path) -> dict[str, Any]:
    """From CmdStan's JSON, or from R dump if the name ends in `.R` or `.rdump`."""
    is_dump = path.suffix.lower() in (".r", ".rdump")
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = _read_r_dump(text) if is_dump else json.loads(text)
        if not isinstance(values, dict) or not values:
            raise ValueError("it names no variable")
        for name in (name for name, value in values.items() if not is_dump and _has_gap(value)):
            raise ValueError(f"'{name}' holds null or NA. {NO_GAPS}")
        return tidy_dict({k: _from_stan_json(v) for k, v in values.items()}, "the file")
    except (ValueError, KeyError, UserError) as error:
        form = "R dump, as rstan's stan_rdump() writes it" if is_dump else "CmdStan's JSON"
        raise UserError(f"{path} is not {form}: {error!s:.200}") from None


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def dataset_files(folder: Path) -> list[tuple[Path, Path]]:
    """The pairs `truth/NAME` and `data/NAME`, in the order of their names: 2 before 10."""
    truths, datasets = (
        {path.stem: path for path in folder.glob(f"{part}/[!.]*")} for part in ("truth", "data")
    )
    for name in sorted(truths.keys() ^ datasets.keys()):
        raise UserError(f"{folder}: '{name}' must be in both truth/ and data/.")
    return [(truths[name], datasets[name]) for name in sorted(truths, key=_natural_order)]
