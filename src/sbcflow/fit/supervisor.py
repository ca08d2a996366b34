"""Run a job in a child process, so that a fit which hangs or crashes costs only itself.

The child leads a process group that holds every Stan process too. A guard process kills that
group and removes its temporary files as soon as this process lets go of it, or dies.
"""

import mmap
import multiprocessing
import os
import shutil
import signal
import struct
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from sbcflow.errors import MachineError, UserError
from sbcflow.fit.record import Fit
from sbcflow.stan.console import CRASH_SIGNALS

_FORK = multiprocessing.get_context("fork")
_POLL_SECONDS = 0.2
_KEY = struct.Struct("256p")


class Watch:
    """The child's way to say which fit it is in. Shared memory wakes nobody, as a message would."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, mmap.PAGESIZE)
        self._start = memoryview(self._memory).cast("d")  # its first element: 0 between fits

    @contextmanager
    def fitting(self, key: str) -> Iterator[None]:
        _KEY.pack_into(self._memory, self._start.itemsize, key.encode())
        self._start[0] = time.monotonic()
        yield
        self._start[0] = 0

    def current(self) -> tuple[str, float] | None:
        """The key and the start of the fit that is running."""
        start = self._start[0]
        (key,) = _KEY.unpack_from(self._memory, self._start.itemsize)
        return (key.decode(), start) if start and start == self._start[0] else None


def _guard(folder: str, held: int, holder: int) -> None:
    os.setsid()
    os.close(holder)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to every process of a job
    group = b"".join(iter(lambda: os.read(held, 32), b""))
    with suppress(ProcessLookupError, ValueError):
        os.killpg(int(group), signal.SIGKILL)
    for _ in range(20):  # a dying process may still make a file
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.05)


def _child(work: Callable[[], None], connection: Connection, folder: str, holder: int) -> None:
    os.setsid()
    os.write(holder, str(os.getpid()).encode())
    os.close(holder)
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    outcome: Exception | None = None
    try:
        work()
    except (UserError, MachineError, OSError) as error:
        outcome = error
    except MemoryError:
        outcome = MachineError("Python ran out of memory.")
    except Exception:
        outcome = RuntimeError(traceback.format_exc())
    sys.stdout.flush()
    connection.send(outcome)


@contextmanager
def _started(work: Callable[[], None]) -> Iterator[tuple[Any, Connection]]:
    folder = tempfile.mkdtemp(prefix="sbcflow-")
    held, holder = os.pipe()
    guard = _FORK.Process(target=_guard, args=(folder, held, holder))
    guard.start()
    os.close(held)
    receiver, sender = _FORK.Pipe(duplex=False)
    child = _FORK.Process(target=_child, args=(work, sender, folder, holder))
    try:
        child.start()
        sender.close()
        yield child, receiver
    finally:
        os.close(holder)
        guard.join()
        child.join()
        receiver.close()


def _crash(code: int, fitting: tuple[str, float] | None) -> tuple[str, Fit]:
    cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
    if code < 0 and -code not in CRASH_SIGNALS:
        raise MachineError(f"A job was ended from outside, by {cause}.")
    if fitting is None:
        raise MachineError(f"Python crashed with {cause}.")
    key, start = fitting
    return key, Fit("failed", f"Python crashed with {cause}.", time.monotonic() - start)


def run_watched(
    work: Callable[[Watch], None], timeout: float | None, parent: int
) -> tuple[str, Fit] | None:
    """Run `work` to its end; or until a fit hangs or crashes, and return that fit and its key.

    The work also ends if `parent`, the process that started this one, does.
    """
    watch = Watch()
    with _started(lambda: work(watch)) as (child, connection):
        while True:
            if os.getppid() != parent:
                sys.exit("The run that started this job has ended.")
            left = timeout or _POLL_SECONDS
            now = time.monotonic()  # read first: the fit was still running at this time
            if timeout and (fitting := watch.current()):
                left = fitting[1] + timeout - now
                if left <= 0 and child.exitcode is None and not connection.poll():
                    return fitting[0], Fit("timeout", f"Cut off after {timeout:g} s.", timeout)
            code = child.exitcode  # read first: what a child sent before it died is still there
            if connection.poll(max(min(left, _POLL_SECONDS), 0)):
                try:
                    error = connection.recv()
                except EOFError:
                    child.join()
                    return _crash(child.exitcode, watch.current())
                if error:
                    raise error
                return None
            if code is not None:
                return _crash(code, watch.current())
