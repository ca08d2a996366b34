"""Included Stan files that start with a byte order mark, which stanc and stanli cannot read."""

import codecs
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan import sources


@contextmanager
def readable_includes(entry: ModelEntry) -> Iterator[tuple[list[Path], dict[Path, Path]]]:
    """Give the folders in which to look for the model's includes, and the original of each copy.

    Files with a mark are copied without it into a temporary folder, which is searched first.
    """
    folders = sources.include_folders(entry)
    marked = {
        name: path
        for name, path in sources.included_files(entry).items()
        if path.read_bytes().startswith(codecs.BOM_UTF8)
    }
    if not marked:
        yield folders, {}
        return
    with tempfile.TemporaryDirectory(prefix="sbcflow-") as temporary:
        # The folder lies so deep that a name such as "../shared.stan" stays inside.
        depth = max(name.count("..") for name in marked)
        first = Path(temporary, *["sbcflow-level"] * depth).resolve()
        first.mkdir(parents=True, exist_ok=True)
        originals = {}
        for name, path in marked.items():
            copy = Path(f"{first}/{name}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(sources.read_code(path), encoding="utf-8")
            originals[copy.resolve()] = path
        yield [first, *folders], originals
