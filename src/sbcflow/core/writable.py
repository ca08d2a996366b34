"""Say that a place is read-only before any work is begun there."""

import os
from collections.abc import Iterable
from pathlib import Path

from sbcflow.core.errors import UserError


def require_writable(paths: Iterable[Path]) -> None:
    """A path that does not exist yet is judged by the nearest folder above it that does."""
    for path in paths:
        existing = next(place for place in (path, *path.parents) if os.path.exists(place))
        if not os.access(existing, os.W_OK):
            raise UserError(
                f"{existing.absolute()} is read-only, and the run must write there. Make it "
                "writable, or run a copy of the study elsewhere."
            )
