"""Notice when Stan's line search has entered an endless loop.

In CmdStan 2.39, `WolfLSZoom` halves a step until the density is finite or the step is under 1e-16,
and rounding can prevent both. The optimiser and Pathfinder then spin in silence for ever. Run with
`refresh=1`, they otherwise print each iteration, so a long silence in a search gives the loop away.
"""

import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# One iteration may use this much processor time, or this many times the mean, whichever is more.
LEAST_SECONDS = 2.0
TIMES_THE_MEAN = 500
# Dense BFGS costs the cube of the number of parameters, which only its first iteration shows.
FIRST_BFGS_SECONDS = 600


def is_stalled(console: str, seconds_to_last_line: float, processor_seconds: float) -> bool:
    """Tell whether a search has been silent for far longer than its iterations took."""
    if "algorithm = newton" in console:  # it has another line search, and slow iterations
        return False
    # A path writes its draws in silence too, once its search has ended.
    begun = set(re.findall(r"^(?:Path \[(\d+)\] :)?Initial log joint", console, re.MULTILINE))
    ended = set(re.findall(r"Path \[(\d+)\] :Best Iter", console))
    ended |= {str(int(path) + 1) for path in re.findall(r"iteration: (\d+) failed", console)}
    if begun <= ended:
        return False
    iterations = len(re.findall(r"^ +\d+ +-?\d", console, re.MULTILINE))
    if "algorithm = bfgs" in console and not iterations:
        return processor_seconds - seconds_to_last_line > FIRST_BFGS_SECONDS
    allowed = max(LEAST_SECONDS, TIMES_THE_MEAN * seconds_to_last_line / (iterations + 1))
    # Processor time, so that a busy or suspended machine changes no result.
    return processor_seconds - seconds_to_last_line > allowed


@contextmanager
def killing_if_stalled(
    process: "subprocess.Popen[bytes]", console: Path
) -> Iterator[threading.Event]:
    """Watch a process, and give an event that is set if it had to be killed."""
    start, over, stalled = time.time(), threading.Event(), threading.Event()

    def watch() -> None:
        while not over.wait(0.5):
            with suppress(psutil.Error):
                last_line = console.stat().st_mtime
                used = min(sum(psutil.Process(process.pid).cpu_times()[:2]), time.time() - start)
                if is_stalled(console.read_text(errors="replace"), last_line - start, used):
                    stalled.set()
                    process.kill()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield stalled
    finally:
        over.set()
        thread.join()
