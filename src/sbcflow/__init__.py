"""Simulation-based calibration of inference algorithms on Bayesian models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sbcflow.core.errors import UserError
    from sbcflow.interface.arrays import from_draws, from_ranks
    from sbcflow.interface.compare import compare
    from sbcflow.interface.results import Results, load
    from sbcflow.interface.studies import check, inspect, observe, run

__all__ = [
    "Results",
    "UserError",
    "check",
    "compare",
    "from_draws",
    "from_ranks",
    "inspect",
    "load",
    "observe",
    "run",
]


def __getattr__(name: str) -> Any:
    """Import each name on first use, or every job and `sbcflow --help` would wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'sbcflow' has no attribute '{name}'")
    home = "interface.results"
    if name in ("run", "check", "observe", "inspect"):
        home = "interface.studies"
    elif name == "compare":
        home = "interface.compare"
    elif name.startswith("from_"):
        home = "interface.arrays"
    return getattr(importlib.import_module(f"sbcflow.{home}"), name)
