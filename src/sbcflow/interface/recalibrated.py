"""Apply a cell's recalibration to the fit to the observed data, where it was shown to help."""

import pandas as pd

from sbcflow.calibration.stored import HELPED, by_model_and_size, rows_of
from sbcflow.config.grid import Cell
from sbcflow.config.posterior import original_name
from sbcflow.core.coordinates import Axis, labelled
from sbcflow.core.errors import UserError, listed
from sbcflow.core.variables import flatten
from sbcflow.interface.observed import Observed
from sbcflow.stats.recalibration import Adjustment


def recalibrated(cell: Cell, table: pd.DataFrame | None, observed: Observed | None) -> pd.DataFrame:
    """Give the adjusted draws × quantities. `table` is the study's `recalibration.csv`."""
    if table is None or observed is None:
        raise UserError("these results have no fit to observed data with a recalibration.")
    rows = rows_of(by_model_and_size(table).get((cell.model, cell.N), table[:0]))
    helped = {
        row["quantity"]: Adjustment(row["widen"], row["shift"])
        for row in rows
        if row["algorithm"] == cell.algorithm and row["outcome"] in HELPED
    }
    if not helped:
        raise UserError(f"{cell}: recalibration was not shown to help. See recalibration.csv.")
    is_fitted = cell.model in set(observed.summary["model"])
    fit = observed.fit(cell.model if is_fitted else original_name(cell.model), cell.algorithm)
    posterior = fit.tree["posterior"].to_dataset()
    arrays = {str(name): array.to_numpy() for name, array in posterior.items()}
    names, values = flatten(arrays, (posterior.sizes["chain"], posterior.sizes["draw"]))
    coordinates = {
        str(name): tuple(Axis(str(axis), tuple(array[axis].values)) for axis in array.dims[2:])
        for name, array in posterior.items()
    }
    draws = dict(zip(labelled(names, coordinates), values.reshape(-1, len(names)).T, strict=True))
    if not helped.keys() & draws.keys():
        raise UserError(f"{cell}: the fit to the observed data has no {listed(helped, 3)}.")
    return pd.DataFrame({q: helped[q].applied_to(draws[q]) for q in draws if q in helped})
