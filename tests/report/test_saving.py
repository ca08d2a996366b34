"""Each shortcut in drawing and saving gives what Matplotlib would give without it."""

import io
import re
from dataclasses import replace
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, method
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.patches import Circle
from PIL import Image

from sbcflow.calibration.stored import read_table
from sbcflow.calibration.verdict import Calibration
from sbcflow.report.figures import fonts, saving, sheet
from sbcflow.report.figures.catalogue import group_figures, study_figures
from sbcflow.report.figures.recording import Recording
from sbcflow.report.figures.sheet import Sheet, styled
from sbcflow.report.figures.stock import Stock
from sbcflow.workflow.batch import finished_rows


@pytest.fixture(autouse=True)
def stock(monkeypatch):
    monkeypatch.setattr(sheet, "STOCK", stock := Stock())
    with styled():
        yield stock


def png(figure):
    return saving.png(Recording(figure))


def pdf(figure):
    return saving.pdf(Recording(figure))


def by_matplotlib(figure, kind):
    figure.savefig(buffer := io.BytesIO(), format=kind)
    return buffer.getvalue()


def pixels(encoded):
    return np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB"))


def sample(title="AVERY Wavy To, 0.5–0.7 ≤ −1"):
    drawn = Sheet(title, "A note, with θ and é.", 2, ("x", "y"))
    drawn.axes[0].fill_between([0, 1], [1, 3], color="#E69F00", alpha=0.5)
    drawn.axes[1].plot([-1, 0.3, 2], [0, 3, 1], "o--")
    drawn.axes[1].plot([0, 1], [1, 2], lw=30)[0].set_clip_path(
        Circle((0.5, 0.5), 0.2, transform=drawn.axes[1].transAxes)
    )
    drawn.axes[1].set_xlim(0, 1)
    return drawn.figure


def as_played(figure):
    renderer = RendererAgg(*figure.canvas.get_width_height(), figure.dpi)
    Recording(figure).play(renderer)
    return np.asarray(renderer.buffer_rgba())[..., :3]


def test_a_recording_draws_the_pixels_that_its_figure_does():
    png(sample("An earlier figure"))
    figure = sample()
    np.testing.assert_array_equal(as_played(figure), pixels(by_matplotlib(figure, "png")))


def test_the_png_looks_like_matplotlibs_and_has_its_resolution():
    figure = sample()
    ours, theirs = (Image.open(io.BytesIO(b)) for b in (png(figure), by_matplotlib(figure, "png")))
    assert (ours.size, ours.info["dpi"]) == (theirs.size, theirs.info["dpi"])
    # The two shade the edges of letters differently. A text that is a pixel off would show.
    difference = np.abs(np.asarray(ours, float) - np.asarray(theirs)[..., :3])
    assert 0 < difference.max() < 128


def test_the_pdf_has_its_lines_and_texts_where_matplotlibs_has_to_a_tenth_of_a_point():
    def operands(written, operators):
        found = re.findall(rb"((?:-?[\d.]+\s+)+)(?:%s)\s" % operators, written)
        return [float(number) for numbers in found for number in numbers.split()]

    with mpl.rc_context({"pdf.compression": 0}):
        ours, theirs = pdf(figure := sample()), by_matplotlib(figure, "pdf")
    places = operands(theirs, b"m|l|c|cm")
    assert places
    assert operands(ours, b"m|l|c|cm") == pytest.approx(places, abs=0.1)
    for operators in (b"re", b"w", b"rg|RG", b"Tf"):  # clipping, widths, colours and fonts' sizes
        assert {*np.round(operands(ours, operators), 3)} == {
            *np.round(operands(theirs, operators), 3)
        }


def test_the_small_fonts_draw_what_the_whole_ones_do():
    small = png(sample())
    with mpl.rc_context({"font.family": ["STIXGeneral"]}):
        np.testing.assert_array_equal(pixels(small), pixels(png(sample())))


def test_a_pdf_embeds_truetype_fonts_and_no_picture():
    written = pdf(sample())
    assert set(re.findall(rb"/BaseFont /\w+\+([\w-]+)", written)) == {
        b"STIXGeneral-Regular",
        b"STIXGeneral-Bold",
    }
    assert b"/FontFile2" in written
    assert not re.search(rb"/Subtype /(Type3|Image)", written)


def test_a_small_font_is_made_once_and_is_the_one_in_use(tmp_path, monkeypatch):
    in_use = Path(mpl.font_manager.findfont(mpl.font_manager.FontProperties()))
    monkeypatch.setattr(mpl, "get_cachedir", lambda: tmp_path)
    made = fonts._small_copy("STIXGeneral.ttf")
    assert made.is_relative_to(tmp_path)
    assert made.stat().st_size == in_use.stat().st_size < 30_000
    monkeypatch.setattr(fonts, "subset", None)
    assert fonts._small_copy("STIXGeneral.ttf") == made


def plain():
    drawn = Sheet("", "", 2, ("", ""))
    drawn.axes[0].set_title("Two\nlines")
    drawn.axes[0].set_yticks([0, 1], ["two\nlines", "one"])
    drawn.axes[0].plot([2, 3], [0, 1], color="black")
    return drawn.figure


def every_figure(project):
    """Functions that draw each kind of figure, with failed, troubled and unranked cells."""
    extra = "def quantities(p, data):\n    return {'big': np.exp(9 * p['mu']), 'up': p['mu'] > 0}"
    project.write("simulator.py", NORMAL + extra)
    spoil = """mu += np.sign(np.mean(data["y"])) / 2  # which half a simulation is in then matters
    if data["y"][0] > 1: mu[:] = mu[0]"""
    layout = project.use_python(method(after=spoil), 200, scale=0.3).run().layout()
    ((cell, planned),) = layout.plan.cells.items()
    full = Calibration.of_rows(cell, planned, finished_rows(layout, cell), layout.plan.study)
    full.ranked.fits["k_hat"] = np.linspace(0, 0.8, planned)
    nothing = replace(full.ranked, rank=np.full_like(full.ranked.rank, np.nan))
    looks, summary = layout.plan.looks, read_table(project.results, "summary")
    empty = group_figures({"a": Calibration.of(nothing, full.study)}, looks)
    return [
        *group_figures({"a": full}, looks).values(),
        *(empty[name] for name in ("overlay", "a/ecdf")),
        *study_figures(pd.concat([summary, summary.assign(N=9)]), looks, 0.05).values(),
    ]


@pytest.mark.slow
def test_a_figure_leaves_no_trace_on_those_that_take_its_panels(project, monkeypatch, stock):
    monkeypatch.chdir(project.folder)
    draws = every_figure(project)
    assert len(draws) == 21
    for figure in (draw() for draw in draws):
        np.testing.assert_array_equal(as_played(figure), pixels(by_matplotlib(figure, "png")))
    fresh = {draw: png(draw()) for draw in draws}
    fresh[plain] = png(plain())
    figures = set()
    # A plain figure sets little itself, so it shows whatever the one before it has left.
    alternating = [each for draw in draws for each in (draw, plain)]
    for draw in (*draws, *alternating):
        figures.add(figure := draw())
        assert np.array_equal(pixels(png(figure)), pixels(fresh[draw])), draw
        stock.give_back(figure)
    assert len(figures) == 1


def test_a_figure_that_was_not_given_back_is_left_alone(stock):
    stock.give_back(sample())
    kept = sample()
    before = png(kept)
    stock.give_back(Sheet("Another", "", 3, ("", "")).figure)
    assert len(Sheet("A third", "", 12, ("", "")).figure.axes) == 12
    np.testing.assert_array_equal(pixels(png(kept)), pixels(before))
