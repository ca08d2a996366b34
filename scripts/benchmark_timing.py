"""What a command costs, for the benchmarks."""

import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

ROOT = Path(__file__).resolve().parent.parent
CORES = 2
SNAKEMAKE = ["snakemake", "-s", f"{ROOT}/Snakefile", "--configfile", "study.json", f"-c{CORES}"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """User and system time, with that of all its children."""
    gigabytes: float
    """The peak of the largest process among them."""


def timed(command: list[str]) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            output.seek(0)
            raise SystemExit(f"{output.read()}\nfailed: {' '.join(command)}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


class Activity(threading.Thread):
    """Records how busy the whole machine is, from the start of a study's first fit job."""

    def __init__(self, results: Path) -> None:
        super().__init__(daemon=True)
        self._results, self._ending = results, threading.Event()
        self._samples: list[tuple[float, float]] = []
        self.start()

    def run(self) -> None:
        while not self._ending.wait(0.1):
            if self._samples or (self._results / "logs" / "fit").exists():
                spent = psutil.cpu_times()
                self._samples.append((time.time(), spent.idle + spent.iowait))

    def busy_cores(self) -> float:
        """The mean number, up to the moment when the last fit was stored."""
        self._ending.set()
        self.join()
        times, idle = np.transpose(self._samples)
        end = max(path.stat().st_mtime for path in self._results.glob("store/*/*.fits"))
        return float(
            psutil.cpu_count() - (np.interp(end, times, idle) - idle[0]) / (end - times[0])
        )
