"""The work for `between` blocks, apart from the simulations' fits, which are as any cell's."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sbcflow.calibration.choice import ModelChoice
from sbcflow.calibration.choice_reading import observed_columns
from sbcflow.calibration.choice_tables import choice_row, evidence_rows, faults_of
from sbcflow.calibration.tables import write_table
from sbcflow.calibration.verdict import ModelFinding
from sbcflow.config.between import Choice
from sbcflow.config.grid import Cell
from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.observed.fits import fit_observed, observed_dataset
from sbcflow.report.text import model_choice_text
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Group

_OF_THE_FIT = ("log_evidence", "log_evidence_sd", "divergences", "k_hat")


def weigh(layout: Layout, watch: Watch, model: str, algorithm: str, fingerprint: str) -> None:
    """Find one candidate's evidence for its observed data."""
    require_unchanged(fingerprint == layout.fingerprints.observed_evidence(model, algorithm))
    dataset = observed_dataset(layout.plan, model, watch)
    with dataset.blamed():
        layout.plan.simulated_model(model).require_evidence(dataset.data)
    fit = fit_observed(
        layout, dataset, layout.plan.algorithm_on(model, algorithm), "observed", watch
    )
    found = {name: fit.diagnostics.get(name) for name in _OF_THE_FIT}
    found |= {"status": fit.status, "message": fit.message}
    write_text(layout.observed_evidence(model, algorithm), json.dumps(found, default=float))


def _on_observed_data(layout: Layout, choice: Choice, judged: ModelChoice) -> dict[str, object]:
    without = [name for name in choice.between if not layout.plan.study.models[name].observed]
    if 0 < len(without) < len(choice.between):
        return {"observed_reading": f"{without[0]} has no `observed`, so there is no Bayes factor."}
    if without:
        return {}
    paths = [layout.observed_evidence(cell.model, cell.algorithm) for cell in choice.cells]
    if not all(path.exists() for path in paths):  # as in partial results
        return {}
    return observed_columns(judged, [json.loads(path.read_bytes()) for path in paths])


def write_choices(
    layout: Layout,
    folder: Path,
    rows: Callable[[Cell], pa.Table],
    findings: dict[Group, ModelFinding],
) -> None:
    """Judge each choice, and write the files on them all."""
    plan, verdicts, evidences = layout.plan, [], []
    for choice, planned in plan.choices.items():
        judged = ModelChoice.of_rows(choice, planned, plan.study.alpha, [*map(rows, choice.cells)])
        judged.faults += faults_of(plan, choice, findings)
        verdicts.append(choice_row(judged) | _on_observed_data(layout, choice, judged))
        evidences.append(evidence_rows(judged))
    table = pd.DataFrame(verdicts).astype({"N": "Int64"})
    write_table(folder / "model_choice.csv", table)
    write_table(folder / "evidences.csv", pd.concat(evidences))
    write_text(folder / "model_choice.txt", model_choice_text(table))
