"""On a real Slurm, which scripts/local_slurm.sh starts on this machine."""

import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest
from helpers import POISSON, ROOT, Project, method, wait_until

pytestmark = pytest.mark.slow

PROFILE = ("--profile", str(ROOT / "workflow" / "profiles" / "slurm"))
# The tests need not wait as a large cluster's users must. This Slurm has no accounting.
HURRY = ("--slurm-init-seconds-before-status-checks", "1")
HURRY += ("--seconds-between-status-checks", "1")


@pytest.fixture
def slurm(request, monkeypatch):
    if not (shutil.which("slurmctld") and shutil.which("slurmd") and os.geteuid() == 0):
        reason = "the cluster tests were left out: they need root, slurmctld and slurmd"
        (pytest.fail if request.config.getoption("--require-slurm") else pytest.skip)(reason)
    script = ROOT / "scripts" / "local_slurm.sh"
    with tempfile.TemporaryDirectory() as folder:  # short, since it holds sockets
        subprocess.run([script, "start", folder], check=True)
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
        yield
        subprocess.run([script, "stop", folder], check=True)


def queue():
    """Every job so far, in the order submitted."""
    fields = {"id": "%i", "comment": "%k", "state": "%T", "cores": "%C", "memory": "%m"}
    fields |= {"limit": "%l", "partition": "%P", "account": "%a"}
    command = ["squeue", "--noheader", "--states=all", "--sort=i", "-o", "|".join(fields.values())]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [dict(zip(fields, line.split("|"), strict=True)) for line in lines]


def fit_jobs(algorithm):
    return [
        job for job in queue() if job["comment"].startswith(f"rule_fit_wildcards_m_{algorithm}_")
    ]


def test_ranks_are_the_same_on_slurm_with_a_job_cancelled_and_one_timed_out(
    slurm, project, tmp_path
):
    # The first attempt at the tenth fit of each batch hangs.
    hangs = """global calls; calls = globals().get("calls", 0) + 1
    if os.path.exists("hang") and calls == 10:
        os.mkdir(f"hang/{os.environ['SLURM_JOB_ID']}"); time.sleep(1000)"""
    source = method(before=hangs, after="return {'lambda': abs(mu)}")
    local = Project(tmp_path / "local")
    for each in (local, project):
        each.model |= POISSON
        each.use_python(source, 30).block["algorithms"] = ["a", "nuts"]
        each.config["algorithms"]["nuts"] = {"threads": 2}
        each.config["model_check"] = 100
    project.config["batch_size"] = 15
    project.config["resources"] = {
        "slurm_account": "lab",
        "models": {"m": {"mem_mb": 700, "runtime": 20}},
        "algorithms": {"a": {"runtime": 1, "slurm_partition": "other"}},
    }
    (project.folder / "hang").mkdir()
    run = project.start("tables", *PROFILE, *HURRY, "--default-resources", "runtime=33", cores=None)
    try:
        wait_until(lambda: os.listdir(project.folder / "hang") or run.poll(), 400)
        assert run.poll() is None, (project.folder / "output.txt").read_text()
        cancelled = os.listdir(project.folder / "hang")[0]
        subprocess.run(["scancel", cancelled], check=True)
        assert run.wait(500) == 0, (project.folder / "output.txt").read_text()
    finally:
        run.kill()
    assert project.table("ranks").equals(local.run().table("ranks"))
    checks = [each.table("model_check").drop(columns="total_seconds") for each in (project, local)]
    assert checks[0].equals(checks[1])
    assert checks[0][["verdict", "simulations"]].to_numpy().tolist() == [["pass", 100]]
    assert project.stored_fits() == 60 + 100 + 2  # two are timed in CmdStan
    assert "TIMEOUT" in (project.folder / "output.txt").read_text()
    assert not project.processes()

    def asked(jobs):
        return sorted(
            (j["state"], j["cores"], j["memory"], j["limit"], j["partition"]) for j in jobs
        )

    assert asked(fit_jobs("a")) == [
        ("CANCELLED", "1", "700M", "1:00", "other"),
        *[("COMPLETED", "1", "1400M", "2:00", "other")] * 2,
        ("TIMEOUT", "1", "700M", "1:00", "other"),
    ]
    assert asked(fit_jobs("nuts")) == [("COMPLETED", "2", "700M", "20:00", "main")] * 2
    # Nothing but bookkeeping is left to the login node.
    by_rule = {job["comment"].split("_")[1]: job for job in queue()}
    of_the_cells = {"compile", "simulate", "check", "fit", "time", "aggregate"}
    assert set(by_rule) == of_the_cells | {"find", "judge"}
    assert {job["state"] for job in fit_jobs("@model_check")} == {"COMPLETED"}
    assert (by_rule["compile"]["memory"], by_rule["compile"]["limit"]) == ("4000M", "33:00")
    assert {job["account"] for job in queue()} == {"lab"}


