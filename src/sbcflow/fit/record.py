"""The record of one fit."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws

NO_DRAWS = Draws((), np.empty((0, 0)))


@dataclass(frozen=True)
class Fit:
    status: Literal["ok", "failed", "timeout"]
    message: str
    """Why it failed, or why it counts as not converged."""
    seconds: float
    """The method's time; or, for a timeout, the limit that was in force."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    """Further columns of `fits.parquet`, and two entries that decide whether the fit is reused:
    `elapsed`, the seconds that count towards a timeout, and `inputs`, the name of its job's log."""
    names: list[str] = field(default_factory=list)
    """If there is a truth: the stored variables' elements, then what was evaluated in the fit."""
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """For those names, a row for the truth and then one for each draw that is ranked."""
    evaluated: list[str] = field(default_factory=list)
    """The user's functions whose results are among `names`."""
    draws: Draws = NO_DRAWS
    """All the draws. The store keeps them only for a fit to observed data."""
    script_files: dict[str, str] = field(default_factory=dict)
    """By name, the text of the files that repeat the fit without sbcflow, if they were kept."""
