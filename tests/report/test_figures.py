import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, method
from matplotlib.figure import Figure

from sbcflow.algorithms import BUILT_IN
from sbcflow.calibration.verdict import Calibration
from sbcflow.report.figures import ranks
from sbcflow.report.figures.algorithms import time_per_fit
from sbcflow.report.figures.cell import cell_figures
from sbcflow.report.page import leaderboard
from sbcflow.report.times import on_shared_simulations
from sbcflow.stats import uniformity
from sbcflow.study.colours import looks
from sbcflow.workflow.batch import finished_rows
from sbcflow.workflow.jobs import figures as figure_jobs


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def calibration_of(project):
    layout = project.run().layout()
    ((cell, planned),) = layout.plan.cells.items()
    return Calibration.of_rows(cell, planned, finished_rows(layout, cell), layout.plan.study)


def words(figure):
    return " ".join(
        " ".join(text.get_text().split())
        for text in figure.findobj(lambda a: hasattr(a, "get_text"))
    )


@pytest.mark.parametrize("possible", [10, 100, 101, 997])
def test_equally_frequent_ranks_give_a_flat_histogram(possible):
    axes = Figure().subplots()
    ranks.histogram(axes, np.full(possible, 7), 0.05, "black")
    heights, edges, _ = axes.patches[-1].get_data()
    np.testing.assert_allclose(heights, 1)
    assert (edges[0], edges[-1]) == (0, possible)


@pytest.mark.slow
def test_the_drawn_curve_leaves_the_drawn_band_exactly_when_p_is_below_alpha(rng):
    outcomes = set()
    for _ in range(40):
        counts = np.bincount(rng.binomial(99, rng.beta(1.25, 1, 100)), minlength=100)
        axes = Figure().subplots()
        ranks.ecdf_difference(axes, counts, 0.05, "black")
        outline = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1]
        curve = axes.lines[0].get_ydata()
        leaves = ((curve < outline.min()) | (curve > outline.max())).any()
        assert leaves == (uniformity.p_value(counts) < 0.05) == bool(len(axes.lines[1].get_ydata()))
        outcomes.add(leaves)
    assert outcomes == {True, False}


def test_every_figure_names_its_cell_and_counts_its_fits(project):
    spoil = "if data['y'][0] > 1: mu[:] = mu[0]"
    calibration = calibration_of(project.use_python(method("assert data['y'][1] < 1", spoil), 60))
    figures = {name: draw() for name, draw in cell_figures(calibration, "black").items()}
    assert {"coverage", "ecdf_difference_converged", "troubled_fits"} <= set(figures)
    assert calibration.fits_ok < 60
    assert figures.pop("ecdf_by_half") is None
    for figure in figures.values():
        assert "m, a, N = 5" in words(figure)
        assert f"{calibration.fits_ok} of 60 fits usable" in words(figure)


def test_of_many_quantities_the_worst_dozen_are_shown(project):
    extra = (
        "def quantities(p, data):\n    return {'x': np.sin(p['mu'][:, None] * np.arange(1, 200))}"
    )
    project.write("simulator.py", NORMAL + extra)
    figure = cell_figures(calibration_of(project), "black")["ecdf"]()
    assert len(figure.axes) == 12
    assert "The worst 12 of 200 quantities" in words(figure)


@pytest.mark.parametrize("wild", [(1e45, 1e45), (1e6, 0.4), (-1e200, np.inf), (0, 1e9), (2, 1e-12)])
@pytest.mark.slow
def test_one_wild_fit_decides_neither_the_moments_nor_the_axes(project, wild):
    calibration = calibration_of(project.use_python(method(), 100))
    ranked = calibration.ranked
    mean, sd, column = ranked.mean.copy(), ranked.sd.copy(), ranked.quantities.index("mu")
    mean[0, column], sd[0, column] = wild
    spoilt = Calibration.of(replace(ranked, mean=mean, sd=sd), calibration.study)

    truth, mean, sd = (own[:, column] for own in (ranked.truth, ranked.mean, ranked.sd))
    for result, fits in ((calibration, slice(None)), (spoilt, slice(1, None))):
        row, z = result.tested.loc[column], ((mean - truth) / sd)[fits]
        assert (row.z_mean, row.z_sd) == pytest.approx((z.mean(), z.std(ddof=1)))
        assert row.contraction == pytest.approx(1 - np.mean(sd[fits] ** 2) / truth.var(ddof=1))
    (axes,) = cell_figures(spoilt, "black")["estimates"]().axes
    assert np.ptp(axes.get_ylim()) < 1.2 * np.ptp([*truth, *mean])
    assert sum(len(line.get_xdata()) for line in axes.lines if line.get_marker() in "o^v") == 100