def test_a_cell_stops_early_at_the_same_place_on_slurm_and_inside_one_allocation(
    slurm, project, tmp_path
):
    inside = Project(tmp_path / "inside")
    for each in (project, inside):
        each.use_python(method(), 150, scale=0.3).config |= {"stop_early": True, "batch_size": 100}
    project.snakemake("tables", *PROFILE, *HURRY, cores=None)
    assert (project.summary.stopped_early, project.stored_fits()) == (True, project.summary.fits_ok)

    before = len(queue())
    subprocess.run(["srun", "-c", "2", *inside.command("tables")], cwd=inside.folder, check=True)
    assert len(queue()) == before + 1
    assert inside.table("ranks").equals(project.table("ranks"))


def test_a_sites_profile_overrides_no_request_and_killing_the_command_cancels_its_jobs(
    slurm, project, monkeypatch
):
    site = "executor: slurm\njobs: 2\nretries: 1\n"
    site += "default-resources: {mem_mb_per_cpu: 1800, cpus_per_task: 1, slurm_account: site}"
    project.write("site/snakemake/slurm/config.yaml", site)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.folder / "site"))
    hangs = """if not os.path.exists("tried"): os.mkdir("tried"); os.kill(os.getpid(), 9)
    os.mkdir("hanging"); time.sleep(1000)"""
    project.use_python(method(before=hangs), 1, threads=2)
    project.config["resources"] = {"algorithms": {"a": {"mem_mb": 700}}}
    project.command()
    command = [sys.executable, "-m", "sbcflow", "run", "study.yaml", "fits", "--profile=slurm"]
    with subprocess.Popen([*command, *HURRY], cwd=project.folder) as run:
        try:
            wait_until(lambda: (project.folder / "hanging").exists() or run.poll(), 400)
        finally:
            run.kill()
    wait_until(lambda: not project.processes() and queue()[-1]["state"] == "CANCELLED")
    # Slurm shows the memory for each core.
    assert [(job["cores"], job["memory"], job["account"]) for job in queue()] == [
        ("1", "2000M", "site"),
        ("2", "350M", "site"),
        ("2", "700M", "site"),
    ]


def test_a_thousand_fits_in_batches_of_a_hundred_are_ten_jobs_with_their_cores(project):
    project.model |= POISSON
    project.use(1000, method="nuts", threads=4).config["batch_size"] = 100
    plan = project.snakemake("--dry-run", "--quiet", "host", cores=8)
    assert re.findall(r"(?s)rule fit:.*?threads: (\d+)", plan) == ["4"] * 10


def test_a_binary_needs_only_the_shared_environment_and_the_c_library(project):
    project.model |= POISSON
    project.use(1, method="laplace").run()
    (binary,) = project.results.glob("work/programs/*/model")
    libraries = re.findall(
        r"=> (\S+)", subprocess.check_output(["/usr/bin/ldd", binary], env={}, text=True)
    )
    outside = {
        os.path.basename(path)
        for path in libraries
        if not path.startswith(os.environ["CONDA_PREFIX"])
    }
    assert {name.split(".")[0] for name in outside} <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
        "librt",
    }
    assert "native" not in os.environ["CXXFLAGS"]
