"""Bind a model for a while, and then remove whatever temporary files that needed."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sbcflow.models.model import BoundModel, Model, Values


@contextmanager
def bound_for_a_while(model: Model, data: Values) -> Iterator[BoundModel]:
    """The bound model makes its folder only if it needs one."""
    scratch = Path(tempfile.gettempdir(), f"bound-{uuid.uuid4().hex}")
    try:
        yield model.bind(data, scratch)
    finally:
        if scratch.exists():
            shutil.rmtree(scratch, ignore_errors=True)
