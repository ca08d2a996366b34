"""The job that turns all of a study's rank files into its tables."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from sbcflow.calibration.model_check import ModelCheck
from sbcflow.calibration.tables import write_tables
from sbcflow.config.grid import Cell
from sbcflow.core.errors import UserError, listed
from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.report.text import summary_text
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.provenance import provenance
from sbcflow.workflow.batch import finished_rows
from sbcflow.workflow.jobs.model_check import judged

type Rows = Callable[[Cell], pa.Table]


def write_all_tables(layout: Layout, folder: Path, rows: Rows, checks: list[ModelCheck]) -> None:
    findings = {check.group: check.finding for check in checks}
    cells = ((cell, planned, rows(cell)) for cell, planned in layout.plan.cells.items())
    summary = write_tables(folder, layout.plan.study, cells, findings)
    write_text(folder / "summary.txt", summary_text(summary))
    write_text(folder / "provenance.json", json.dumps(provenance(layout), indent=2) + "\n")


def aggregate(layout: Layout, _: Watch, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.tables)
    if edited := layout.inputs.edited_files():
        raise UserError(f"{listed(edited, 3)} changed during the run. Run the command again.")
    rows = partial(finished_rows, layout)
    write_all_tables(layout, layout.folder, rows, judged(layout, rows))
