"""The summary of one fit to observed data, which its job leaves for the tables of them all."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sbcflow.core.records import decode, encode, write_text
from sbcflow.observed.margins import MARGIN_COLUMNS

OBSERVED_COLUMNS = (
    *("model", "algorithm", "status", "message", "failed_checks", "seconds", "gradients", "draws"),
    *("divergences", "at_max_treedepth", "min_ebfmi", "max_rhat", "min_ess_bulk", "min_ess_tail"),
    *("k_hat", "elpd_loo", "elpd_loo_se", "p_loo", "max_pareto_k", "high_pareto_k"),
    *("test_log_likelihood", "test_log_likelihood_se", "test_squared_error"),
    *("reference", "wasserstein", "wasserstein_noise", "max_mean_error", "max_sd_error"),
    *("divergence_bound", "densities", "log_evidence", "log_evidence_sd"),
    *("checks", "inconclusive_checks", "effective_draws", "normalised"),
)
REFERENCE_COLUMNS = (
    *(
        "model",
        "reference",
        "reference_model",
        "usable",
        "trouble",
        "seconds",
        "draws",
        "effective_draws",
    ),
    *("divergences", "max_rhat", "elpd_loo"),
)
_FILE = "measured.json"


@dataclass
class Summary:
    """What the tables and the comparison of models need to know of one fit."""

    row: dict[str, Any]
    """The fit's row in `observed.csv`."""
    predictive: list[dict[str, Any]] = field(default_factory=list)
    distances: list[dict[str, Any]] = field(default_factory=list)
    seeds: list[dict[str, Any]] = field(default_factory=list)
    """The algorithm's rows in `seeds.csv`."""
    margins: list[dict[str, Any]] = field(default_factory=list)
    """The quantiles of each quantity, for each seed."""
    verdicts: dict[str, str] = field(default_factory=dict)
    """How each of its checks ended, by the check's name."""
    loo: dict[str, Any] | None = None
    data: dict[str, str] = field(default_factory=dict)
    """A fingerprint of each observed variable's values."""
    outcomes: list[str] = field(default_factory=list)
    """The variables that the model predicts, if it says so by replicating them."""
    normalised_over: list[str] | None = None
    """The variables of which `log_lik` is a whole density, or None if that could not be told."""

    @property
    def margins_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.margins, columns=MARGIN_COLUMNS).astype({"wasserstein": float})

    def _is_on_another_scale_than(self, other: Self) -> bool:
        """Whether one's `log_lik` was seen to be a density of values that the other's is not."""
        if self.normalised_over is None or other.normalised_over is None:
            return False
        ours = {self.data[name] for name in self.normalised_over}
        theirs = {other.data[name] for name in other.normalised_over}
        return bool(ours or theirs) and ours.isdisjoint(theirs)

    def scores_the_same_as(self, other: Self) -> bool:
        """Whether two elpds are of the same observations on one scale, and so can be compared."""
        if not self.loo or not other.loo or len(self.loo["elpd"]) != len(other.loo["elpd"]):
            return False
        if self._is_on_another_scale_than(other):
            return False
        ours = {self.data[name] for name in self.outcomes or self.data}
        theirs = {other.data[name] for name in other.outcomes or other.data}
        if self.outcomes and other.outcomes:
            return ours == theirs
        return ours <= theirs or theirs <= ours

    def write(self, folder: Path) -> None:
        row = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.row.items()}
        write_text(folder / _FILE, encode(vars(self) | {"row": row}).decode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**decode((folder / _FILE).read_bytes()))
