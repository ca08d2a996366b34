"""Recommend, for each model and N, the fastest algorithm that is shown to be good enough."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sbcflow.calibration.stored import rows_of
from sbcflow.calibration.verdict import FAULTY_MODEL
from sbcflow.core.errors import listed

_TOO_MANY = 100_000


def _about(simulations: float) -> str:
    if simulations > _TOO_MANY:
        return f"over {_TOO_MANY:,}"
    return f"about {float(f'{simulations:.2g}'):,.0f}"


def _still_possible(cells: list[dict[str, Any]]) -> str:
    """Name some cells, each with the simulations that would settle it."""
    by_need: dict[str, list[str]] = {}
    for cell in sorted(cells, key=lambda cell: cell["simulations_to_settle"]):
        by_need.setdefault(_about(cell["simulations_to_settle"]), []).append(cell["algorithm"])
    parts = [f"{listed(names, 10)} ({need})" for need, names in by_need.items()]
    return "; ".join(parts)


def _sentences(cells: list[dict[str, Any]], points: str) -> Iterator[str]:
    """Explain the choice among some rows of the summary, which come fastest first."""
    if any(FAULTY_MODEL in str(cell["doubts"]) for cell in cells):  # no algorithm is to blame
        yield f"none, until the model is mended: {FAULTY_MODEL}"
        return
    good = [cell for cell in cells if cell["good_enough"]]
    rivals = cells[: cells.index(good[0])] if good else cells
    rivals = [cell for cell in rivals if cell["within_tolerance"] != "no"]
    possible = [cell for cell in rivals if cell["simulations_to_settle"]]
    if good:
        which = "the fastest" if len(good) > 1 else "the only"
        yield f"{good[0]['algorithm']} is {which} algorithm shown to be within {points}"
        if good[1:]:
            yield f"Also shown to be: {listed((cell['algorithm'] for cell in good[1:]), 10)}"
    elif rivals:
        yield f"none is shown to be within {points}"
    else:
        yield f"none: every algorithm is shown to be off by over {points}"
    if possible:
        opening = "Faster, and still possible" if good else "Still possible"
        yield f"{opening}, with the simulations that would settle it: {_still_possible(possible)}"
    doubted = [cell for cell in rivals if cell not in possible]
    for doubts in dict.fromkeys(cell["doubts"] for cell in doubted):
        names = listed((cell["algorithm"] for cell in doubted if cell["doubts"] == doubts), 10)
        yield f"{names} cannot be recommended as things stand: {doubts}"


def recommend(cells: pd.DataFrame, seconds: "pd.Series[float]", tolerance: float) -> dict[str, Any]:
    """Give a row of `recommendation.csv`, from one model and N's rows of the summary.

    `seconds` has each algorithm's time by its name. One that has none counts as the slowest.
    """
    timed = cells.assign(seconds=cells["algorithm"].map(seconds))
    rows = rows_of(timed.sort_values("seconds", kind="stable"))
    best = next((row for row in rows if row["good_enough"]), {})
    return {
        **{key: rows[0][key] for key in ("model", "N")},
        "algorithm": best.get("algorithm"),
        "reading": ". ".join(_sentences(rows, f"{100 * tolerance:g} points")) + ".",
        "seconds": best.get("seconds"),
    }
