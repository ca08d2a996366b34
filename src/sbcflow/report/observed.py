"""The tables and the page of all fits to observed data, from what was measured of each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sbcflow.config.study import Study
from sbcflow.diagnose.predictive import PREDICTIVE_COLUMNS
from sbcflow.diagnose.reference import DISTANCE_COLUMNS
from sbcflow.diagnose.scores import COMPARISON_COLUMNS, comparison
from sbcflow.figures.observed import loo_comparison
from sbcflow.figures.sheet import save, styled
from sbcflow.records import decode, encode, write_text
from sbcflow.report.close_up import PAGE
from sbcflow.report.templates import pictures, records, write_page
from sbcflow.report.text import checks_in_brief, observed_text
from sbcflow.stats.loo import Loo

_COLUMNS = (
    *("model", "algorithm", "status", "message", "failed_checks", "seconds", "gradients", "draws"),
    *("divergences", "at_max_treedepth", "min_ebfmi", "max_rhat", "min_ess_bulk", "min_ess_tail"),
    *("k_hat", "elpd_loo", "elpd_loo_se", "p_loo", "max_pareto_k", "high_pareto_k"),
    *("test_log_likelihood", "test_log_likelihood_se", "test_squared_error"),
    *("reference", "wasserstein", "wasserstein_noise", "max_mean_error", "max_sd_error"),
    *("divergence_bound", "densities", "log_evidence", "log_evidence_sd"),
    *("checks", "inconclusive_checks", "effective_draws", "normalised"),
)
_FILE = "measured.json"


@dataclass
class Measured:
    """What the tables and the comparison of models need to know of one fit."""

    row: dict[str, Any]
    predictive: list[dict[str, Any]] = field(default_factory=list)
    distances: list[dict[str, Any]] = field(default_factory=list)
    loo: dict[str, Any] | None = None
    data: dict[str, str] = field(default_factory=dict)
    """A digest of each observed variable's values."""
    outcomes: list[str] = field(default_factory=list)
    """The variables that the model predicts, if it says so by replicating them."""
    normalised_over: list[str] | None = None
    """The variables of which `log_lik` is a whole density, or None if that could not be told."""

    def _is_on_another_scale_than(self, other: Self) -> bool:
        """Whether one's `log_lik` was seen to be a density of values that the other's is not."""
        if self.normalised_over is None or other.normalised_over is None:
            return False
        ours, theirs = (
            {fit.data[name] for name in fit.normalised_over or []} for fit in (self, other)
        )
        return bool(ours or theirs) and ours.isdisjoint(theirs)

    def scores_the_same_as(self, other: Self) -> bool:
        if not self.loo or not other.loo or len(self.loo["elpd"]) != len(other.loo["elpd"]):
            return False
        if self._is_on_another_scale_than(other):
            return False
        ours, theirs = (
            {fit.data[name] for name in fit.outcomes or fit.data} for fit in (self, other)
        )
        if self.outcomes and other.outcomes:
            return ours == theirs
        return ours <= theirs or theirs <= ours

    @staticmethod
    def row_from(known: dict[str, Any]) -> dict[str, Any]:
        return {name: known.get(name) for name in _COLUMNS}

    def write(self, folder: Path) -> None:
        row = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.row.items()}
        write_text(folder / _FILE, encode(vars(self) | {"row": row}).decode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**decode((folder / _FILE).read_bytes()))


def _comparisons(study: Study, fits: list[Measured]) -> list[pd.DataFrame]:
    groups: list[list[Measured]] = []
    for fit in (fit for fit in fits if fit.loo):
        if group := next((own for own in groups if all(map(fit.scores_the_same_as, own))), None):
            group.append(fit)
        else:
            groups.append([fit])
    tables = (
        comparison(
            [(fit.row, Loo(**fit.loo)) for fit in own if fit.loo],
            Path(str(study.models[own[0].row["model"]].observed)).name,
        )
        for own in groups
    )
    return [table for table in tables if len(table)]


def _why_not_compared(rows: list[dict[str, Any]]) -> str:
    """The reason that a model, given the rows of its fits, is in no comparison."""
    if not any(row["elpd_loo"] is not None and np.isfinite(row["elpd_loo"]) for row in rows):
        return "it has no finite elpd"
    if any(row["normalised"] == "no" for row in rows):
        return "its log_lik does not integrate to 1, as when it lacks a constant or a Jacobian"
    return "no other model has an elpd of the same outcomes, on the same scale"


def write_observed(results: Path, study: Study, folders: list[Path]) -> None:
    fits, folder = list(map(Measured.read, folders)), results / "observed"
    comparisons, names = _comparisons(study, fits), ("model", "algorithm")
    tables = {
        "observed": ([fit.row for fit in fits], _COLUMNS),
        "predictive": ([f.row | r for f in fits for r in f.predictive], names + PREDICTIVE_COLUMNS),
        "distances": ([f.row | r for f in fits for r in f.distances], names + DISTANCE_COLUMNS),
        "comparison": ([row for own in comparisons for row in records(own)], COMPARISON_COLUMNS),
    }
    frames = {name: pd.DataFrame(rows, columns=own) for name, (rows, own) in tables.items()}
    for name, frame in frames.items():
        write_text(results / f"{name}.csv", frame.to_csv(index=False, float_format="%.8g"))

    for path in folder.glob("comparison-*.p[nd][gf]"):
        path.unlink()
    shown = []
    for number, table in enumerate(comparisons, 1):
        with styled():
            save(loo_comparison(table), folder / f"comparison-{number}")
        shown.append((records(table), pictures(folder, {f"comparison-{number}": "Comparison"})))
    summary = frames["observed"]
    in_brief = list(map(checks_in_brief, records(summary)))
    summary = summary.assign(in_brief=in_brief, shade=summary["checks"])
    models = {name: records(rows) for name, rows in summary.groupby("model", sort=False)}
    compared = set(frames["comparison"]["model"])
    write_page(
        folder / PAGE,
        "observed.html",
        name=study.name,
        models=models,
        comparisons=shown,
        not_compared={
            name: _why_not_compared(models[name]) for name in models if name not in compared
        },
    )
    write_text(folder / "summary.txt", observed_text(summary))
