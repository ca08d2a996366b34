"""Decide where a cell with `simulations: auto` ends, from its fits in the order of `sim`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from sbcflow.calibration.accuracy import Accuracy
from sbcflow.calibration.ranked import MAX_TROUBLED, Ranked, pivot, unbroken
from sbcflow.config.grid import Cell, Terms
from sbcflow.config.study import Study
from sbcflow.stats.tolerance import least_share
from sbcflow.study.batches import auto_edges


def is_settled(ranked: Ranked, study: Study) -> bool:
    """Whether more simulations would not change whether a cell can be recommended.

    That is so once its error is shown to be within the tolerance or beyond it, or once so many of
    its fits are troubled that it could never pass.
    """
    accuracy, too_short = Accuracy(ranked, study), ranked.fits["too_short"].eq(True).sum()
    troubled = np.array([max((~ranked.ok).sum(), too_short)])
    is_hopeless = least_share(troubled, len(ranked.fits), accuracy.level) > MAX_TROUBLED
    if is_hopeless.item() or not ranked.tested:
        return True
    return accuracy.is_beyond or accuracy.is_within_among_choices


def settled_at(cell: Cell, cap: int, rows: pa.Table, study: Study, terms: Terms) -> Ranked | None:
    """The fits of a cell with `auto` up to the first wave that settles it, short of its cap."""
    rows = unbroken(rows)
    for edge in auto_edges(cap)[:-1]:
        if edge <= len(rows):
            ranked = replace(pivot(cell, cap, rows.slice(0, edge), study.rank_draws), terms=terms)
            if is_settled(ranked, study):
                return replace(ranked, is_settled=True)
    return None
