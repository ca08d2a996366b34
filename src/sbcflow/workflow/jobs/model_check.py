"""The jobs of the model check, apart from its chains, which are fitted as any cell is."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sbcflow.calibration.model_check import ModelCheck
from sbcflow.config.grid import Cell, parse_size, with_size
from sbcflow.core.errors import UserError, unknown
from sbcflow.core.records import write_text
from sbcflow.fit.unused import MOST_DATASETS, Usage, find_unused
from sbcflow.fit.watch import Watch
from sbcflow.report.text import model_check_text
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.plan import MODEL_CHECK, Fitting
from sbcflow.workflow.batch import Batch, finished_rows

_KEY = "unused data"


def _with_known_names(fitting: Fitting, simulation: Simulation) -> Simulation:
    if wrong := set(fitting.model.entry.unused) - simulation.data.keys():
        choice = unknown("variable", min(wrong), simulation.data)
        raise UserError(f"models.{fitting.name}.unused: {choice}")
    return simulation


def usage_of(
    fitting: Fitting, simulations: Callable[[], Iterable[Simulation]], watch: Watch
) -> Usage | None:
    """Search for unused data. If a fast engine cannot, the trusted one has the next try."""
    label = f"{with_size(fitting.name, fitting.N)}, the search for unused data"
    for model in filter(None, [fitting.model, fitting.model.trusted]):
        checked = map(partial(_with_known_names, fitting), simulations())
        watched = partial(watch.risking, label, key := f"{_KEY} {model.engine}")
        if key not in watch.broken and (usage := find_unused(model, checked, watched)):
            return usage
    return None


def unused(layout: Layout, watch: Watch, model: str, N: str, fingerprint: str) -> None:
    check = Cell(model, MODEL_CHECK.name, parse_size(N))
    require_unchanged(fingerprint == layout.fingerprints.unused(check))
    batch = Batch(layout, check, range(min(layout.plan.model_checks[check], MOST_DATASETS)))
    usage = usage_of(batch.fitter.fitting, batch.simulations, watch)
    write_text(layout.unused(check), json.dumps({"usage": usage and vars(usage)}))


def judged(layout: Layout, rows: Callable[[Cell], pa.Table]) -> list[ModelCheck]:
    """Judge each of the study's model checks, from the given rows of its rank files."""
    checks = []
    for check in layout.plan.model_checks:
        path = layout.unused(check)
        found = json.loads(path.read_bytes())["usage"] if path.exists() else None
        usage = Usage(**found) if found else None
        checks.append(ModelCheck.of_rows(layout.plan, check, rows(check), usage))
    return checks


def table_of(checks: list[ModelCheck]) -> pd.DataFrame:
    return pd.DataFrame([check.row for check in checks]).astype({"N": "Int64"})


def write_model_checks(folder: Path, checks: list[ModelCheck]) -> None:
    table = table_of(checks)
    write_text(folder / "model_check.csv", table.to_csv(index=False, float_format="%.8g"))
    write_text(folder / "model_check.txt", f"The model check:\n{model_check_text(table)}")


def judge_models(layout: Layout, _: Watch, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.model_checks)
    write_model_checks(layout.folder, judged(layout, partial(finished_rows, layout)))
