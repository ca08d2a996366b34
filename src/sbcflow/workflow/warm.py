"""A process that imports the libraries once, and forks for each job that Snakemake starts locally.

Imports take over a second, which is as long as most jobs of a small study. This schedules nothing:
a job lives only as long as the command in `start.py` that Snakemake waits for.
"""

import gc
import importlib
import json
import marshal
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import numpy as np

from sbcflow.fit.rank_files import rank_table
from sbcflow.study.fingerprints import sbcflow_files
from sbcflow.study.plan import Plan
from sbcflow.workflow import jobs
from sbcflow.workflow.start import socket_beside

# Snakemake sets each of these variables, with `_THREADS` after it, to a job's number of threads.
_THREADS = ("OMP_NUM", "GOTO_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "NUMEXPR_NUM")
# No job can start during an import, so those that can wait are left until jobs stop coming so fast.
_QUIET_SECONDS = 0.5

type Message = tuple[tuple[str, ...], dict[str, str]]
"""What a command sends: the job's log, verb and wildcards, and its environment."""


@contextmanager
def warm_process(config: Path, modules: Iterable[str]) -> Iterator[None]:
    """Keep a warm process for as long as this context lasts. It imports `modules` between jobs."""
    if sys.platform != "linux":  # macOS's own libraries may crash in a fork of a process using them
        yield
        return
    path = Path(socket_beside(str(config)))
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen(socket.SOMAXCONN)
        except OSError:  # the file system has no sockets, or the path is too long: jobs start cold
            process = None
        else:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), config, *modules],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | {f"{name}_THREADS": "1" for name in _THREADS},
                start_new_session=True,
            )
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        if process:
            process.communicate()


def _end_with(command: socket.socket) -> NoReturn:
    """End the job at once when its command ends, since Snakemake then removes the job's outputs."""
    select.select([command], [], [])  # the command sends nothing more, so this waits for its end
    os._exit(1)


def _become_job(command: socket.socket, message: Message, config: str, parent: int) -> NoReturn:
    """In a fork of the warm process, do the job of a command, and send back its status."""
    status, (job, environment) = 1, message
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        threading.Thread(target=_end_with, args=[command], daemon=True).start()
        os.environ.update(environment)
        tempfile.tempdir = None
        np.random.seed()  # noqa: NPY002  (users' code may draw from it, and forks would share it)
        status = jobs.main(lambda: os.getppid() != parent, config, *job)
    except (Exception, SystemExit) as failure:
        print(failure, file=sys.stderr)
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        with suppress(OSError):
            command.sendall(bytes([status]))
        os._exit(status)


def _import(module: str) -> None:
    with suppress(Exception):  # the job that needs the module reports why it cannot load
        importlib.import_module(module)


def _fork_for_a_command(listener: socket.socket, config: str) -> None:
    """Start the next command's job, having imported its module here for all the later ones."""
    with listener.accept()[0] as command:
        try:
            with command.makefile("rb") as sent:
                message: Message = marshal.load(sent)
        except (EOFError, OSError):  # the command has been ended
            return
        _, verb, *_ = message[0]
        _import(f"{jobs.__name__}.{jobs.MODULES[verb]}")
        gc.freeze()
        parent = os.getpid()
        # Python warns of forks beside threads, but Arrow's and `_end_with` are safe to fork beside.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not os.fork():
                listener.close()
                gc.enable()
                _become_job(command, message, config, parent)


def _warm_up(config: str) -> Iterator[bool]:
    """Fill the caches that the jobs inherit, and pause after each cell. Jobs report any fault."""
    with suppress(Exception):
        sbcflow_files()
        plan = Plan(json.loads(Path(config).read_text()))
        for cell in plan.batched:
            plan.fitting(cell).model.warm_up()
            yield True
        rank_table([])  # Arrow loads much, and pandas too, when it makes its first table


def serve(descriptor: str, config: str, *modules: str) -> NoReturn:
    """Fork a job for each command that connects, and import `modules` while none is waiting."""
    gc.disable()
    jobs.tune()
    listener, waiting = socket.socket(fileno=int(descriptor)), list(modules)
    warming = _warm_up(config)
    while True:
        seconds = _QUIET_SECONDS if waiting else None
        if next(warming, False):
            seconds = 0
        ready = select.select([listener, sys.stdin], [], [], seconds)[0]
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if sys.stdin in ready:
            os._exit(0)  # unloading the libraries would only keep the run waiting
        if ready:
            _fork_for_a_command(listener, config)
        elif seconds:
            while waiting and not select.select([listener, sys.stdin], [], [], 0)[0]:
                _import(waiting.pop(0))


if __name__ == "__main__":
    serve(*sys.argv[1:])
