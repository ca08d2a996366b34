"""Tie a child process to its parent, so that it stops however the parent does.

The two share a pair of sockets. The child sends messages through its end, and waits for the other
end to close, which it does when the parent is interrupted and even when it is killed outright.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NoReturn

_VARIABLE = "SBCFLOW_LIFELINE"
_SECONDS_TO_TIDY_UP = 20  # Snakemake needs only a few to cancel its jobs on a cluster

type Topic = Literal["error", "note", "progress", "folder"]

interrupted = threading.Event()
"""This is set in the child once it has begun to stop."""
_to_parent: list[socket.socket] = []


def run_tied(
    command: Sequence[str], hear: Callable[[Topic, str], None] = lambda *_: None, **options: Any
) -> int:
    """Run a command that calls `stop_with_parent`, hear what it sends, and give its exit status."""
    ours, theirs = socket.socketpair()
    variables = os.environ | {_VARIABLE: str(theirs.fileno())}
    with (
        ours,
        theirs,
        subprocess.Popen(command, pass_fds=[theirs.fileno()], env=variables, **options) as process,
    ):
        theirs.close()
        try:
            with ours.makefile() as messages:
                for line in messages:
                    hear(*json.loads(line))
            return process.wait()
        except BaseException:
            try:
                ours.close()
                process.wait()
            finally:
                process.kill()  # a second interrupt does not wait for the child to tidy up
            raise


def send(topic: Topic, text: str) -> None:
    """Tell the parent, if there is one, so that it need not read this process's output."""
    for parent in _to_parent:
        with suppress(OSError):
            parent.sendall(json.dumps([topic, text]).encode() + b"\n")


def exit_with_error(message: str) -> NoReturn:
    """End the process with a message that both a terminal and a tied parent get."""
    send("error", message)
    sys.exit(f"Error: {message}")


def _exit_once(*_: object) -> None:
    """Ctrl-C reaches the child both from the terminal and through the socket.

    A second exception would break off the tidying up that the first began.
    """
    if not interrupted.is_set():
        interrupted.set()
        raise SystemExit(128 + signal.SIGINT)


def _stop_at_end_of(parent: socket.socket, main_thread: int, hurry: Callable[[], None]) -> None:
    with suppress(ConnectionError):
        parent.recv(1)
    signal.pthread_kill(main_thread, signal.SIGINT)
    deadline = time.monotonic() + _SECONDS_TO_TIDY_UP
    while time.monotonic() < deadline:
        time.sleep(0.1)
        hurry()
    os.kill(os.getpid(), signal.SIGKILL)


def stop_with_parent(hurry: Callable[[], None] = lambda: None) -> None:
    """If `run_tied` started this process, interrupt it when its parent lets go.

    From then on `hurry` is called again and again, to end whatever this process waits for.
    """
    if descriptor := os.environ.pop(_VARIABLE, None):
        _to_parent.append(parent := socket.socket(fileno=int(descriptor)))
        parent.set_inheritable(False)
        signal.signal(signal.SIGINT, _exit_once)
        arguments = (parent, threading.get_ident(), hurry)
        threading.Thread(target=_stop_at_end_of, args=arguments, daemon=True).start()
