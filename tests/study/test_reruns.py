"""Exactly the affected fits run again, and a stale result is never shown."""

import shutil

import pytest
from helpers import LOG_LIKELIHOOD, NORMAL, POISSON, ROOT, STAN, method

import sbcflow
from sbcflow.config.read import read_config
from sbcflow.core.errors import UserError
from sbcflow.fit.watch import Watch
from sbcflow.workflow.jobs.figures import report

LATENT = """
import numpy as np

def simulate(rng, N):
    mu, latent = rng.normal(), rng.normal(size=5000)
    return {"latent": latent, "mu": mu}, {"y": rng.normal(latent[0])}

def exact_posterior(rng, data, draws):
    latent = np.zeros((draws, 5000))
    latent[:, 0] = rng.normal(data["y"] / 2, 0.5**0.5, draws)
    return {"mu": rng.normal(size=draws), "latent": latent}

def log_likelihood(params, data):
    return -0.5 * (data["y"] - params["latent"][:, 0]) ** 2
"""


@pytest.mark.slow
def test_more_simulations_algorithms_quantities_and_comments(project):
    first = project.use_python(method(), 40).run().table("ranks")
    project.block["simulations"] = 60
    assert project.new_fits() == 20
    assert project.table("ranks").query("sim < 40").equals(first)

    project.block["algorithms"] = ["a", "exact"]
    assert project.new_fits() == 60

    extra = "def quantities(params, data):\n    return {'square': params['mu'] ** 2}\n"
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD + extra)
    assert project.new_fits() == 0
    assert "square" in project.shapes

    project.write("simulator.py", "# a comment\n" + NORMAL + LOG_LIKELIHOOD + extra)
    project.write("method.py", "# a comment\n" + method())
    assert project.new_fits() == 0


def test_a_changed_log_likelihood_needs_no_fit_and_is_shown(project):
    before = project.run().table("ranks").query("quantity == 'log_likelihood'")["rank"]
    project.write("simulator.py", NORMAL + LOG_LIKELIHOOD.replace("-0.5", "0.5"))
    assert project.new_fits() == 0
    assert (
        project.table("ranks").query("quantity == 'log_likelihood'")["rank"] == 99 - before
    ).all()


def test_only_the_datasets_that_changed_are_fitted_again(project):
    truth = project.use_python(method()).run().table("ranks").query("quantity == 'mu'").truth
    project.write(
        "simulator.py", NORMAL.replace("rng.normal(mu, 1, N)", "rng.normal(abs(mu), 1, N)")
    )
    assert project.new_fits() == (truth < 0).sum()


@pytest.mark.slow
def test_a_method_its_imports_its_files_and_its_settings_all_count(project):
    project.write("beside/deeper.py", "SHIFT = 0")
    project.write("helper.py", "from beside.deeper import SHIFT")
    project.use_python(method(after="import helper; mu += helper.SHIFT"), bias=0.5, scale=2)
    project.block["algorithms"] = ["a", "exact"]
    before = project.run().table("ranks").query("algorithm == 'a' and quantity == 'mu'")["mean"]

    project.write("beside/deeper.py", "SHIFT = 7")
    assert project.new_fits() == 20
    after = project.table("ranks").query("algorithm == 'a' and quantity == 'mu'")["mean"]
    assert (after - before).round(9).eq(7).all()

    project.config["algorithms"]["a"] |= {"bias": 2, "scale": 0.5}
    assert project.new_fits() == 20
    project.config["algorithms"]["a"] |= {"bias": 0.5, "scale": 2}
    assert project.new_fits() == 0

    project.write("bias.txt", "0")
    project.use_python(method(before="bias = float(np.loadtxt(bias))"), bias="bias.txt").run()
    project.write("bias.txt", "1")
    assert project.new_fits() == 20


@pytest.mark.slow
def test_files_and_modules_that_the_code_finds_for_itself_count(project):
    project.write("lib/shared.py", "SCALE = 1")
    project.write("prior.txt", "1")
    project.write("count.txt", "0")
    project.write(
        "simulator.py", NORMAL.replace("rng.normal()", "rng.normal() * np.loadtxt('prior.txt')")
    )
    before = "import sys; sys.path.append('lib'); from shared import SCALE as scale"
    after = "np.savetxt('count.txt', [np.loadtxt('count.txt') + 1])"
    project.use_python(method(before, after)).run()
    assert project.new_fits() == 0  # what the code writes is not its input

    project.write("lib/shared.py", "SCALE = 0.01")
    assert project.new_fits() == 20
    assert project.summary.verdict == "fail"
    datasets = project.datasets_fingerprint()
    project.write("prior.txt", "2")
    assert project.datasets_fingerprint() != datasets


def test_swapping_the_content_of_two_named_files_counts_however_long_their_paths(project):
    first, second = (f"{'x' * 200}/{'y' * 200}/{name}" for name in "ab")
    project.model["options"] = {"first": first, "second": second, "text": "z" * 5000}
    fingerprints = set()
    for contents in ("12", "21"):
        for name, content in zip((first, second), contents, strict=True):
            project.write(name, content)
        fingerprints.add(project.datasets_fingerprint())
    assert len(fingerprints) == 2


