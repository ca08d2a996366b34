"""A signal to the one process that the user started ends all the others."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import chdir, suppress

import psutil
import pytest
from helpers import method, wait_until

from sbcflow.workflow.start import socket_beside
from sbcflow.workflow.warm import warm_process

pytestmark = pytest.mark.slow

HANGS = """if os.path.exists("hang"): open("hanging", "w").close(); time.sleep(1000)"""
SBCFLOW = [sys.executable, "-m", "sbcflow"]
INSPECT = [*SBCFLOW, "inspect", "study.yaml", "--model=m", "--algorithm=a", "--sim=0"]
# As in a notebook, Python outlives the interrupt. It then waits for its input to close.
NOTEBOOK = """
import json, signal, sys, sbcflow
signal.signal(signal.SIGINT, signal.default_int_handler)
study = json.load(open("study.yaml"))
try:
    sbcflow.{call}
except KeyboardInterrupt:
    sys.stdin.read()
    sys.exit(1)
"""
RUN_IN_PYTHON = [sys.executable, "-c", NOTEBOOK.format(call="run(study, 'fits', report=False)")]
INSPECT_IN_PYTHON = [sys.executable, "-c", NOTEBOOK.format(call="inspect(study, 'm', 'a', sim=0)")]


def stop_when_hanging(project, command, signal_, **settings):
    """Send the signal in the middle of a fit, see every process end, and return the output."""
    project.use_python(method(before=HANGS), 4, **settings).write("hang", "")
    project.command()
    with (
        (project.folder / "output.txt").open("w") as output,
        subprocess.Popen(
            command, cwd=project.folder, stdin=subprocess.PIPE, stdout=output, stderr=output
        ) as started,
    ):
        try:
            wait_until(lambda: (project.folder / "hanging").exists() or started.poll())
            assert started.poll() is None, (project.folder / "output.txt").read_text()
            started.send_signal(signal_)
            wait_until(lambda: {p.pid for p in project.processes()} <= {started.pid})
            started.stdin.close()
            assert started.wait(120) != 0
        finally:
            for process in project.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    (project.folder / "hang").unlink()
    return (project.folder / "output.txt").read_text()


@pytest.mark.parametrize(
    ("signal_", "threads"), [(signal.SIGTERM, 1), (signal.SIGINT, 2), (signal.SIGKILL, 1)]
)
def test_the_command_run(project, signal_, threads):
    """A job with two threads does not start warm."""
    command = [*SBCFLOW, "run", "study.yaml", "fits", "--cores", "2"]
    output = stop_when_hanging(project, command, signal_, threads=threads)
    assert "The run was interrupted. No finished fit is lost" in output
    assert "Traceback" not in output
    subprocess.run(command, cwd=project.folder, check=True)
    assert project.stored_fits() == 4


def test_ctrl_c_in_a_terminal_reaches_each_jobs_command_and_shows_no_traceback(project):
    project.use_python(method(before=HANGS), 4).write("hang", "")
    run = project.start("fits")
    try:
        wait_until((project.folder / "hanging").exists)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) != 0
    finally:
        run.kill()
        wait_until(lambda: not project.processes())
    assert "Traceback" not in (project.folder / "output.txt").read_text()


def test_the_command_check_leaves_nothing_behind(project):
    stop_when_hanging(project, [*SBCFLOW, "check", "study.yaml"], signal.SIGTERM)
    assert not list((project.folder / "results").iterdir())


@pytest.mark.parametrize(
    ("command", "signal_"),
    [
        (INSPECT, signal.SIGTERM),
        (INSPECT_IN_PYTHON, signal.SIGKILL),
        (RUN_IN_PYTHON, signal.SIGINT),
        (RUN_IN_PYTHON, signal.SIGKILL),
    ],
    ids=["inspect", "inspect in Python", "interrupt in Python", "kill of Python"],
)
def test_inspect_and_the_python_interface(project, command, signal_):
    assert "Traceback" not in stop_when_hanging(project, command, signal_)
    subprocess.run(command, cwd=project.folder, check=True)


def test_the_warm_process_outlives_a_command_that_ends_before_it_has_sent_its_job(project):
    layout = project.layout()
    with chdir(project.folder):
        layout.work.mkdir(parents=True)
        with warm_process(layout.config, []):
            for _ in range(2):
                with socket.socket(socket.AF_UNIX) as command:
                    command.connect(socket_beside(str(layout.config)))
                    command.shutdown(socket.SHUT_WR)
                    assert command.recv(1) == b""
            assert project.processes()


def test_a_warm_job_ends_with_its_command(project):
    """The other job keeps the run going, whose end would end both."""
    hangs = "open(f'{os.getpid()}.fitting', 'w').close(); time.sleep(1000)"
    project.use_python(method(before=hangs), 2)

    def fitting():
        return [p for p in project.processes() if (project.folder / f"{p.pid}.fitting").exists()]

    with subprocess.Popen(project.command("fits"), cwd=project.folder) as run:
        try:
            wait_until(lambda: len(fitting()) == 2)
            next(p for p in project.processes() if "-S" in p.info["cmdline"]).kill()
            wait_until(lambda: len(fitting()) == 1)
            assert run.poll() is None
        finally:
            run.kill()
            wait_until(lambda: not project.processes())
