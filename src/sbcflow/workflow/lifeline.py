"""Tie a child process to its parent, so that it stops however the parent does.

The parent holds one end of a pipe and never writes to it. The child waits on the other end, which
closes when the parent is interrupted and even when it is killed outright.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_VARIABLE = "SBCFLOW_LIFELINE"
_SECONDS_TO_TIDY_UP = 20  # Snakemake needs only a few to cancel its jobs on a cluster

interrupted = threading.Event()
"""This is set in the child once it has begun to stop."""


@contextmanager
def tied_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Start a command that calls `stop_with_parent`. It has ended when the block is left."""
    reading, writing = os.pipe()
    variables = os.environ | {_VARIABLE: str(reading)}
    with (
        open(reading, "rb"),
        open(writing, "wb") as lifeline,
        subprocess.Popen(
            command, pass_fds=[reading], env=variables, errors="replace", **options
        ) as process,
    ):
        try:
            yield process
        except BaseException:
            lifeline.close()
            try:
                process.communicate()
            finally:
                process.kill()  # a second interrupt does not wait for the child to tidy up
            raise


def _exit_once(*_: object) -> None:
    """Ctrl-C reaches the child both from the terminal and through the pipe.

    A second exception would break off the tidying up that the first began.
    """
    if not interrupted.is_set():
        interrupted.set()
        raise SystemExit(128 + signal.SIGINT)


def _stop_at_end_of(descriptor: int, main_thread: int, hurry: Callable[[], None]) -> None:
    os.read(descriptor, 1)
    signal.pthread_kill(main_thread, signal.SIGINT)
    deadline = time.monotonic() + _SECONDS_TO_TIDY_UP
    while time.monotonic() < deadline:
        time.sleep(0.1)
        hurry()
    os.kill(os.getpid(), signal.SIGKILL)


def stop_with_parent(hurry: Callable[[], None] = lambda: None) -> None:
    """If `tied_process` started this process, interrupt it when its parent lets go.

    From then on `hurry` is called again and again, to end whatever this process waits for.
    """
    if descriptor := os.environ.pop(_VARIABLE, None):
        signal.signal(signal.SIGINT, _exit_once)
        arguments = (int(descriptor), threading.get_ident(), hurry)
        threading.Thread(target=_stop_at_end_of, args=arguments, daemon=True).start()
