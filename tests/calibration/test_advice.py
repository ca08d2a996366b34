"""Advice for Stan's methods, from a failing cell's ranks with the diagnostics planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import POISSON

from sbcflow.algorithms import resolve
from sbcflow.calibration.advice import Options
from sbcflow.calibration.recalibration import COLUMNS
from sbcflow.calibration.verdict import Calibration, ModelFinding
from sbcflow.config.grid import Cell
from sbcflow.config.read import read_config
from sbcflow.fit.rank_files import rank_table
from sbcflow.study.plan import Plan

FITS = 99
ALGORITHMS = {
    "capped": {"method": "advi", "iter": 300, "tol_rel_obj": 1e-5},
    "corrected": {"method": "advi", "psis": True, "tol_rel_obj": 0.01, "tries": 5},
    "optimizing": {"method": "laplace", "jacobian": False},
    "no": {"method": "nuts", "inits": "pathfinder", "adapt_delta": 0.99},
}
NAMES = [*ALGORITHMS, "meanfield", "fullrank", "laplace", "nuts", "pathfinder"]


@pytest.fixture(scope="module")
def plan():
    block = {"models": "m", "algorithms": NAMES, "N": 5, "simulations": FITS}
    return Plan({"name": "s", "models": {"m": POISSON}, "algorithms": ALGORITHMS, "grid": block})


def failing(plan, algorithm, off="a", troubled=FITS, **diagnostics):
    """A cell in which the quantity `off` is far too narrow, and some fits have `diagnostics`."""
    names, rows = ["a", "b", "log_likelihood"], []
    for sim in range(FITS):
        ranks = np.array([99 * (sim % 2) if name == off else sim for name in names], float)
        row = {"sim": sim, "status": "ok", "converged": True, "quantity": names, "rank": ranks}
        row |= dict.fromkeys(["ties", "nan_draws"], np.zeros(3)) | {"is_parameter": [1, 1, 0]}
        rows.append(row | (diagnostics if sim < troubled else {}))
    return Calibration.of_rows(Cell("m", algorithm, 5), FITS, rank_table(rows), plan.study)


def advice_for(plan, calibration, **others):
    failed = {calibration.ranked.cell.algorithm: True} | others
    return Options.of(calibration, pd.DataFrame(columns=COLUMNS), plan).choose(plan, failed)


@pytest.mark.parametrize(
    ("algorithm", "planted", "words", "changed"),
    [
        ("capped", {"converged": False, "troubled": 62}, "62 of 99 fits hit", {"iter": 3000}),
        ("meanfield", {"k_hat": 0.3}, "k-hat is under 0.7 in 99 of 99", {"psis": True}),
        ("meanfield", {"off": "log_likelihood"}, "the joint is", {"algorithm": "fullrank"}),
        ("meanfield", {"k_hat": 2}, "correlated", {"algorithm": "fullrank"}),
        ("fullrank", {"k_hat": 2}, "stopped short", {"grad_samples": 10}),
        ("corrected", {"k_hat": 0.5, "importance_ess": 50}, "more draws", {"draws": 16_000}),
        ("optimizing", {}, "Jacobian", {"jacobian": True}),
        ("laplace", {"k_hat": 2}, "try NUTS", {"chains": 4}),
        ("laplace", {}, "try NUTS", {"chains": 4}),
        ("pathfinder", {"collapsed": True}, "more paths", {"num_paths": 16}),
        ("nuts", {"max_rhat": 1.8}, "between modes", {"inits": "pathfinder"}),
        ("nuts", {"divergences": 3, "troubled": 40}, "40 of 99 fits div", {"adapt_delta": 0.99}),
        ("no", {"at_max_treedepth": 9}, "tree depth", {"max_treedepth": 12}),
    ],
)
def test_the_diagnostics_choose_a_config_that_can_be_pasted(
    plan, tmp_path, algorithm, planted, words, changed
):
    advice, config = advice_for(plan, failing(plan, algorithm, **planted))
    assert words in advice
    assert advice.endswith(config)
    (tmp_path / "pasted.yaml").write_text(f"algorithms:\n  {config}\n")
    ((name, entry),) = read_config(tmp_path / "pasted.yaml")["algorithms"].items()
    assert name not in NAMES
    assert changed.items() <= resolve(name, entry, 99).settings.model_dump().items()


def test_an_algorithm_that_failed_is_never_advised_under_any_name(plan):
    meanfield = failing(plan, "meanfield", k_hat=0.3)
    assert "The study has that as corrected" in advice_for(plan, meanfield, corrected=False).advice
    assert "full-rank" in advice_for(plan, meanfield, corrected=True).advice
    assert "careful" in advice_for(plan, meanfield, corrected=True, fullrank=True).advice
    assert advice_for(plan, failing(plan, "laplace"), nuts=True).advice_config is None
    assert advice_for(plan, failing(plan, "nuts")).advice_config is None
    stuck = failing(plan, "no", max_rhat=3, divergences=5)
    assert advice_for(plan, stuck).advice_config == "nested: {method: nested}"


def test_no_algorithm_is_advised_for_a_model_that_is_wrong(plan):
    cell = replace(failing(plan, "meanfield", k_hat=0.3), of_model=ModelFinding("they disagree"))
    advice, config = advice_for(plan, cell)
    assert (advice.startswith("Mend the model"), config) == (True, None)
