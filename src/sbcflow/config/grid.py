"""Expand a study's grid into cells."""

import itertools
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sbcflow.config.study import MAX_CELLS, MAX_FITS, Block, Study
from sbcflow.core.errors import UserError, unknown

type Size = int | None  # N, which a model that has no size does without


def size_text(size: Size) -> str:
    """Write N as it stands in paths, commands and printed tables."""
    return "-" if size is None else str(size)


def size_folder(size: Size) -> str:
    return f"N{size_text(size)}"


def parse_size(text: str) -> Size:
    return int(text) if text.isdecimal() else None


def with_size(name: object, size: Size) -> str:
    return str(name) if size is None else f"{name}, N = {size}"


class Cell(NamedTuple):
    """A cell is one model, fitted by one algorithm, at one size of dataset."""

    model: str
    algorithm: str
    N: Size

    def __str__(self) -> str:
        return with_size(f"{self.model}, {self.algorithm}", self.N)


class Terms(NamedTuple):
    """What a cell's tests must allow for, beyond its own quantities."""

    is_auto: bool = False
    """Whether the cell has `simulations: auto`, and so is looked at after each wave."""
    choices: int = 1
    """How many algorithms its model and N have, of which one is to be recommended."""


ALONE = Terms()


def _require(where: str, kind: str, names: Collection[str], choices: Collection[str]) -> None:
    if missing := [name for name in names if name not in choices]:
        raise UserError(f"{where}.{kind}s: {unknown(kind, missing[0], choices)}")


def _require_distinct_folders(where: str, names: Iterable[str]) -> None:
    """Refuse names that differ only in case or encoding, which macOS and Windows ignore."""
    folders: dict[str, str] = {}
    for name in names:
        folder = unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
        if (other := folders.setdefault(folder, name)) != name:
            raise UserError(
                f"{where}: '{other}' and '{name}' differ only in case or encoding, so they would "
                "share a folder on macOS. Rename one."
            )


def _size_of(block: Block) -> tuple[int, bool]:
    """A fixed number of simulations goes before `auto` with the same cap, which may stop sooner."""
    return block.most_simulations, block.simulations != "auto"


def expand_grid(study: Study, algorithms: Collection[str]) -> dict[Cell, Block]:
    """List each cell in the grid's order, with the block that gives it most simulations."""
    cells: dict[Cell, Block] = {}
    _require("resources", "model", study.resources.models, study.models)
    _require("resources", "algorithm", study.resources.algorithms, algorithms)
    for number, block in enumerate(study.grid, 1):
        _require(f"grid[{number}]", "model", block.models, study.models)
        _require(f"grid[{number}]", "algorithm", block.algorithms, algorithms)
        sizes: list[Size] = [*block.N] or [None]
        for model, size, algorithm in itertools.product(block.models, sizes, block.algorithms):
            cell = Cell(model, algorithm, size)
            cells[cell] = max(cells.get(cell, block), block, key=_size_of)
            if len(cells) > MAX_CELLS:
                raise UserError(f"grid: it has over {MAX_CELLS:,} cells, which is the limit.")
    if (fits := sum(block.most_simulations for block in cells.values())) > MAX_FITS:
        raise UserError(f"grid: it has {fits:,} fits, and the limit is {MAX_FITS:,}.")
    _require_distinct_folders("models", study.models)
    _require_distinct_folders("algorithms", [*study.algorithms, *(c.algorithm for c in cells)])
    return cells


def matching(cells: Iterable[Cell], **wanted: object) -> list[Cell]:
    """The cells with the wanted model, algorithm and N. A value of None matches any."""
    found = list(cells)
    for key, value in wanted.items():
        choices = dict.fromkeys(size_text(getattr(cell, key)) for cell in found)
        if value is not None and str(value) not in choices:
            raise UserError(unknown(key, value, choices))
        found = [c for c in found if value is None or size_text(getattr(c, key)) == str(value)]
    return found
