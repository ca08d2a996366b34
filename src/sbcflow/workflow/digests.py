"""Digests of what Snakemake does not track: sbcflow's own code, and files that a config names."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import sbcflow
from sbcflow import usersource
from sbcflow.inputs import file_digest


@cache
def library_digest(*without: str) -> str:
    """Of sbcflow's own code, but for some later stages."""
    root, content = Path(sbcflow.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*")):
        if path.suffix in (".py", ".html") and path.relative_to(root).parts[0] not in without:
            content.update(path.read_bytes())
    return content.hexdigest()


def with_files(values: Any) -> list[Any]:
    files = usersource.named_files(values)
    return [values, sorted((str(path), file_digest(path)) for path in files)]


def declared_files(depends: list[str]) -> list[Path]:
    """The files that a `depends` names, and all those in its folders."""
    files = [Path(name) for name in depends]
    for name in depends:
        for folder, _, names in Path(name).walk(follow_symlinks=True):
            files += [folder / name for name in names if folder.name != "__pycache__"]
    return sorted(path for path in files if path.is_file())


def depends_digest(depends: list[str]) -> list[list[str]]:
    return [[str(path), file_digest(path)] for path in declared_files(depends)]
