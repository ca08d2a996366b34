"""Bind a model for a while, and then remove whatever temporary files that needed."""

import os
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
    # Pathlib's joining and testing are slow enough to show in a small fit's time.
    scratch = f"{tempfile.gettempdir()}/bound-{uuid.uuid4().hex}"
    try:
        yield model.bind(data, Path(scratch))
    finally:
        if os.access(scratch, os.F_OK):
            shutil.rmtree(scratch, ignore_errors=True)
