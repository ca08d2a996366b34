"""Remove the files that a crash, a full disk or a broken copy has cut short.

Snakemake takes any file that exists as finished. Once such a file is gone, it is made again when it
is needed. Every run looks, so large files are judged by their ends alone.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sbcflow.core.locks import locked
from sbcflow.core.records import remove
from sbcflow.simulate.simulation import last_simulation
from sbcflow.study.batches import parse_batch
from sbcflow.study.layout import Layout
from sbcflow.study.names import CHOICE_FILES, MODEL_CHECK_FILES, TABLES


def _is_json(path: Path) -> bool:
    return bool(json.loads(path.read_bytes()))


def _ends_with(ending: bytes) -> Callable[[Path], bool]:
    def has_ending(path: Path) -> bool:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - len(ending), 0))
            return file.read() == ending

    return has_ending


def _has_every_simulation(path: Path) -> bool:
    return last_simulation(path) == parse_batch(path.name)[-1]


# How to tell that a file is whole, by its place in the results folder.
_IS_WHOLE: dict[str, Callable[[Path], bool]] = {
    "work/datasets/*/*/*/[0-9]*.jsonl": _has_every_simulation,
    "work/ranks/*/*/*/*/[0-9]*.parquet": _ends_with(b"PAR1"),
    "work/datasets/*/*/*/*.json": _is_json,
    "work/ranks/*/*/*/*/timed-*.json": _is_json,
    "work/evidences/*/*/*.json": _is_json,
    "work/references/*/*.json": _is_json,
    "observed/*/*/measured.json": _is_json,
    **dict.fromkeys(["ranks.parquet", "fits.parquet"], _ends_with(b"PAR1")),
    **{name: _ends_with(b"\n") for name in TABLES if name.endswith((".csv", ".txt", ".tex"))},
    **dict.fromkeys([*MODEL_CHECK_FILES, *CHOICE_FILES], _ends_with(b"\n")),
    "provenance.json": _is_json,
}


def _damaged(layout: Layout) -> Iterator[Path]:
    for path, build in layout.plan.builds.items():
        if path.exists() and not build.is_whole():
            yield path
    for pattern, is_whole in _IS_WHOLE.items():
        for path in layout.folder.glob(pattern):
            try:
                if not is_whole(path):
                    yield path
            except ValueError:
                yield path
            except OSError:  # a run that is going on may have just removed the file
                continue


def remove_damaged(layout: Layout) -> None:
    """Nothing is removed from a study that is running, or whose results are read-only."""
    if not (damaged := list(_damaged(layout))):
        return
    with suppress(OSError), locked(layout.work / "lock", wait=False):
        for path in damaged:
            # The whole folder of a fit to observed data is one output of Snakemake's.
            remove(path.parent if path.name == "measured.json" else path)
