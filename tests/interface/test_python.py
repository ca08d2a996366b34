import re
import shutil

import nbformat
import numpy as np
import pytest
from helpers import POISSON, ROOT, method
from nbclient import NotebookClient

import sbcflow


@pytest.mark.slow
def test_run_takes_a_dict_and_raises_the_jobs_own_message(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.use_python(method("import not_there"))
    with pytest.raises(
        sbcflow.UserError, match="^simulator.py, N = 5.*No module named 'not_there'"
    ):
        sbcflow.run(project.config, progress=False)
    with pytest.raises(sbcflow.UserError, match="Did you mean 'seed'"):
        sbcflow.run(project.config | {"sed": 1})


@pytest.mark.slow
def test_run_says_whose_tables_it_replaces_and_raises_if_a_cell_has_no_usable_fit(
    project, monkeypatch, capsys
):
    monkeypatch.chdir(project.folder)
    project.run().use_python(method("raise ValueError('no luck')"), 3)
    with pytest.raises(sbcflow.UserError, match="^m, a, N = 5: .*no luck"):
        sbcflow.run(project.config, report=False)
    assert "held the tables of a different study" in capsys.readouterr().err
    assert sbcflow.load(project.results).summary.fits_failed.item() == 3


@pytest.mark.slow
def test_loaded_results_draw_the_figures_of_the_run_without_the_studys_files(project):
    project.config["stop_early"] = True
    project.use_python(method("assert data['y'][0] < 1"), 120, scale=0.2).block["algorithms"] = [
        "a",
        "exact",
    ]
    project.run()
    (project.folder / "simulator.py").unlink()
    results = sbcflow.load(project.results)
    assert results.ranks.equals(project.table("ranks"))
    assert results.summary.verdict.tolist() == ["fail", "pass"]
    assert "too narrow for mu" in results._repr_html_()

    figure, row = results.figure("coverage", algorithm="a"), results.summary.iloc[0]
    count = f"{row.fits_ok} of {row.fits_ok + row.fits_failed} fits usable, stopped early"
    assert count in figure.texts[1].get_text()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(results.figure("overlay").axes) == 2
    for arguments, message in [
        ({"name": "ecdf"}, "give one of a, exact"),
        ({"name": "overlay", "algorithm": "exakt"}, "Did you mean 'exact'"),
        ({"name": "ecfd", "algorithm": "a"}, "Did you mean 'ecdf'"),
    ]:
        with pytest.raises(sbcflow.UserError, match=message):
            results.figure(**arguments)


def test_a_study_stored_in_format_1_loads_and_draws():
    results = sbcflow.load(ROOT / "tests/data/format-1/results/study")
    assert len(results.fits) == 12
    assert len(results.figure("ecdf").axes) == 2


def test_draws_from_anywhere(rng):
    truth = rng.normal(size=(300, 2))
    seen = rng.normal(truth)
    draws = seen[:, None] / 2 + rng.normal(size=(300, 500, 2)) * 0.5**0.5 * [1, 0.5]
    results = sbcflow.from_draws({"x": truth}, {"x": draws, "other": draws}, alpha=0.001)
    assert results.calibration.set_index("quantity")["shape"].to_dict() == {
        "x[1]": "ok",
        "x[2]": "too narrow",
    }
    assert len(results.figure("rank_histogram").axes) == 2
    right = sbcflow.from_draws({"x": truth[:, 0]}, {"x": draws[..., 0]}, alpha=0.001)
    assert right.summary.verdict.item() == "pass"
    with pytest.raises(sbcflow.UserError, match=r"shape \(2,\) in truth, but shape \(\)"):
        sbcflow.from_draws({"x": truth}, {"x": draws[..., 0]})


def test_ranks_from_anywhere():
    even = np.arange(200) % 20
    assert sbcflow.from_ranks({"a": even}, 19).summary.verdict.item() == "inconclusive"
    assert (
        sbcflow.from_ranks({"a": even, "log_likelihood": even}, 19).summary.verdict.item() == "pass"
    )
    results = sbcflow.from_ranks({"a": even // 2}, 19)
    assert repr(results).splitlines()[2].strip().startswith("too high for a")
    assert len(results.figure("ecdf_difference").axes) == 1
    with pytest.raises(sbcflow.UserError, match="from 0 to 19, but one is 20"):
        sbcflow.from_ranks({"a": even + 1}, 19)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        *[("read_results", []), ("find_a_bug", ["fail", "pass"]), ("compare_algorithms", [])],
        *[("eight_schools", None), ("tune_advi", []), ("pymc_model", [])],
    ],
)
def test_a_notebook_runs(project, monkeypatch, name, verdicts):
    for folder in ("stan", "scripts", "data"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    (project.folder / "notebooks").mkdir()
    monkeypatch.setenv("TMPDIR", str(project.folder))
    if name == "read_results":  # a few fits of one of its cells stand in for the paper study
        project.config |= {"name": "paper", "models": {"poisson": POISSON}}
        project.block |= {"models": "poisson", "algorithms": "meanfield", "N": 100}
        project.run()
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    for cell in notebook.cells:  # one short wave stands in for the minutes of `auto`
        cell.source = re.sub(r'"max_simulations": \d+', '"max_simulations": 20', cell.source)
        cell.source = cell.source.replace("compare(model,", "compare(model, simulations=10,")
    place = {"metadata": {"path": str(project.folder / "notebooks")}}
    NotebookClient(notebook, timeout=300, resources=place).execute()

    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in output for output in shown) >= 2
    column = "failed_checks" if verdicts is None else "verdict"
    tables = [output["text/html"] for output in shown if column in output.get("text/html", "")]
    assert tables
    assert all(
        f"<td>{verdict}</td>" in table
        for verdict, table in zip(verdicts or [], tables, strict=False)
    )
