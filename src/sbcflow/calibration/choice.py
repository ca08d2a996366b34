"""Judge an algorithm's Bayes factors, by whether the models are true as often as it says."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import special

from sbcflow.calibration.ranked import MAX_TROUBLED
from sbcflow.calibration.verdict import MIN_SIMULATIONS
from sbcflow.config.between import Choice
from sbcflow.core.variables import Floats
from sbcflow.fit.rank_files import fits_of
from sbcflow.stats.movement import follows_truth
from sbcflow.stats.probabilities import Reliability, average_test

MOST_MISSED_FACTOR = 10
"""A study that could have missed Bayes factors which are off by more than this is no pass."""


def probabilities_of(log_evidences: Floats) -> Floats:
    """Turn log evidences, with the models on the last axis, into posterior probabilities."""
    with np.errstate(invalid="ignore"):
        return np.asarray(special.softmax(log_evidences, axis=-1))


def tested_models(count: int) -> range:
    """Of two models, one's probability says all. Of more, each is tested against the rest."""
    return range(1 if count == 2 else 0, count)


@dataclass
class Evidences:
    """The evidences of some simulations, and the tests of them. Every model is equally likely."""

    log_evidences: Floats
    """Simulations × models, with NaN where a fit gave none."""
    true_model: NDArray[np.int64]
    refused: NDArray[np.int64] | None
    """The model of each dataset that was refused, or None if some simulations are missing."""

    @cached_property
    def probabilities(self) -> Floats:
        return probabilities_of(self.log_evidences)

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        """Fits fail by the data and not by the true model, so the rest stay calibrated."""
        return ~np.isnan(self.probabilities).any(axis=1)

    def _reliability(self, model: int) -> Reliability:
        stated, is_true = self.probabilities[self.usable, model], self.true_model[self.usable]
        if self.refused is None:
            return Reliability(stated, is_true == model)
        # The probabilities average to the prior only over all the datasets that were drawn. Where
        # one has none, whether the model was true has the same expectation, and stands in.
        others = np.concatenate([self.true_model[~self.usable], self.refused]) == model
        average = average_test(np.concatenate([stated, others]), 1 / self.log_evidences.shape[1])
        return Reliability(stated, is_true == model, average)

    @cached_property
    def tests(self) -> dict[int, Reliability]:
        models = tested_models(self.log_evidences.shape[1]) if self.usable.any() else ()
        return {model: self._reliability(model) for model in models}

    @cached_property
    def p_value(self) -> float:
        p_values = [test.p_value * len(self.tests) for test in self.tests.values()]
        return min(*p_values, 1) if p_values else np.nan

    def missed_factor(self, alpha: float) -> float:
        """Give the least constant error in one model's evidence that would mostly be found."""
        errors = (test.detectable_error(alpha / len(self.tests)) for test in self.tests.values())
        with np.errstate(over="ignore"):
            return float(np.exp(max(errors, default=np.inf)))

    def doubts(self, alpha: float) -> list[str]:
        """The reasons why finding no error in these evidences would not be enough for a pass."""
        doubts, usable = [], int(self.usable.sum())
        if len(self.usable) - usable > MAX_TROUBLED * len(self.usable):
            doubts.append(f"a fit failed in over {MAX_TROUBLED:.0%} of the simulations")
        if usable < MIN_SIMULATIONS:
            return [*doubts, f"a pass needs {MIN_SIMULATIONS} usable simulations, not {usable}"]
        is_true = np.array([test.happened for test in self.tests.values()], float).T
        if not follows_truth(is_true, np.array([test.stated for test in self.tests.values()]).T):
            doubts.append("the data were not seen to move the probabilities from the prior odds")
        if self.missed_factor(alpha) > MOST_MISSED_FACTOR:
            doubts.append(
                f"so few datasets left a model in doubt that an error of a factor of "
                f"{MOST_MISSED_FACTOR} could have been missed: lower N, or raise simulations"
            )
        return doubts


@dataclass
class ModelChoice:
    """One row of `model_choice.csv`, with all that it is made from."""

    choice: Choice
    planned: int
    alpha: float
    evidences: Evidences
    fits: list[pd.DataFrame]
    """Each model's fits, to those simulations that have a fit of every model."""
    faults: list[str] = field(default_factory=list)
    """What is known to be wrong with the models themselves. The choice then cannot pass."""

    @classmethod
    def of_rows(cls, choice: Choice, planned: int, alpha: float, rows: list[pa.Table]) -> Self:
        """Test a choice, given the rows of each of its candidates' rank files."""
        shared = sorted(set.intersection(*({*table["sim"].to_pylist()} for table in rows)))
        rows = [t.filter(np.isin(t["sim"].to_numpy(), shared)).sort_by("sim") for t in rows]
        fits = [fits_of(table).to_pandas(use_threads=False) for table in rows]
        drawn = rows[0]["drawn_from"].to_pylist()
        refused = np.array([model for models in drawn for model in models[:-1]], int)
        evidences = Evidences(
            np.column_stack([each["log_evidence"].to_numpy(float) for each in fits]),
            np.array([models[-1] for models in drawn], int),
            refused if len(shared) == planned else None,
        )
        return cls(choice, planned, alpha, evidences, fits)

    @property
    def is_partial(self) -> bool:
        return len(self.fits[0]) < self.planned

    def count_with(self, is_troubled: pd.DataFrame) -> int:
        """Count the usable simulations in which some model's fit has a trouble."""
        return int((is_troubled.to_numpy(bool).any(axis=1) & self.evidences.usable).sum())

    def column(self, name: str) -> pd.DataFrame:
        """Give a column of the fits, as simulations × models."""
        return pd.concat([each[name] for each in self.fits], axis=1)

    @cached_property
    def doubts(self) -> list[str]:
        doubts = ["a model has a fault"] if self.faults else []
        too_short = self.count_with(self.column("too_short").eq(True))
        if too_short > MAX_TROUBLED * self.evidences.usable.sum():
            doubts.append("the sampler did not mix")
        doubts += ["the study has not finished"] if self.is_partial else []
        return doubts + self.evidences.doubts(self.alpha)

    @property
    def verdict(self) -> str:
        if self.evidences.p_value < self.alpha:
            return "fail"
        return "inconclusive" if self.doubts else "pass"
