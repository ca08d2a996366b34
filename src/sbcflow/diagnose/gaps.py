"""Draws from which nothing could be predicted. The rest are a truncated posterior, and no score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbcflow.diagnose.findings import Check


def draws_with_nan(arrays: list[Any]) -> NDArray[np.bool_]:
    """Which draws have a NaN in any of these arrays, each of which has a leading draws axis."""
    each = [np.isnan(array).reshape(len(array), -1).any(axis=1) for array in arrays]
    return np.asarray(np.any(each, axis=0))


def gap_check(name: str, what: str, gaps: NDArray[np.bool_], reason: str) -> Check:
    """The failed check for `what`, which is NaN in the draws `gaps`, with the cause if known."""
    finding = f"{what} is NaN in {gaps.sum():,} of {len(gaps):,} draws, so it gives no score."
    return Check.failed(name, f"{finding} {reason}".strip())
