"""Stan's algorithms on different engines are compared on CmdStan's scale, and only those."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sbcflow.calibration.stored import read_table
from sbcflow.calibration.verdict import Calibration
from sbcflow.report.figures.algorithms import time_per_fit
from sbcflow.report.figures.study import overview
from sbcflow.report.page import leaderboard, write_report
from sbcflow.report.text import summary_text
from sbcflow.report.times import SCALED, UNTIMED, Scale, on_shared_simulations
from sbcflow.study.colours import looks
from sbcflow.workflow.batch import finished_rows

# Each algorithm's engine, its measured seconds and its seconds in CmdStan.
TIMES = {
    "meanfield": ("stanli", 1.0, 8.0),
    "nuts": ("cmdstan", 4.0, 4.0),
    "svgd": ("python", 6.0, np.nan),
    "laplace": ("stanli", 2.0, np.nan),
}
MIXED, IN_PROCESS = ["meanfield", "nuts", "svgd"], ["meanfield", "svgd"]
NEW = ["engine", "cmdstan_seconds"]
NOTE = "The engines differ on <this> program."


class Timed:
    """A small study's results, copied for each algorithm and given that algorithm's times."""

    def __init__(self, project):
        self.folder, layout = project.results, project.run().layout()
        ((cell, planned),) = layout.plan.cells.items()
        self.study = layout.plan.study
        self._cell = Calibration.of_rows(cell, planned, finished_rows(layout, cell), self.study)
        self._summary = read_table(self.folder, "summary").assign(verdict="pass", good_enough=True)
        self._fits = pd.read_parquet(self.folder / "fits.parquet")

    def _copies(self, table, measured, names):
        columns = ("engine", measured, "cmdstan_seconds")
        return pd.concat(
            [table.assign(algorithm=n, **dict(zip(columns, TIMES[n], strict=True))) for n in names],
            ignore_index=True,
        )

    def summary(self, names):
        return self._copies(self._summary, "median_seconds", names)

    def fits(self, names):
        return self._copies(self._fits, "seconds", names)

    def cells(self, names):
        ranked = self._cell.ranked
        return {n: replace(self._cell, ranked=replace(ranked, fits=self.fits([n]))) for n in names}

    def page(self, summary, fits):
        summary.to_csv(self.folder / "summary.csv", index=False)
        fits.to_parquet(self.folder / "fits.parquet")
        write_report(self.folder, self.study)
        text = re.sub("<[^>]*>", " ", (self.folder / "report.html").read_text())
        return " ".join(html.unescape(text).split())


@pytest.fixture
def timed(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return Timed(project)


def words(figure):
    texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
    return " ".join(" ".join(text.get_text() for text in texts).split())


def medians(figure):
    return [line.get_xdata()[0] for line in figure.axes[0].lines]


@pytest.mark.parametrize(
    ("names", "seconds", "order", "label"),
    [
        (MIXED, [8, 4, 6], ["nuts", "svgd", "meanfield"], "on CmdStan's scale"),
        (IN_PROCESS, [1, 6], IN_PROCESS, "measured in Python and stanli"),
        (["meanfield", "laplace"], [1, 2], ["meanfield", "laplace"], "measured in stanli"),
        (["nuts"], [4], ["nuts"], "measured in CmdStan"),
    ],
)
def test_every_comparison_follows_one_rule(timed, names, seconds, order, label):
    summary, colours = timed.summary(names), looks(names)
    assert leaderboard(summary) == order
    assert on_shared_simulations(summary, timed.fits(names))[names].tolist() == seconds

    spread, study = time_per_fit(timed.cells(names), colours), overview(summary, colours, 0.05)
    assert medians(spread) == seconds
    assert set(medians(study)) == set(seconds)
    text, page = summary_text(summary), timed.page(summary, timed.fits(names))
    assert [float(row.split()[-1]) for row in text.splitlines() if row[:2] == "m "] == seconds
    assert [float(time) for time in re.findall(r"(\S+) s each", page)] == seconds
    board = re.findall(r" 0 of 20 ([\d.]+) ", page)
    assert [float(time) for time in board] == sorted(seconds)
    for shown in (words(spread), words(study), " ".join(text.split()), page):
        assert label in shown
        assert (SCALED in shown) == (names == MIXED)


def test_only_the_tables_of_all_cells_mix_the_engines_of_different_models(timed):
    summary, fits = (
        pd.concat([table(IN_PROCESS), table(["nuts"]).assign(model="other")], ignore_index=True)
        for table in (timed.summary, timed.fits)
    )
    page = timed.page(summary, fits)
    assert re.findall(r"(\S+) s each", page) == ["8.0", "6.0", "4.0"]
    assert "times measured in Python and stanli meanfield" in page
    assert re.findall(r" 0 of 20 ([\d.]+) ", page) == ["1.0", "6.0", "4.0"]


def test_longest_chains_and_timeouts_are_on_the_scale_too(timed):
    cells = timed.cells(["meanfield", "nuts"])
    fits = cells["meanfield"].ranked.fits
    fits["longest_chain_seconds"] = 0.25
    fits.loc[0, ["status", "seconds", "cmdstan_seconds"]] = ("timeout", 30, 240)
    fits.loc[1, ["status", "seconds", "cmdstan_seconds"]] = ("timeout", 30, np.nan)
    figure = time_per_fit(cells, looks(cells))
    assert medians(figure) == [8, 240, 2, 4]
    assert "2 cut off" in words(figure)


def test_a_few_fits_on_another_engine_do_not_change_a_cells_scale(timed):
    fits = timed.fits(["meanfield"])
    fits.loc[:2, "engine"] = "cmdstan"
    assert Scale.of_fits([fits, fits[:0]]).label == "measured in stanli"


def test_a_cell_that_is_not_timed_yet_never_shows_its_own_seconds_on_the_scale(timed):
    names = ["laplace", "nuts"]
    summary, fits, cells = timed.summary(names), timed.fits(names), timed.cells(names)
    cells["laplace"].ranked.fits.loc[0, NEW] = ("cmdstan", 50)
    assert leaderboard(summary) == ["nuts", "laplace"]
    np.testing.assert_array_equal(on_shared_simulations(summary, fits)[names], [np.nan, 4])
    spread = time_per_fit(cells, looks(names))
    assert medians(spread) == [4]
    study = overview(summary.assign(verdict="inconclusive"), looks(names), 0.05)
    text, page = summary_text(summary), timed.page(summary, fits)
    assert text.splitlines()[1].endswith("–")
    assert f"took 2.0 s, and is {UNTIMED}." in page
    for shown in (words(spread), words(study), " ".join(text.split())):
        assert UNTIMED in shown


def test_each_cell_states_its_engine_its_times_and_its_note(timed):
    summary = timed.summary(MIXED).assign(engine_note=["", NOTE, NOTE])
    page = timed.page(summary, timed.fits(MIXED))
    assert "stanli. The median fit took 1.0 s, and would take about 8.0 s in CmdStan. Q" in page
    assert f"Engine: CmdStan. The median fit took 4.0 s. {NOTE}" in page
    assert f"Engine: Python. The median fit took 6.0 s. {NOTE}" in page
    for table in (summary, read_table(timed.folder, "summary")):
        assert summary_text(table).count(NOTE) == 1
        assert summary_text(table).endswith(f"own seconds.\n{NOTE}\n")


@pytest.mark.parametrize(
    "aged", [lambda t: t.drop(columns=NEW), lambda t: t.assign(**dict.fromkeys(NEW))]
)
def test_results_that_recorded_no_engine_show_their_measured_seconds(timed, aged):
    summary, fits, cells = aged(timed.summary(MIXED)), aged(timed.fits(MIXED)), timed.cells(MIXED)
    for cell in cells.values():
        cell.ranked = replace(cell.ranked, fits=aged(cell.ranked.fits))
    spread, study = time_per_fit(cells, looks(MIXED)), overview(summary, looks(MIXED), 0.05)
    page = timed.page(summary, fits)
    assert medians(spread) == [1, 4, 6]
    assert re.findall(r"(\S+) s each", page) == ["1.0", "4.0", "6.0"]
    for shown in (words(spread), words(study), summary_text(summary), page):
        assert not re.search("measured|CmdStan's scale|Engine|Times are", shown)
