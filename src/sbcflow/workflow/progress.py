"""Show a run's progress in fits. Each fit job writes its count to a file, and the run adds them."""

import json
import operator
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sbcflow.config.grid import Cell
from sbcflow.core import lifeline
from sbcflow.core.records import fingerprint, write_text
from sbcflow.core.variables import Floats
from sbcflow.study.batches import batch_name, parse_batch
from sbcflow.study.layout import Layout


class Count(NamedTuple):
    """How far some fits have got.

    `done` counts those that were made or found in the store, `made` only the new ones, which took
    `seconds` in all, and `spared` those that an early stop has made needless.
    """

    done: int = 0
    made: int = 0
    seconds: float = 0.0
    spared: int = 0

    def plus(self, other: "Count") -> "Count":
        return Count._make(map(operator.add, self, other))


class Reporter:
    """A fit job writes its count through this, at most twice a second."""

    def __init__(self, layout: Layout, cell: Cell, sims: range) -> None:
        self._path = layout.progress / f"{batch_name(sims)}.{fingerprint(*cell)}"
        self._count, self._written = Count(), 0.0

    def add(self, count: Count, *, now: bool = False) -> None:
        self._count = self._count.plus(count)
        if now or time.monotonic() > self._written + 0.5:
            write_text(self._path, json.dumps(self._count))
            self._written = time.monotonic()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
    lifeline.send("progress", line)


class Progress(threading.Thread):
    """This thread of Snakemake's process reads the jobs' counts, and shows the total."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(daemon=True)
        self._layout, self._plan = layout, layout.plan
        self._cells = {fingerprint(*cell): cell for cell in self._plan.fitted}
        self._counts = {
            (cell, sims): Count(len(sims))
            for cell in self._plan.fitted
            for sims, finished in layout.batches(cell)
            if finished
        }
        self._has_auto = any(self._plan.terms(cell).is_auto for cell in self._plan.fitted)
        self._complete: set[Path] = set()
        self._first_fit: tuple[float, float] | None = None
        self._ending = threading.Event()

    def _read(self) -> None:
        for path in set(self._layout.progress.glob("[0-9]*")) - self._complete:
            with suppress(OSError, ValueError, KeyError):
                sims, count = parse_batch(path.name), Count(*json.loads(path.read_text()))
                self._counts[self._cells[path.suffix[1:]], sims] = count
                if count.done + count.spared == len(sims):
                    self._complete.add(path)

    def _seconds_left(self, counts: dict[Cell, Count]) -> float:
        """Estimate the work that is left, in seconds on one core.

        A cell that has not begun is reckoned from its model's other cells, or else from all.
        """
        costs = {cell: self._plan.algorithms[cell.algorithm].method.cost for cell in counts}
        timed: dict[object, Floats] = defaultdict(lambda: np.zeros(2))
        for cell, count in counts.items():
            for scope in (cell, cell.model, None):
                timed[scope] += (count.seconds, count.made * costs[cell])
        work = 0.0
        for cell, count in counts.items():
            seconds, units = next(timed[s] for s in (cell, cell.model, None) if timed[s][1])
            fits_left = max(self._plan.fitted[cell] - count.done - count.spared, 0)
            work += fits_left * costs[cell] * seconds / units
        return work

    def line(self, *, with_outlook: bool = True) -> str:
        self._read()
        counts = dict.fromkeys(self._plan.fitted, Count())
        for (cell, _), count in self._counts.items():
            counts[cell] = counts[cell].plus(count)
        total = reduce(Count.plus, counts.values())
        planned = sum(self._plan.fitted.values()) - total.spared
        finished = min(total.done, planned)
        is_capped = self._has_auto and finished < planned
        total_text = f"at most {planned:,}" if is_capped else f"{planned:,}"
        text = f"Fits: {finished:,} of {total_text} ({100 * finished // planned}%)"
        if not with_outlook:
            return text
        if finished == planned:
            return f"{text}; writing tables and figures"
        if not total.made:
            return f"{text}; compiling, simulating or waiting for the first fit"
        now = (time.monotonic(), total.seconds)
        self._first_fit = self._first_fit or now
        elapsed, worked = now[0] - self._first_fit[0], now[1] - self._first_fit[1]
        cores_at_work = worked / elapsed if worked else 1
        left = duration(self._seconds_left(counts) / cores_at_work)
        return f"{text}; {'up to' if is_capped else 'about'} {left} left"

    def run(self) -> None:
        on_terminal, shown, shown_at = sys.stderr.isatty(), "", 0.0
        while not self._ending.wait(0.5):
            line = self.line()
            if on_terminal:
                print(f"\r\x1b[K{line}\r", end="", file=sys.stderr, flush=True)
            elif line != shown and time.monotonic() > shown_at + 10:
                _say(line)
                shown, shown_at = line, time.monotonic()

    def stop(self) -> None:
        self._ending.set()
        self.join()
        if sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr)
        _say(self.line(with_outlook=False))
