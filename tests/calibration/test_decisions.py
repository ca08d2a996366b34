"""Recommendations, `auto`, halves and recalibration, with methods whose errors are known."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, Project, method
from scipy import stats

import sbcflow
from sbcflow.calibration.recommendation import recommend
from sbcflow.calibration.summary import decision
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell, Terms
from sbcflow.core.errors import UserError
from sbcflow.fit.rank_files import rank_table
from sbcflow.study.batches import auto_edges

CANCELLING = method(after="mu += 0.5 * sd * np.sign(data['y'].mean())")


def with_methods(project, simulations, **methods):
    project.write("method.py", method())
    entry = {"method": "python", "file": "method.py", "draws": 99}
    project.config["algorithms"] = {name: entry | more for name, more in methods.items()}
    project.block |= {"algorithms": list(methods), "simulations": simulations}
    return project


def from_normal(rng, simulations, bias=0.0, scale=1.0):
    seen = 2 * rng.normal(size=simulations)
    draws = seen[:, None] + bias + scale * rng.normal(size=(simulations, 99))
    return sbcflow.from_draws({"x": rng.normal(seen)}, {"x": draws}, alpha=0.001)


def test_a_pass_with_little_power_is_not_recommended(project):
    with_methods(project, 100, right={}, narrow={"scale": 0.9}, far={"bias": 3}).run()
    summary = project.table("summary").set_index("algorithm")
    assert summary.verdict.tolist() == ["pass", "pass", "fail"]
    assert summary.severity["far"] == "useless"
    assert (summary.error_low <= summary.calibration_error).all()
    assert (summary.calibration_error < summary.error_high).all()
    (row,) = project.table("recommendation").itertuples()
    assert pd.isna(row.algorithm)
    assert re.search(r"possible.*: (right, narrow|narrow, right) \(about \d,\d00\)\.$", row.reading)
    assert re.search(
        r"fail, useless +\d\d \(\d\d–\d\d\)", (project.results / "summary.txt").read_text()
    )


def test_auto_stops_each_cell_once_it_is_settled_and_recommends_the_right_one(project):
    project.config |= {"tolerance": 0.15, "stop_early": True}
    with_methods(project, "auto", far={"bias": 2}, slight={"bias": 0.1}, right={}).run()
    summary = project.table("summary").set_index("algorithm")
    assert summary.within_tolerance.tolist() == ["no", "yes", "yes"]
    assert summary.fits_ok["far"] == 100
    assert set(summary.fits_ok) <= set(auto_edges(5000)[:-1])
    assert project.stored_fits() == summary.fits_ok.sum()
    assert (summary.stopped_early & ~summary.partial & (summary.fits_planned == 5000)).all()
    assert "Stopped after 100 simulations, of at most 5,000" in summary.reading["far"]
    assert summary.advice["far"].startswith("Recalibration ")
    assert project.table("recommendation").algorithm.item() in ("slight", "right")

    # The verdict allows for all seven places where the cell might have ended.
    rows = project.table("calibration").query("algorithm == 'far'")
    assert summary.p_value["far"] == pytest.approx(
        rows.p_value.min() * 2 * 7 / 0.9, rel=1e-6, abs=0
    )
    figure = sbcflow.load(project.results).figure("ecdf", algorithm="far")
    assert "100 of 100 fits usable. Verdict: fail" in figure.texts[1].get_text()


def test_auto_ends_at_its_cap_and_a_higher_cap_makes_only_the_new_fits(project):
    project.use("auto", method="exact").block["max_simulations"] = 120
    summary = project.run().summary
    assert (summary.fits_ok, summary.verdict, summary.stopped_early) == (120, "pass", False)
    assert summary.within_tolerance == "not settled"
    project.block["max_simulations"] = 150
    assert project.new_fits() == 30


def test_auto_gives_up_on_an_algorithm_whose_fits_often_fail(project):
    summary = project.use_python(method("assert data['y'][0] < 0"), "auto").run().summary
    assert (summary.fits_ok + summary.fits_failed, summary.verdict) == (100, "inconclusive")
    reading = project.table("recommendation").reading.item()
    assert "a cannot be recommended as things stand: over 10% of the fits failed" in reading


@pytest.mark.slow
def test_where_auto_stops_does_not_depend_on_cores_or_batch_size(tmp_path):
    tables = []
    for cores, size in [(1, "auto"), (2, 70)]:
        project = Project(tmp_path / str(cores)).use_python(method(), "auto", bias=0.6)
        project.block["max_simulations"], project.config["batch_size"] = 600, size
        project.snakemake("tables", cores=cores)
        assert project.summary.within_tolerance == "no"
        assert project.stored_fits() == project.summary.fits_ok < 600
        tables.append(project.table("ranks"))
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"simulations": "automatic"}, "simulations: must be 'auto' or a whole number"),
        ({"max_simulations": 50}, "`max_simulations` needs `simulations: auto`"),
    ],
)
def test_a_mistake_about_auto_is_named(project, block, message):
    project.block |= block
    with pytest.raises(UserError, match=message):
        project.layout()


def test_the_prior_is_never_within_the_tolerance(project):
    project.write("simulator.py", NORMAL)
    project.config["tolerance"] = 0.3
    summary = project.use_python(method(after="mu = rng.normal(size=draws)"), 200).run().summary
    assert summary.error_high < 0.3
    assert (summary.within_tolerance, summary.good_enough) == ("not settled", False)


def test_a_choice_among_many_asks_for_more_than_a_yes(project):
    # With 1,100 even ranks, the median's bound is 1.96 standard errors, or 0.030, from it alone.
    # Among ten it is 2.58, or 0.039.
    ranks = np.arange(1100.0)[:, None] % 100
    row = {"status": "ok", "quantity": ["log_likelihood"], "ties": [0], "nan_draws": [0]}
    rows = rank_table([row | {"sim": sim, "rank": rank} for sim, rank in enumerate(ranks)])
    project.config |= {"alpha": 0.05, "tolerance": 0.035}
    for choices, is_good in [(1, True), (10, False)]:
        study, terms = project.layout().plan.study, Terms(choices=choices)
        cell = Calibration.of_rows(Cell("m", "exact", 5), 1100, rows, study, terms)
        assert (cell.within_tolerance, decision(cell)["good_enough"]) == ("yes", is_good)


def test_the_fastest_that_is_good_enough_is_chosen_and_faster_candidates_are_named():
    cells = pd.DataFrame({"model": "m", "N": 5, "algorithm": [*"abcde"], "doubts": ""})
    cells["within_tolerance"] = ["yes", "yes", "no", "yes", "not settled"]
    cells["good_enough"] = [True, True, False, False, False]
    cells["simulations_to_settle"] = [None, None, None, 3456, 2000]
    row = recommend(cells, pd.Series([4, 3, 1, 2, 5], [*"abcde"]), 0.05)
    assert (row["algorithm"], row["seconds"]) == ("b", 3)
    assert re.search(r"Also shown to be: a\. Faster, .*: d \(about 3,500\)\.$", row["reading"])


def test_errors_that_cancel_fail_and_are_placed_and_drawn(project):
    project.write("simulator.py", NORMAL)
    project.config["tolerance"] = 0.1
    summary = project.use_python(CANCELLING, 1000, draws=99).run().summary
    assert (summary.verdict, project.shapes) == ("fail", {"mu": "uneven"})
    where = "too high where mu is large, and too low where mu is small"
    assert project.table("calibration")["where"].item() == where
    assert summary.reading.startswith(f"the errors cancel over all datasets, but mu is {where}")
    assert summary.calibration_error < 0.1
    assert (summary.within_tolerance != "yes", summary.good_enough) == (True, False)
    figure = sbcflow.load(project.results).figure("ecdf_by_half")
    assert "m, a, N = 5" in figure.texts[0].get_text()
    assert "1,000 of 1,000 fits usable" in figure.texts[1].get_text()
    (axes,) = figure.axes
    large, small = (line.get_ydata()[50] for line in axes.lines)
    true = stats.norm.cdf(0.5) - 0.5
    assert (large, small) == pytest.approx((true, -true), abs=4 * 0.5 / 500**0.5)


def test_a_cell_with_even_errors_has_no_figure_of_halves(rng):
    with pytest.raises(UserError, match="no halves differ"):
        from_normal(rng, 100).figure("ecdf_by_half")


def test_a_shrunk_posterior_is_widened_and_then_within_the_tolerance(rng):
    (row,) = from_normal(rng, 10_000, bias=0.35, scale=0.7).recalibration.itertuples()
    # Of 5,000 values, the spread is known to 1 / √10,000 of itself, and the mean to 1 / √5,000.
    assert row.widen == pytest.approx(1 / 0.7, rel=5 / 10_000**0.5)
    assert row.shift == pytest.approx(-0.35 / 0.7, abs=5 / 0.7 / 5000**0.5)
    assert row.error_after < 0.05 < row.error_before
    assert (row.outcome, row.judged_on) == ("repaired", 5000)


@pytest.mark.parametrize(
    ("scale", "outcome"), [(0, "collapsed"), (1e-3, "collapsed"), (1, "not shown to help")]
)
def test_neither_a_collapsed_posterior_nor_an_exact_one_is_said_to_be_repaired(rng, scale, outcome):
    assert from_normal(rng, 400, scale=scale).recalibration.outcome.item() == outcome


def test_a_recalibration_is_judged_only_on_simulations_that_it_was_not_learned_from(rng):
    scale = np.tile([0.3, 1], 400)[:, None]
    draws = scale * rng.normal(size=(800, 99))
    (row,) = sbcflow.from_draws(
        {"x": rng.normal(size=800)}, {"x": draws}
    ).recalibration.itertuples()
    assert (row.widen > 2, row.error_after > row.error_before) == (True, True)
    assert row.outcome == "not shown to help"


def test_whole_numbers_are_not_widened(rng):
    results = sbcflow.from_draws({"k": rng.poisson(3, 100)}, {"k": rng.poisson(3, (100, 99))})
    assert results.recalibration.outcome.item() == "not continuous"


@pytest.mark.slow
def test_the_fit_to_observed_data_is_recalibrated_only_where_that_was_shown_to_help(project):
    project.write("data.json", json.dumps({"N": 5, "y": [1.0, 2.0, 0.0, 1.5, 1.5]}))
    project.model |= {"observed": "data.json", "reference": False}
    with_methods(project, 800, narrow={"scale": 0.3, "draws": 2000}, right={}).run()
    results = sbcflow.load(project.results)
    assert 'recalibrated("m", "narrow", N=5)' in results.summary.advice[0]
    draws = results.recalibrated("m", "narrow", N=5)["mu"]
    assert len(draws) == 2000
    # The errors are those of an adjustment that was learned from 400 simulations.
    assert draws.mean() == pytest.approx(1, abs=5 * 6**-0.5 / 400**0.5)
    assert draws.std() == pytest.approx(6**-0.5, rel=5 / 800**0.5)
    with pytest.raises(UserError, match="not shown to help"):
        results.recalibrated("m", "right")
