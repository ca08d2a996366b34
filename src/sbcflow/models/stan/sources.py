"""The files that a Stan program is made from. Planning uses this, so it runs no compiler."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.syntax.old_arrays import with_new_arrays

INCLUDE = re.compile(r'#\s*include\s*(?:"([^"]+)"|<([^>]+)>|(\S+))')


class WrittenEntry(ModelEntry):
    """The entry of a program that sbcflow has written from the one that `stan` names."""

    code: str


def read_code(path: Path) -> str:
    # Only comments can hold bytes that are not UTF-8, so replacing them changes nothing.
    return with_new_arrays(path.read_text(encoding="utf-8-sig", errors="replace"))


def main_code(entry: ModelEntry) -> str:
    """Give the text of the program's own file, with each `#include` as it stands."""
    return entry.code if isinstance(entry, WrittenEntry) else read_code(Path(str(entry.stan)))


def _include_folders(entry: ModelEntry) -> list[Path]:
    """List the folders in which stanc looks for an `#include`, in order."""
    assert entry.stan is not None
    given = cast(list[str], entry.stanc_options.get("include-paths", []))
    return [*(Path(folder).resolve() for folder in given), Path(entry.stan).resolve().parent]


def _includes(path: Path, folders: list[Path] | None) -> Iterator[tuple[str, Path]]:
    """Yield each name and file that `path` includes from `folders`, or else from beside itself."""
    for groups in INCLUDE.findall(read_code(path)):
        name = "".join(groups)
        # stanc joins even a name that starts with a slash to its folders.
        places = [Path(f"{folder}/{name}") for folder in folders or []] or [path.parent / name]
        if found := next((place.resolve() for place in places if place.is_file()), None):
            yield name, found


def _with_includes(path: Path, folders: list[Path] | None) -> list[Path]:
    """List a file and all that it includes, at any depth."""
    files = [path]
    for file in files:
        for _, found in _includes(file, folders):
            if found not in files:
                files.append(found)
    return files


def included_files(entry: ModelEntry) -> dict[str, Path]:
    """Find the Stan files that a program includes at any depth, by their names in `#include`."""
    assert entry.stan is not None
    folders = _include_folders(entry)
    files = _with_includes(Path(entry.stan), folders)
    return {name: found for file in files for name, found in _includes(file, folders)}


def source_files(entry: ModelEntry) -> list[Path]:
    """List the program, its C++ header, and every file that either includes."""
    assert entry.stan is not None
    header = _with_includes(Path(entry.user_header), None) if entry.user_header else []
    return _with_includes(Path(entry.stan), _include_folders(entry)) + header


@contextmanager
def copied_includes(entry: ModelEntry) -> Iterator[Path]:
    """Give a temporary folder with a copy of each included file, under its name in `#include`.

    The copies have no byte order mark, which stanc cannot read, and their path is safe in a shell.
    """
    included = included_files(entry)
    # The folder lies so deep that a name such as "../shared.stan" stays inside.
    depth = max((name.count("..") for name in included), default=0)
    with tempfile.TemporaryDirectory(prefix="sbcflow-") as temporary:
        (folder := Path(temporary, *["sbcflow-level"] * depth)).mkdir(parents=True, exist_ok=True)
        for name, path in included.items():
            (copy := Path(f"{folder}/{name}")).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(read_code(path), encoding="utf-8")
        yield folder
