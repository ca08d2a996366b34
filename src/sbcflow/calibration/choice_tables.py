"""The rows of `model_choice.csv` and of `evidences.csv`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sbcflow.calibration.choice import ModelChoice
from sbcflow.calibration.choice_reading import reading
from sbcflow.calibration.verdict import ModelFinding
from sbcflow.config.between import Choice, label_of
from sbcflow.study.plan import Group, Plan

OBSERVED_COLUMNS = (
    *("observed_best", "observed_next", "observed_probability", "log_bayes_factor"),
    *("log_bayes_factor_sd", "observed_reading"),
)


def faults_of(plan: Plan, choice: Choice, findings: dict[Group, ModelFinding]) -> Iterator[str]:
    """Say what the model checks and the programs' own text have against a choice's models."""
    for name in choice.between:
        if (finding := findings.get((name, choice.N))) and finding.fault:
            yield f"The model check of {name} found that {finding.fault}"
    if not plan.algorithms[choice.algorithm].needs_program:
        return
    lacking = [plan.models[name].lacking_constants() for name in choice.between]
    for of_model in lacking:
        for prior, place in of_model.items():
            if not all(prior in other for other in lacking):  # one that all lack cancels
                yield f"A constant is missing: {place} has {prior}"


def _key(choice: Choice) -> dict[str, Any]:
    return choice._asdict() | {"between": label_of(choice.between)}


def choice_row(judged: ModelChoice) -> dict[str, Any]:
    """Give a choice's row, in which the columns on observed data are still empty."""
    usable, seconds = judged.evidences.usable, judged.column("seconds").sum(axis=1)
    sds = judged.column("log_evidence_sd").astype(float)[usable].max(axis=1).dropna()
    return _key(judged.choice) | {
        "verdict": judged.verdict,
        "p_value": judged.evidences.p_value,
        "reading": reading(judged),
        "doubts": "; ".join(judged.doubts),
        "simulations_ok": int(usable.sum()),
        "simulations_failed": int((~usable).sum()),
        "partial": judged.is_partial,
        "median_seconds": seconds[usable].median(),
        "total_seconds": seconds.sum(),
        "engine": " and ".join(sorted({*pd.concat(judged.fits)["engine"].dropna()})),
        "median_log_evidence_sd": sds.median(),
        **dict.fromkeys(OBSERVED_COLUMNS),
    }


def evidence_rows(judged: ModelChoice) -> pd.DataFrame:
    """Give a row for each simulation and model."""
    evidences, names = judged.evidences, judged.choice.between
    columns = {
        "sim": judged.column("sim").to_numpy().ravel(),
        "model": np.tile(names, len(evidences.usable)),
        "is_true": (evidences.true_model[:, None] == np.arange(len(names))).ravel(),
        "probability": evidences.probabilities.ravel(),
        "log_evidence": evidences.log_evidences.ravel(),
        "log_evidence_sd": judged.column("log_evidence_sd").to_numpy(float).ravel(),
    }
    return pd.DataFrame(_key(judged.choice) | columns)
