"""Kills, crashes and hangs cost only the fits in flight."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from helpers import POISSON, STAN, Project, method, wait_until

pytestmark = pytest.mark.slow

# Notes each fit as it begins. While the file `slow` exists, fits are slow and a job waits after
# twenty, so that no machine is fast enough to finish the study. A shell's pattern finds that file,
# since one that the code names is an input, and its removal would outdate the fits.
LOGGED = method(
    before="""with open("begun.txt", "a") as log: print(data["y"][0], file=log)
    global calls; calls = globals().get("calls", 0) + 1
    if not os.system("test -e slo[w]"): time.sleep(0.05 if calls <= 20 else 1000)"""
)


def begun(project):
    path = project.folder / "begun.txt"
    return len(path.read_text().splitlines()) if path.exists() else 0


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_twenty_kills_lead_to_the_ranks_of_an_unbroken_run(project, tmp_path, temporary):
    unbroken = Project(tmp_path / "unbroken").use_python(LOGGED, 1000).run().table("ranks")
    project.use_python(LOGGED, 1000).write("slow", "")
    rng = random.Random(1)
    for kill in range(20):
        before, run = begun(project), project.start("tables")
        victim = ("snakemake", "everything", "job", "ctrl-c")[kill % 4]
        if victim in ("job", "ctrl-c") or kill % 8 < 2:
            wait_until(lambda before=before: begun(project) > before)
            time.sleep(rng.uniform(0, 0.5))
        else:  # while it starts, plans, simulates or imports
            time.sleep(rng.uniform(0, 4))
        if victim == "job":
            with suppress(psutil.NoSuchProcess):
                rng.choice(psutil.Process(run.pid).children()).kill()
            time.sleep(0.3)
        if victim == "ctrl-c":
            os.killpg(run.pid, signal.SIGINT)
        elif victim == "everything":
            os.killpg(run.pid, signal.SIGKILL)
        else:
            run.kill()
        assert run.wait(60) != 0
        wait_until(lambda: not project.processes())

    assert 0 < project.stored_fits() < 1000
    (project.folder / "slow").unlink()
    project.snakemake("tables")
    assert project.table("ranks").equals(unbroken)
    assert project.stored_fits() == 1000
    assert begun(project) <= 1000 + 2 * 20  # at most one fit in flight on each core
    assert not [*temporary.glob("sbcflow-*"), *project.results.rglob(".*.draft")]


def test_a_running_study_refuses_a_second_run_and_gives_partial_results(project):
    waits = "while os.path.exists('wait') and data['y'][0] > 2.5: time.sleep(0.05)"
    project.use_python(method(before=waits), 300).write("wait", "")
    run = project.start("tables")
    try:
        wait_until(project.stored_fits)
        assert "is in use by a run that is still going on" in project.snakemake(succeeds=False)
        at_least = project.stored_fits()
        assert "results/study/partial/report.html" in project.snakemake("partial")
        whole, project.results = project.results, project.results / "partial"
        summary, ranks = project.summary, project.table("ranks")
        assert (summary.partial, summary.verdict) == (True, "inconclusive")
        assert at_least <= summary.fits_ok < 300
        assert summary.reading.startswith(f"partial ({summary.fits_ok} of 300 fits)")
        assert "Partial results" in (project.results / "report.html").read_text()
    finally:
        (project.folder / "wait").unlink()
        code = run.wait(120)
    project.results = whole
    assert (code, project.summary.verdict, project.stored_fits()) == (0, "pass", 300)
    assert len(project.table("ranks").merge(ranks)) == len(ranks)
    assert not (whole / "partial").exists()


def test_a_python_method_that_crashes_or_hangs_costs_one_fit_each(project):
    (project.folder / "calls").mkdir()
    trouble = """call = len(os.listdir("calls")); os.mkdir(f"calls/{call}")
    if call == 2: import ctypes; ctypes.string_at(0)
    if call == 4: os._exit(7)
    if call == 6: os.system("sleep 1000 &"); sum(range(10**14))"""
    project.use_python(method(before=trouble), 10).config["timeout"] = 3
    project.snakemake("tables", cores=1)
    fits = project.table("fits").query("status != 'ok'")
    assert fits.status.to_dict() == {2: "failed", 4: "failed", 6: "timeout"}
    assert "SIGSEGV" in fits.message[2]
    assert "exit code 7" in fits.message[4]
    assert len(os.listdir(project.folder / "calls")) == 10
    assert not project.processes()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("with open('/dev/full', 'w') as file: file.write('x')", "No space left on device"),
        ("np.ones(10**15)", "ran out of memory"),
        ("os.kill(os.getpid(), 9)", "ended from outside, by SIGKILL"),
    ],
)
def test_a_failure_of_the_machine_is_not_stored_and_is_retried(project, fault, message):
    before = f"if not os.system('test -e broke?') and data['y'][0] > 1:\n        {fault}"
    project.use_python(method(before=before)).write("broken", "")
    output = project.snakemake("tables", cores=1, succeeds=False)
    assert message in output
    assert "Traceback" not in output
    (project.folder / "broken").unlink()
    assert (project.run().summary.fits_ok, project.stored_fits()) == (20, 20)


@pytest.mark.parametrize(
    ("signal_", "is_stored"), [(signal.SIGKILL, False), (signal.SIGSEGV, True)]
)
def test_a_stan_process_that_is_killed_or_crashes(project, signal_, is_stored):
    project.model |= {"stan": str(STAN / "trouble.stan"), "simulator": str(STAN / "trouble.py")}
    project.model |= {"options": {"trouble": 3}, "engine": "cmdstan"}
    run = project.use(1, method="nuts").start("tables")
    (stan,) = wait_until(
        lambda: [p for p in project.processes() if "method=sample" in p.info["cmdline"]], 300
    )
    stan.send_signal(signal_)
    assert (run.wait(120), project.stored_fits()) == (1, is_stored)  # the cell has no usable fit
    if is_stored:
        assert "Stan crashed with SIGSEGV" in project.summary.reading


def test_output_that_stan_cannot_write_in_full_is_not_the_algorithms_failure(project):
    project.model |= POISSON | {"engine": "cmdstan"}
    project.use(2, method="advi").snakemake("programs", "datasets")
    limited = ["bash", "-c", 'ulimit -f 40; exec "$@"', "-", *project.command("tables")]
    run = subprocess.run(limited, cwd=project.folder, capture_output=True, text=True)
    assert "No finished fit is lost" in run.stderr
    assert (run.returncode, project.stored_fits()) == (1, 0)


def test_two_jobs_on_the_same_fits_count_each_once(project, tmp_path):
    # Neither job stores a fit until both have begun one.
    meet = """if not os.path.exists("second"):
        try: os.mkdir("first")
        except FileExistsError: os.mkdir("second")
    while not os.path.exists("second"): time.sleep(0.02)"""
    project.use_python(method(before=meet), 30)
    project.snakemake("datasets")
    layout = project.layout()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        fingerprint = layout.fingerprints.ranks(*layout.plan.cells)
    job = ["python", "-m", "sbcflow.workflow.jobs", str(os.getpid()), str(layout.config)]
    both = [
        subprocess.Popen([*job, log, "fit", "m", "a", "5", fingerprint, "0-29"], cwd=project.folder)
        for log in ("first.log", "second.log")
    ]
    assert [process.wait(120) for process in both] == [0, 0]
    assert project.stored_fits() > 30

    # A rank file that a crashed node left empty is made again from the store.
    (ranks,) = project.results.rglob("0-29.parquet")
    ranks.write_bytes(b"")
    stored = project.stored_fits()
    project.snakemake("tables")
    assert project.stored_fits() == stored
    assert project.table("ranks").equals(
        Project(tmp_path / "alone").use_python(method(), 30).run().table("ranks")
    )