def test_a_missing_package_is_not_stored_as_a_failed_fit(project):
    with pytest.raises(UserError, match="No module named 'not_yet'"):
        project.use_python(method("import not_yet")).run()
    assert project.stored_fits() == 0


def test_a_change_to_anything_that_a_program_is_built_from_changes_its_fingerprint(project):
    shutil.copytree(STAN, project.folder / "stan")
    project.model |= {"stan": "stan/shapes.stan", "user_header": "stan/thrice.hpp"}
    project.config["models"]["other"] = POISSON
    project.use(method="nuts").block["models"] = ["m", "other"]

    def fingerprints():
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project.folder)
            layout = project.layout()
            fittings = map(layout.plan.fitting, layout.plan.cells)
            return tuple(map(layout.fingerprints.cell, fittings))

    project.write("stan/twice.stanfunctions", "#include /deeper/more.stan\n")
    project.write("stan/deeper/more.stan", "")
    seen = [fingerprints()]
    for name in ("shapes.stan", "twice.stanfunctions", "deeper/more.stan", "thrice.hpp"):
        with (project.folder / "stan" / name).open("a") as file:
            file.write("\n// changed")
        seen.append(fingerprints())
    for key, options in {"stanc_options": {"O1": True}, "cpp_options": {"O": 2}}.items():
        project.model[key] = options
        seen.append(fingerprints())
    changed, other = zip(*seen, strict=True)
    assert (len(set(changed)), len(set(other))) == (7, 1)


@pytest.mark.slow
def test_one_variable_beside_5000_is_stored_alone(project):
    project.write("simulator.py", LATENT)
    project.model["variables"] = "mu"
    project.use(3, method="exact").run()
    assert set(project.shapes) == {"mu", "log_likelihood"}
    assert sum(path.stat().st_size for path in project.results.glob("store/*/*")) < 3 * 4000

    project.write("simulator.py", LATENT + "def quantities(p, data): return {'abs': abs(p['mu'])}")
    assert project.new_fits() == 0
    # The log-likelihood needs draws that were dropped, so a change to it needs new fits.
    project.write("simulator.py", LATENT.replace("-0.5", "-1"))
    assert project.new_fits() == 3

    project.model["variables"] = "nu"
    with pytest.raises(UserError, match="unknown variable 'nu'. Did you mean 'mu'"):
        project.run()


def test_damaged_and_repeated_lines_in_the_store_cost_only_themselves(project):
    before = project.run().table("ranks")
    (path,) = project.results.glob("store/*/*.fits")
    lines = path.read_bytes().splitlines(keepends=True)
    lines[3] = lines[3][:300] + b"AAAA" + lines[3][304:]
    lines[7] = b"\0" * 200 + b"\n"
    path.write_bytes(b"".join(lines)[:-100])
    path.with_name("0-19.another-job.fits").write_bytes(b"".join(lines[:10]))
    assert project.new_fits() == 3
    assert project.table("ranks").equals(before)


@pytest.mark.slow
def test_a_study_stored_in_format_1_opens_whole(project, monkeypatch):
    """Never make this fixture again: a change that breaks this test needs a migration."""
    fixture = ROOT / "tests" / "data" / "format-1"
    shutil.copytree(fixture, project.folder, dirs_exist_ok=True)
    project.use(12, method="python", file="method.py")
    stored = project.table("ranks"), project.table("fits"), project.table("summary")
    monkeypatch.chdir(project.folder)
    report(project.layout(), Watch(None))

    loaded = sbcflow.load(project.results)
    assert (len(loaded.fits), loaded.summary.verdict.item()) == (12, stored[2].verdict.item())
    assert loaded.figure("ecdf_difference").axes

    # That release did not record all that a Python method read, so its fits are made again.
    assert project.new_fits() == 12
    for name, before in zip(("ranks", "fits"), stored, strict=False):
        columns = before.select_dtypes(exclude=float).columns
        assert project.table(name)[columns].equals(before[columns])
    assert set(stored[1].status) == {"ok", "failed"}
    assert project.summary.verdict == stored[2].verdict.item()


@pytest.mark.slow
def test_nuts_fits_stored_in_format_1_are_reused(project):
    shutil.copytree(
        ROOT / "tests" / "data" / "format-1" / "stan", project.folder, dirs_exist_ok=True
    )
    project.config = read_config(project.folder / "study.yaml")
    for model in project.config["models"].values():
        model["engine"] = "cmdstan"
    project.config["model_check"] = False
    loaded = sbcflow.load(project.results)
    assert loaded.observed.summary.algorithm.tolist() == ["nuts", "meanfield"]

    assert project.new_fits() == 4  # those of ADVI, whose diagnostics have been mended since
    assert project.table("ranks")["rank"].equals(loaded.ranks["rank"])
    for name, before in {"fits": loaded.fits, "observed": loaded.observed.summary}.items():
        old, new = (t.query("algorithm == 'nuts'").seconds for t in (before, project.table(name)))
        assert new.equals(old)
