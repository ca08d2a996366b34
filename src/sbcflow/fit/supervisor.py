"""Run a job in a child process, so that a fit which hangs or crashes costs only itself.

The child leads a process group that holds every process that it starts. A guard process kills that
group and removes its temporary files as soon as this process lets go of it, or dies.
"""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from sbcflow.core.errors import CRASH_SIGNALS, HANG_SIGNAL, MachineError, UserError
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Task, Watch

_POLL_SECONDS = 0.2
_WAY_ON = (
    "If it always stops there, give the job more memory, or refuse such datasets in the "
    "simulator's accept()."
)

type Work = Callable[[Watch], None]


def _guard(held: Connection, holder: Connection) -> None:
    os.setsid()
    holder.close()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to every process of a job
    # The folder is made only now that no signal to the job can keep it from being removed.
    folder, group = tempfile.mkdtemp(prefix="sbcflow-"), None
    with suppress(EOFError, OSError):
        held.send(folder)
        while True:
            group = held.recv()
    # macOS refuses to signal a group in which only zombies are left.
    with suppress(ProcessLookupError, PermissionError):
        if group:
            os.killpg(group, signal.SIGKILL)
    for _ in range(20):  # a dying process may still make a file
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.05)


def _on_the_machine(cause: str, task: Task | None) -> MachineError:
    """An error that names the dataset, since one that needs too much memory stops every rerun."""
    return MachineError(f"{task.label}: {cause} {_WAY_ON}" if task else cause)


def _child(work: Work, watch: Watch, sender: Connection, folder: str, holder: Connection) -> None:
    os.setsid()
    holder.send(os.getpid())
    holder.close()
    multiprocessing.set_start_method(None, force=True)  # the user's code may choose its own
    watch.scratch = tempfile.tempdir = os.environ["TMPDIR"] = folder
    outcome: Exception | None = None
    try:
        work(watch)
    except (MemoryError, MachineError) as error:
        outcome = error
        if isinstance(error, MemoryError):
            outcome = _on_the_machine("Python ran out of memory.", watch.current())
        elif error.may_be_the_dataset:
            outcome = _on_the_machine(str(error), watch.current())
    except (UserError, OSError) as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(traceback.format_exc())
    sys.stdout.flush()
    sender.send(outcome)


@contextmanager
def _started(work: Work, watch: Watch) -> Iterator[tuple[Any, Connection]]:
    # macOS's own libraries do not survive a fork, so there the child is a new Python.
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "darwin" else "fork")
    held, holder = context.Pipe()
    guard = context.Process(target=_guard, args=(held, holder))
    guard.start()
    held.close()
    try:
        folder = holder.recv()
    except EOFError:
        raise MachineError(f"No folder could be made in {tempfile.gettempdir()}.") from None
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(work, watch, sender, folder, holder))
    try:
        child.start()
        sender.close()
        yield child, receiver
    finally:
        holder.close()
        guard.join()
        if child.pid:
            child.join()
        receiver.close()


def _crash(code: int, task: Task | None) -> tuple[str, Fit]:
    cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
    if -code == signal.SIGILL:
        raise MachineError("Python met an instruction that this processor lacks (SIGILL).")
    if code < 0 and -code not in (*CRASH_SIGNALS, HANG_SIGNAL):
        raise _on_the_machine(f"A job was ended from outside, by {cause}.", task)
    message = "It hung." if -code == HANG_SIGNAL else f"Python crashed with {cause}."
    if not task or not task.fingerprint:
        raise _on_the_machine(message, task)
    seconds = time.monotonic() - task.start
    return task.fingerprint, Fit("failed", message, seconds, {"elapsed": seconds})


def _hang(task: Task, timeout: float) -> tuple[str, Fit]:
    if not task.fingerprint:
        raise UserError(
            f"{task.label}: the simulator's code ran for over {task.limit:g} s. Mend it if it "
            "hangs there, or raise `timeout` if it is only slow."
        )
    return task.fingerprint, Fit("timeout", f"Cut off after {timeout:g} s.", timeout)


def _attempt(work: Work, watch: Watch, is_abandoned: Callable[[], bool]) -> tuple[str, Fit] | None:
    """Run `work` to its end; or until a fit hangs or crashes, and give it with its fingerprint."""
    watch.clear()
    with _started(work, watch) as (child, connection):
        while True:
            if is_abandoned():
                sys.exit("The run that started this job has ended.")
            left = watch.timeout or _POLL_SECONDS
            now = time.monotonic()  # read first: the task was still running at this time
            if watch.timeout and (task := watch.current()) and task.limit:
                overdue = now - task.start - task.limit
                if overdue >= 0 and child.exitcode is None and not connection.poll():
                    return _hang(task, watch.timeout)
                left = min(left, -overdue)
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


def run_watched(work: Work, timeout: float | None, is_abandoned: Callable[[], bool]) -> None:
    """Run `work` to its end. After a fit hangs or crashes, a new process starts the work again.

    The work also ends once `is_abandoned` says that nothing waits for it any longer.
    """
    watch = Watch(timeout)
    while broken := _attempt(work, watch, is_abandoned):
        watch.broken.update([broken])
