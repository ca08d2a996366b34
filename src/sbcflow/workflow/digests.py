"""Digests of what Snakemake does not track: sbcflow's own code, and files that a config names."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import sbcflow
from sbcflow import reads, usercode


@cache
def library_digest(*without: str) -> str:
    """Of sbcflow's own code, but for some later stages."""
    root, content = Path(sbcflow.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*")):
        if path.suffix in (".py", ".html") and path.relative_to(root).parts[0] not in without:
            content.update(path.read_bytes())
    return content.hexdigest()


def with_files(values: Any) -> list[Any]:
    files = usercode.named_files(values)
    return [values, sorted((str(path), reads.file_digest(path)) for path in files)]
