"""Give a cell its verdict.

It fails if any quantity is rejected, and passes only if the study could have found an error.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from sbcflow.calibration.accuracy import Accuracy
from sbcflow.calibration.quantities import assess_quantities, coverage_table
from sbcflow.calibration.ranked import JOINT, MAX_TROUBLED, Ranked, counted, pivot
from sbcflow.calibration.settling import settled_at
from sbcflow.config.grid import ALONE, Cell, Terms
from sbcflow.config.study import Study
from sbcflow.stats.movement import follows_truth
from sbcflow.stats.uniformity import SMALLEST_P, Counts

MIN_SIMULATIONS = 100


class ModelFinding(NamedTuple):
    """What the model check of a cell's model and N means for the cell. By default, nothing."""

    fault: str = ""
    """What is wrong with the model, if anything is. The cell then cannot pass."""
    acquittal: str = ""
    """A sentence for a cell that fails although its model has passed."""
    uses_all_data: bool = False


NO_FINDING = ModelFinding()
FAULTY_MODEL = "the model check found a fault"


@dataclass
class Calibration:
    """A cell's ranks with their tests, from which its verdict, tables and figures all come."""

    ranked: Ranked
    study: Study
    quantities: pd.DataFrame
    """The cell's rows of `calibration.csv`, worst first."""
    accuracy: Accuracy
    of_model: ModelFinding = NO_FINDING

    @classmethod
    def of(cls, ranked: Ranked, study: Study) -> "Calibration":
        accuracy = Accuracy(ranked, study)
        return cls(ranked, study, assess_quantities(accuracy), accuracy)

    @classmethod
    def of_rows(
        cls, cell: Cell, planned: int, rows: pa.Table, study: Study, terms: Terms = ALONE
    ) -> "Calibration":
        """Test a cell, given the rows of its rank files."""
        if terms.is_auto and (settled := settled_at(cell, planned, rows, study, terms)):
            return cls.of(settled, study)
        table, monitor = (rows, None) if terms.is_auto else counted(rows, study)
        ranked = pivot(cell, planned, table, study.rank_draws)
        return cls.of(replace(ranked, stopped_by=monitor, terms=terms), study)

    @property
    def counts(self) -> Counts:
        return self.ranked.counts

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self.quantities[self.quantities["p_value"].notna()]

    @cached_property
    def rejected(self) -> pd.DataFrame:
        return self.tested[self.tested["shape"] != "ok"]

    @property
    def worst(self) -> pd.DataFrame:
        """The worst quantity's row, if any was tested.

        A rejected variable comes first, since it says more than a function of them all does.
        """
        single = self.rejected[~self.rejected["quantity"].isin(JOINT)]
        return (single if len(single) else self.tested).head(1)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        return coverage_table(self.tested, self.counts)

    @property
    def fits_ok(self) -> int:
        return int(self.ranked.ok.sum())

    @property
    def has_log_likelihood(self) -> bool:
        """Whether a log-likelihood that was written apart from the Stan program was ranked.

        The program's own `log_lik` shares its bugs, and so cannot show that it uses all the data.
        """
        return self.was_ranked("log_likelihood") and not self.has_stans_log_likelihood

    @property
    def has_stans_log_likelihood(self) -> bool:
        return bool(self.ranked.fits["log_likelihood_from_stan"].eq(True).any())

    def was_ranked(self, quantity: str) -> bool:
        """Whether a quantity has a rank in most fits.

        A rank does not count if the truth ties with every draw, as when a likelihood underflows.
        """
        ranked = self.ranked
        if quantity not in ranked.quantities:
            return False
        column = ranked.quantities.index(quantity)
        telling = ~np.isnan(ranked.rank[:, column]) & (ranked.ties[:, column] < ranked.max_rank)
        return bool(telling.sum() > self.fits_ok / 2)

    @property
    def is_posterior(self) -> bool:
        """Whether the cell is one of posterior SBC."""
        return any(b.posterior and self.ranked.cell.model in b.models for b in self.study.grid)

    @property
    def too_short(self) -> np.ndarray:
        return self.ranked.fits["too_short"].eq(True).to_numpy()

    @property
    def p_value(self) -> float:
        """The cell's p-value, which is below `alpha` exactly when the cell fails."""
        if self.ranked.stopped_by:
            return max(self.ranked.stopped_by.p_value(), SMALLEST_P)
        return float(self.tested["p_adjusted"].min())

    @cached_property
    def doubts(self) -> list[str]:
        """The reasons why finding no error in this cell would not be enough for a pass."""
        doubts = ["the study has not finished"] if self.ranked.is_partial else []
        if self.fits_ok < MIN_SIMULATIONS:
            doubts.append(f"a pass needs {MIN_SIMULATIONS} usable simulations, not {self.fits_ok}")
        return self.lasting_doubts + doubts

    @cached_property
    def lasting_doubts(self) -> list[str]:
        """The doubts that come of the fits themselves, and not of how few they are."""
        fits, usable = len(self.ranked.fits), self.fits_ok
        doubts = [FAULTY_MODEL] if self.of_model.fault else []
        if fits - usable > MAX_TROUBLED * fits:
            doubts.append(f"over {MAX_TROUBLED:.0%} of the fits failed")
        if self.too_short.sum() > MAX_TROUBLED * usable:
            doubts.append("the sampler did not mix")
        # Stan cannot evaluate its density at a value on a bound, which a correct fit may have.
        asked_for = self.quantities[self.quantities["quantity"] != "log_density"]
        if len(patchy := asked_for["quantity"][asked_for["unranked"] > MAX_TROUBLED * usable]):
            doubts.append(f"{patchy.iloc[0]} is NaN in over {MAX_TROUBLED:.0%} of the fits")
        if self.tested.empty:
            doubts.append("nothing was left to test")
        elif not self.has_log_likelihood and not self._data_moved_the_posterior():
            whose = " of the simulator's" if self.has_stans_log_likelihood else ""
            doubts.append(
                "the data were not seen to move the posterior, and no log-likelihood"
                f"{whose} was ranked"
            )
        return doubts

    def _data_moved_the_posterior(self) -> bool:
        columns = [i for i in self.tested.index if self.ranked.is_parameter[i]]
        return follows_truth(self.ranked.truth[:, columns], self.ranked.mean[:, columns])

    @property
    def verdict(self) -> str:
        if len(self.rejected):
            return "fail"
        return "inconclusive" if self.doubts else "pass"

    @property
    def within_tolerance(self) -> str:
        """A cell with doubts gets no `yes`, since even the prior has uniform ranks."""
        if self.accuracy.is_beyond:
            return "no"
        return "yes" if self.accuracy.is_within and not self.doubts else "not settled"
