"""What is kept of one fit."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sbcflow.variables import Floats


@dataclass(frozen=True)
class Fit:
    status: Literal["ok", "failed", "timeout"]
    message: str
    seconds: float
    """For a timeout, the limit that was in force."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    """Further columns of `fits.parquet`, and two entries that decide whether the fit is reused:
    `elapsed`, the seconds that count towards a timeout, and `inputs`, the name of its job's log."""
    names: list[str] = field(default_factory=list)
    """The stored variables' elements, in truth's order, then what was evaluated while fitting."""
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """A row for the truth, and then one for each kept draw."""
    evaluated: list[str] = field(default_factory=list)
    """The simulator's functions whose results are among `names`."""
