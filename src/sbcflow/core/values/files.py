"""Read values from files in CmdStan's formats, and find the datasets that were made elsewhere."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import stanio

from sbcflow.core.errors import UserError
from sbcflow.core.values.r_dump import read_r_dump
from sbcflow.core.values.stan_json import read_stan_json, text_variables
from sbcflow.core.variables import tidy_dict

_R_DUMP = (".r", ".rdump")
_OTHER_FORMATS = (
    *(".csv", ".tsv", ".xls", ".xlsx", ".parquet", ".feather"),
    *(".rds", ".rda", ".rdata", ".npy", ".npz", ".pkl", ".mat", ".dta", ".sav"),
)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Start the message of any of the user's errors with the file that is at fault."""
    try:
        yield
    except UserError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise UserError(f"{path}{joint}{error}") from None


def read_values(path: Path, *, allows_text: bool = False) -> dict[str, Any]:
    """Read CmdStan's JSON, or R dump if the file's name ends in `.R` or `.rdump`."""
    with naming(path):
        if path.suffix.lower() in _OTHER_FORMATS:
            raise UserError(
                f"Stan reads JSON and R dump, but not {path.suffix} files. Write the variables, "
                "under Stan's names, with write_stan_json() of cmdstanr or CmdStanPy."
            )
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise UserError("it is not text in UTF-8. Save it as that.") from None
        except OSError as error:
            raise UserError(f"it cannot be read: {error.strerror}.") from None
        if not text.strip():
            raise UserError("the file is empty.")
        if path.suffix.lower() in _R_DUMP:
            return tidy_dict(read_r_dump(text), "it")
        return read_stan_json(text, allows_text=allows_text)


def read_text_variables(path: Path) -> dict[str, Any]:
    """Read the variables that `read_values` has left out of a file, since they are text."""
    is_json = path.suffix.lower() not in _R_DUMP
    return text_variables(path.read_text(encoding="utf-8-sig")) if is_json else {}


def values_as_json(values: Mapping[str, Any]) -> str:
    """Write the values as CmdStan's JSON, which `read_values` reads back."""
    return stanio.dump_stan_json(values)


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _files_by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.stem in files:
            raise UserError(f"{files[path.stem]} and {path} are both '{path.stem}'. Remove one.")
        files[path.stem] = path
    return files


def dataset_files(folder: Path) -> list[tuple[Path, Path]]:
    """Pair each `truth/NAME` with its `data/NAME`, in the order of their names: 2 before 10."""
    truths, datasets = _files_by_name(folder / "truth"), _files_by_name(folder / "data")
    if unpaired := truths.keys() ^ datasets.keys():
        raise UserError(f"{folder}: '{min(unpaired)}' must be in both truth/ and data/.")
    return [(truths[name], datasets[name]) for name in sorted(truths, key=_natural_order)]
