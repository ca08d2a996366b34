"""Real Snakemake runs."""

import json
import re
import shutil
import zipfile
from contextlib import chdir

import pandas as pd
import pytest
from helpers import POISSON, Project, assert_share, method

from sbcflow.workflow.progress import Count, Progress, Reporter

KINDS = ("rank_histogram", "ecdf", "ecdf_difference", "coverage", "estimates", "contraction")


@pytest.mark.slow
def test_a_small_paper_study_writes_everything_once(project):
    project.model |= POISSON
    project.config["algorithms"] = {"optimizing": {"method": "laplace", "jacobian": False}}
    project.block |= {"algorithms": ["meanfield", "optimizing"], "N": 100, "simulations": 300}
    output = project.snakemake()
    assert "Fits: 600 of 600 (100%)" in output
    assert re.search(
        r"(?s)m +optimizing +100 +pass .* 300 of 300.*results/study/report.html", output
    )

    # The values of bare CmdStan, from 1,000 simulations, which have their own sampling error.
    table = project.table("coverage").query("quantity == 'lambda' and width == 0.8")
    for estimate, reference in zip(table.estimate, (0.719, 0.793), strict=True):
        error = (reference * (1 - reference) * (1 / 300 + 1 / 1000)) ** 0.5
        assert abs(estimate - reference) < 3.9 * error
    for name in ("summary", "calibration", "coverage", "ranks", "fits"):
        assert list(project.table(name).columns[:3]) == ["model", "algorithm", "N"]
    figures = [f"m/N100/{name}/{kind}" for name in project.block["algorithms"] for kind in KINDS]
    figures += [
        "overview",
        "calibration_by_N",
        "m/N100/overlay",
        "m/N100/time_per_fit",
        "m/N100/k_hat",
    ]
    for name in figures:
        assert (project.results / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (project.results / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    provenance = json.loads((project.results / "provenance.json").read_text())
    assert (provenance["format_version"], provenance["versions"]["cmdstan"]) == (1, "2.39.0")
    assert len(provenance["sha256"]) == 2
    assert len(list(project.results.glob("logs/compile/*"))) == 1

    idle = project.snakemake(cores=1)
    assert re.search(r"(?s)Nothing to be done.*optimizing +100 +pass .*study/report.html", idle)
    project.snakemake("--report", "report.zip")
    names = " ".join(zipfile.ZipFile(project.folder / "report.zip").namelist())
    assert all(name in names for name in ("summary.csv", "report.html", "ecdf_difference.png"))


@pytest.mark.slow
def test_a_density_that_passes_its_check_lets_the_fits_be_made(project):
    project.model |= POISSON
    project.use(3, method="renyi").snakemake("tables")
    (log,) = project.results.glob("logs/check_density/m/N5.*.log")
    (passed,) = project.results.glob("work/datasets/m/N5/*/density-checked")
    first_fit = min(path.stat().st_mtime for path in project.results.glob("store/*/*.fits"))
    assert passed.parent.name in log.name
    assert passed.stat().st_mtime <= first_fit
    assert (project.summary.fits_ok, project.stored_fits()) == (3, 3)


def test_progress_reckons_the_time_left_from_the_fits_made(project):
    layout = project.layout()
    with chdir(project.folder):
        assert Progress(layout).line().endswith("waiting for the first fit")
        Reporter(layout, *layout.plan.cells, range(20)).add(Count(5, 5, seconds=10), now=True)
        assert Progress(layout).line() == "Fits: 5 of 20 (25%); about 30 s left"


@pytest.mark.slow
def test_a_rerun_with_nothing_to_do_shows_verdicts_unless_it_is_dry_or_they_are_outdated(project):
    project.use(100, method="exact").snakemake("tables")
    idle = project.snakemake("tables")
    assert re.search(r"(?s)Nothing to be done.* pass .*results/study/summary.csv", idle)
    assert "summary.csv" not in project.snakemake("tables", "--dry-run")
    project.config["alpha"] = 0.002
    idle = project.snakemake("datasets")
    assert "Nothing to be done" in idle
    assert not re.search(" pass |summary.csv", idle)


@pytest.mark.slow
def test_a_cell_with_no_usable_fit_fails_each_run_once_the_files_are_written(project):
    project.use_python(method("raise ValueError('no luck')"), 3)
    for _ in range(2):
        assert re.search(
            "Error: m, a, N = 5: .*no luck", project.snakemake("tables", succeeds=False)
        )
        assert project.summary.fits_ok == 0
    assert "Error: m, a, N = 5: " in project.snakemake(succeeds=False)
    assert (project.results / "report.html").exists()


@pytest.mark.slow
def test_a_name_too_long_for_a_socket_runs(project):
    project.config["name"] = "ж" * 48
    project.results = project.results.with_name("ж" * 48)
    project.snakemake("tables")
    assert project.summary.fits_ok == 20


@pytest.mark.slow
def test_ranks_do_not_depend_on_cores_or_batch_size(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    tables = []
    for cores, size, jobs in [(1, "auto", 1), (2, "auto", 2), (2, 7, 2), (2, 1, 8)]:
        project = Project(tmp_path / f"{cores}-{size}")
        project.model |= POISSON
        project.config["batch_size"] = size
        project.use(8, method="advi").snakemake("tables", cores=cores)
        assert len(list(project.results.glob("store/*/*.fits"))) == jobs + 1  # one times CmdStan
        tables.append(project.table("ranks"))
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], check_exact=True)
    assert not [path for path in temporary.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_a_stale_result_is_never_shown_even_if_snakemake_forgets_or_the_run_fails(project):
    project.use_python(method(), 100, bias=2).block["algorithms"] = ["a", "exact"]
    project.snakemake()
    assert project.table("summary").verdict.tolist() == ["fail", "pass"]

    shutil.rmtree(project.folder / ".snakemake")
    project.block["algorithms"] = "exact"
    project.snakemake()
    assert project.summary.algorithm == "exact"
    assert not (project.results / "figures" / "m" / "N5" / "a").exists()
    assert_share(*project.coverage("mu", 0.5), 0.5)

    project.write("simulator.py", "def simulate(rng, N):\n    return 1 / 0\nexact_posterior = None")
    output = project.snakemake(succeeds=False)
    assert "simulator.py, line 2, in simulate: return 1 / 0" in output
    assert not re.search("Traceback|CalledProcessError", output)
    assert not [*project.results.glob("*.*"), *project.results.rglob("*.png")]
    assert project.stored_fits() == 200


@pytest.mark.slow
def test_a_bad_config_is_refused_before_any_work(project):
    project.config["sed"] = 3
    output = project.snakemake(succeeds=False)
    assert "Error in study.yaml: unknown key 'sed'. Did you mean 'seed'?" in output
    assert len(output.splitlines()) <= 3
    assert not (project.folder / "results").exists()


@pytest.mark.slow
def test_where_a_cell_stops_does_not_depend_on_cores_or_batch_size(tmp_path):
    tables = []
    for cores, size in [(1, "auto"), (2, 40)]:
        project = Project(tmp_path / str(cores)).use_python(method(), 600, bias=0.55)
        project.config |= {"stop_early": True, "batch_size": size}
        project.snakemake("tables", cores=cores)
        assert (project.summary.verdict, project.summary.stopped_early) == ("fail", True)
        assert project.stored_fits() <= 200
        tables.append(project.table("ranks"))
    assert tables[0].equals(tables[1])


@pytest.mark.slow
@pytest.mark.parametrize(("threads", "is_warm"), [(1, True), (2, False)])
def test_a_job_with_one_thread_starts_warm_and_has_its_own_global_random_numbers(
    project, threads, is_warm
):
    note = "open(f'{np.random.random()}.seen', 'w').write(open('/proc/self/cmdline').read())"
    project.use_python(method(note), 4, threads=threads).config["batch_size"] = 2
    project.snakemake("fits")
    commands = [path.read_text() for path in project.folder.glob("*.seen")]
    assert ["sbcflow.workflow.warm" in command for command in commands] == [is_warm] * 4
    assert not list(project.results.rglob("*.socket"))
    assert not project.processes()