def test_a_method_that_is_always_far_off_keeps_its_z_scores(project):
    (row,) = (
        calibration_of(project.use_python(method(), bias=1e4))
        .tested.query("quantity == 'mu'")
        .itertuples()
    )
    # An sd of 99 draws has a relative error of 1 / √196, and there are 20 of them.
    assert row.z_mean == pytest.approx(1e4, rel=4 / (196 * 20) ** 0.5)


def test_the_time_figure_shows_fits_that_were_cut_off(project):
    calibration = calibration_of(project)
    fits = calibration.ranked.fits.copy()
    fits.loc[:1, ["status", "seconds"]] = ("timeout", 30.0)
    calibration.ranked = replace(calibration.ranked, fits=fits)
    figure = time_per_fit({"exact": calibration}, looks(["exact"]))
    assert "2 cut off" in words(figure)
    assert figure.axes[0].get_xlim()[1] > 30


@pytest.mark.parametrize("seconds", [[0.5], [0.5] * 20, np.geomspace(0.01, 90, 20)])
def test_the_time_figure_marks_the_median_of_any_number_of_fits(project, seconds):
    project.block["simulations"] = len(seconds)
    calibration = calibration_of(project)
    calibration.ranked.fits["seconds"] = seconds
    (axes,) = time_per_fit({"exact": calibration}, looks(["exact"])).axes
    assert axes.lines[0].get_xdata() == pytest.approx([np.median(seconds)] * 2)
    assert axes.get_yticklabels()[0].get_text().startswith("exact")


def test_an_algorithm_keeps_its_colour_and_no_two_look_alike():
    many = looks(["nuts", *"abcdefghijklmnopqrst", *BUILT_IN])
    assert many["laplace"] == looks(["laplace"])["laplace"]
    assert len({(look.colour, look.dashes) for look in many.values()}) == len(many)


def test_the_leaderboard_orders_the_good_enough_by_time_and_the_rest_by_error():
    summary = pd.DataFrame({"algorithm": [*"abcdef"], "good_enough": [False, True, False] * 2})
    summary["median_seconds"] = [1, 9, 2, None, 8, 3]
    summary["calibration_error"] = [0.5, 0.01, 0.2, None, 0.03, 0.3]
    assert leaderboard(summary) == [*"ebcfad"]


def test_the_fastest_is_judged_on_shared_simulations():
    summary = pd.DataFrame({"algorithm": [*"abc"], "good_enough": [True, True, False]})
    summary["median_seconds"] = [9, 3, 1]
    seconds = {"a": [2, 2, 9, 9, 9], "b": [3, 3], "c": [1]}
    rows = [(name, sim, "ok", own) for name in seconds for sim, own in enumerate(seconds[name])]
    fits = pd.DataFrame(rows, columns=["algorithm", "sim", "status", "seconds"])
    assert on_shared_simulations(summary, fits).to_dict() == {"a": 2, "b": 3, "c": 1}


@pytest.mark.slow
def test_the_report_is_self_contained_and_users_text_stays_text(project):
    nasty = "a<script>$\\frac$</script>"
    project.write(
        "simulator.py", NORMAL + f"def quantities(p, data): return {{{nasty!r}: p['mu']}}"
    )
    project.config["models"] = {"NA": project.model}
    project.block["models"] = "NA"
    layout = project.use_python(method("assert data['y'][0] < 1, '<img src=x>'")).run().layout()
    project.write(layout.stamp(layout.fingerprints.figures(("NA", 5))), "")
    figure_jobs.plot(layout, None, "NA", "5")
    figure_jobs.report(layout, None)

    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((project.results / "report.html").read_text())
    assert nasty in text
    assert text[text.index("Not converged") + 1] == "not tested"
    assert re.search("NA, N = 5.*<img src=x>", "".join(text), re.DOTALL)
    assert "script" not in {tag for tag, _ in tags}
    links = [own[key] for _, own in tags for key in ("src", "href") if key in own]
    assert len(links) > 8
    assert all(link.startswith(("#", "data:image/png")) for link in links)
