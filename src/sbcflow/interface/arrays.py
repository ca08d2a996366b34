"""The same tests and figures for draws or ranks that were made anywhere."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sbcflow.algorithms import METHODS
from sbcflow.calibration.tables import write_tables
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.config.study import Study
from sbcflow.core.errors import UserError
from sbcflow.core.seeds import Seeds
from sbcflow.core.variables import Floats, Names, flatten, match, tidy_dict, variable_of
from sbcflow.fit.health import Health
from sbcflow.fit.rank_files import rank_table
from sbcflow.fit.ranking import ranked_columns
from sbcflow.fit.thinning import evenly_spaced
from sbcflow.interface.results import Results
from sbcflow.models.draws import Draws
from sbcflow.stats.order import as_chains


def _flat(values: Mapping[str, ArrayLike], what: str, axes: int) -> tuple[Names, Floats]:
    arrays = tidy_dict(dict(values), what)
    lead = np.shape(next(iter(arrays.values()), ()))[:axes]
    if len(lead) < axes or not all(lead):
        opening = " × ".join(["simulations", "draws"][:axes])
        raise UserError(f"each array in {what} must start with {opening}.")
    return flatten(arrays, lead)


def _results(rows: list[dict[str, Any]], max_rank: int, name: str, **settings: float) -> Results:
    if not 9 <= max_rank <= 9999 or not all(0 < value < 1 for value in settings.values()):
        raise UserError("there must be 9 to 9,999 draws, and alpha and tolerance lie in (0, 1).")
    config: dict[str, Any] = {"rank_draws": max_rank, "algorithms": {name: {}}, "grid": []}
    config |= settings
    usable = {"status": "ok", "message": "", "converged": True, "redraws": 0}
    table = rank_table([usable | {"sim": sim} | row for sim, row in enumerate(rows)])
    with tempfile.TemporaryDirectory() as folder:
        cell, study = Cell("model", name, None), Study.model_construct(**config)
        write_tables(Path(folder), [(Calibration.of_rows(cell, len(rows), table, study), table)])
        return Results(Path(folder), config)


def from_ranks(
    ranks: Mapping[str, ArrayLike],
    max_rank: int,
    *,
    name: str = "ranks",
    alpha: float = 0.05,
    tolerance: float = 0.05,
) -> Results:
    """Test each variable's ranks, which run from 0 to `max_rank` along a simulations axis.

    Ranks cannot show that the data were used, so a pass needs some named `log_likelihood`.
    """
    names, values = _flat(ranks, "ranks", 1)
    known = values[~np.isnan(values)]
    if len(wrong := known[(known < 0) | (known > max_rank) | (known != known.round())]):
        raise UserError(f"a rank is a whole number from 0 to {max_rank}, but one is {wrong[0]:g}.")
    zeros = dict.fromkeys(("ties", "nan_draws", "is_parameter"), np.zeros(len(names)))
    rows = [{"quantity": names, "rank": row, **zeros} for row in values]
    return _results(rows, max_rank, name, alpha=alpha, tolerance=tolerance)


def from_draws(
    truth: Mapping[str, ArrayLike],
    draws: Mapping[str, ArrayLike],
    *,
    rank_draws: int = 99,
    name: str = "draws",
    alpha: float = 0.05,
    tolerance: float = 0.05,
    seed: int = 1,
) -> Results:
    """Rank true values (simulations × ...) among their draws (simulations × draws × ...).

    `rank_draws` evenly spaced draws are ranked. Draws that are a chain are checked for mixing.
    """
    names, true = _flat(truth, "truth", 1)
    drawn_names, drawn = _flat(draws, "draws", 2)
    if len(true) != len(drawn):
        raise UserError(f"truth has {len(true)} simulations, but draws has {len(drawn)}.")
    keep = min(rank_draws, drawn.shape[1])
    spaced = evenly_spaced(drawn.shape[1], keep)
    columns = match(tuple(map(variable_of, truth)), names, drawn_names)
    rows = []
    for sim, (true_values, all_draws) in enumerate(zip(true, drawn, strict=True)):
        values, ties = all_draws[:, columns], partial(Seeds(seed, name, None, sim).rng, "ties")
        row = ranked_columns(list(names), np.vstack([true_values, values[spaced]]), ties, sim)
        if (chains := as_chains(values)) is not None:
            health = Health(Draws(names, chains), METHODS["python"])
            diagnostics, troubles = health.for_ranking(keep)
            row |= diagnostics | {"converged": not troubles}
        rows.append(row | {"is_parameter": np.ones(len(names))})
    return _results(rows, keep, name, alpha=alpha, tolerance=tolerance)
