"""Whole studies of PyMC, Bambi and NumPyro models."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr
from embedding import source
from helpers import ROOT

import sbcflow

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
SHORT_NUTS = {
    "stan": {"chains": 1, "iter_warmup": 200},
    "pymc": {"chains": 1, "tune": 200},
    "numpyro": {"num_chains": 1, "num_warmup": 200},
}


@pytest.mark.apart
def test_one_regression_has_the_same_verdicts_in_every_library(project):
    shutil.copytree(EXAMPLES / "regression", project.folder, dirs_exist_ok=True)
    keys = {"stan": "stan", "pymc": "pymc", "bambi": "pymc", "numpyro": "numpyro"}
    shared = {"simulator": "simulator.py", "datasets": "shared"}
    files = {name: next(project.folder.glob(f"in_{name}.*")).name for name in keys}
    project.config |= {
        "models": {name: {key: files[name]} | shared for name, key in keys.items()},
        "algorithms": {key: {"method": "nuts"} | each for key, each in SHORT_NUTS.items()},
        "grid": [
            {
                "models": name,
                "algorithms": [key, "laplace", "meanfield"],
                "N": 30,
                "simulations": 100,
            }
            for name, key in keys.items()
        ],
        "stop_early": True,
    }
    summary = project.run().table("summary").replace({"algorithm": dict.fromkeys(keys, "nuts")})
    verdicts = summary.pivot(index="model", columns="algorithm", values="verdict")
    wanted = {"nuts": "pass", "laplace": "pass", "meanfield": "fail"}
    assert verdicts.to_dict("index") == dict.fromkeys(keys, wanted), summary["reading"].tolist()
    slopes = project.table("calibration").query("algorithm == 'meanfield' and quantity == 'b1'")
    assert slopes["shape"].tolist() == ["too narrow"] * 4, slopes
    first = project.table("ranks").query("sim == 0 and quantity == 'b1'")
    assert (len(first), first["truth"].nunique()) == (12, 1)


@pytest.mark.apart
@pytest.mark.parametrize(
    ("mean", "outcomes", "verdict", "reading"),
    [
        ("0", "", "pass", "agree"),
        ("2", "", "fail", 'mu is drawn upwards.*line 5, `mu = sample\\("mu"'),
        ("0", "[:3]", "inconclusive", r"never uses y\[4\] to y\[5\]"),
    ],
)
def test_the_model_check_finds_bugs_beside_a_users_simulator(
    project, mean, outcomes, verdict, reading
):
    body = f"""
        mu = sample("mu", dist.Normal({mean}, 1))
        sample("y", dist.Normal(mu, 1), obs=data["y"]{outcomes})
    """
    project.write("model.py", source("numpyro", body))
    project.write(
        "simulator.py", (project.folder / "simulator.py").read_text().split("def log_l")[0]
    )
    project.model["numpyro"], project.config["model_check"] = "model.py", True
    check = project.run().table("model_check")
    assert check["verdict"].item() == verdict, check["reading"].item()
    assert check["reading"].str.contains(reading).item(), check["reading"].item()


@pytest.mark.apart
def test_fits_are_made_again_when_a_file_that_the_model_reads_changes(project):
    body = """
        mu = sample("mu", dist.Normal(0, float(open("scale.txt").read()), validate_args=False))
        sample("y", dist.Normal(mu, 1), obs=data["y"])
    """
    project.write("model.py", source("numpyro", body))
    project.write("scale.txt", "1")
    project.model["numpyro"] = "model.py"
    project.use(5, method="laplace")
    assert [project.new_fits(), project.new_fits()] == [5, 0]
    project.write("scale.txt", "nan")  # fits that fail are kept too
    assert [project.new_fits(), project.new_fits()] == [5, 0]
    assert set(project.table("fits")["status"]) == {"failed"}


@pytest.mark.apart
def test_a_model_that_draws_random_numbers_as_it_loads_is_refused(project):
    body = 'sample("y", dist.Normal(sample("mu", dist.Normal()) * X), obs=data["y"])'
    project.write("model.py", source("numpyro", body) + "X = np.random.normal(size=5)")
    project.model["numpyro"] = "model.py"
    with pytest.raises(sbcflow.UserError, match="model.py gives another model each time"):
        project.use(method="laplace").run()


def test_eight_schools_in_pymc_needs_only_its_file_and_data(tmp_path):
    shutil.copytree(EXAMPLES / "eight_schools", tmp_path, dirs_exist_ok=True)
    data = tmp_path / "data.json"
    data.write_text(data.read_text().replace("Hotchkiss", "N/A $x^$"))  # labels may hold anything
    study = {
        "name": "schools",
        "alpha": 0.001,
        "models": {"m": {"pymc": "schools_pymc.py", "observed": "data.json"}},
        "algorithms": {"nuts": {"chains": 1, "tune": 300, "target_accept": 0.9}},
        "grid": {"models": "m", "algorithms": "nuts", "simulations": 100, "posterior": True},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    without_stan = {k: v for k, v in os.environ.items() if k != "CMDSTAN"}
    without_stan["SBCFLOW_CACHE"] = str(tmp_path / "cache")
    command = [sys.executable, "-m", "sbcflow", "run", "study.yaml", "tables"]
    done = subprocess.run(command, cwd=tmp_path, env=without_stan, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "cache").exists()

    folder = tmp_path / "results" / "schools"
    results = sbcflow.load(folder)
    assert results.summary[["model", "verdict"]].values.tolist() == [["m.posterior", "pass"]]
    assert pd.read_csv(folder / "model_check.csv")["verdict"].item() == "pass"
    fit = pd.read_csv(folder / "observed.csv").iloc[0]
    assert (fit["reference"], fit["normalised"]) == ("long NUTS on m", "yes")
    assert fit["elpd_loo"] == pytest.approx(-30.7, abs=0.5)
    for table in ("distances", "calibration"):
        assert "eta[Mt. Hermon]" in set(pd.read_csv(folder / f"{table}.csv")["quantity"])
    with xr.open_datatree(folder / "observed" / "m" / "nuts" / "fit.nc") as tree:
        assert tree["posterior"]["theta"].sel(school="Choate").dims == ("chain", "draw")
        assert tree["observed_data"]["y"].sel(school="Choate") == 28


def test_compare_takes_a_function_from_a_session_that_has_used_jax(tmp_path):
    body = """
        mu = sample("mu", dist.ImproperUniform(dist.constraints.real, (), ()))
        sample("y", dist.Normal(mu, 1), obs=data["y"])
    """
    session = """
import sbcflow
jnp.ones(1).block_until_ready()
results = sbcflow.compare(model, {"y": [0.3, 1.2, -0.4]}, algorithms="laplace", simulations=20)
print(results.summary["fits_ok"].item(), jnp.ones(1).dtype)
"""
    command = [sys.executable, "-c", source("numpyro", body) + session]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("20 float32\n"), done.stdout + done.stderr
    assert "has a flat prior on 'mu'" in " ".join(done.stdout.split())
