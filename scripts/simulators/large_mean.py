"""location_scale.py, keeping only datasets with a large mean. Choosing by the data is no fault."""

from location_scale import Values, log_likelihood, simulate

__all__ = ["accept", "log_likelihood", "simulate"]


def accept(data: Values) -> bool:
    return bool(data["y"].mean() > 1)
