"""A job's way to tell its supervisor what it is doing, and how long that may take."""

import ctypes
import marshal
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sbcflow.fit.record import Fit

# A first call that may compile, and a call that is no fit, get so many seconds and timeouts.
_SPARE_SECONDS, _SPARE_TIMEOUTS = 30, 10
# After so many warm-ups that did not help, a job's fits are taken to be slow in themselves.
_WARM_UPS = 2


class Task(NamedTuple):
    label: str
    """Where in the study the job is, in words."""
    fingerprint: str
    """The fingerprint of the fit, if the task is a fit."""
    limit: float | None
    start: float


class _Shared(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_double),  # 0 between tasks
        ("warm_ups_left", ctypes.c_int),
        ("task", ctypes.c_ubyte * 8192),
    )


class Watch:
    """The task that a job is doing, which the job writes and its supervisor reads.

    It lives in shared memory, which costs less than a message for each fit, and outlasts a crash.
    """

    def __init__(self, timeout: float | None) -> None:
        self.timeout = timeout
        self.broken: dict[str, Fit] = {}
        """By their fingerprints, the fits that hung or crashed in the job's earlier processes."""
        self.scratch = ""
        """The folder for the temporary files of the job's present process."""
        self._long_limit = timeout and _SPARE_SECONDS + _SPARE_TIMEOUTS * timeout
        self._shared = multiprocessing.RawValue(_Shared, 0, _WARM_UPS)
        self._is_warm = False

    @contextmanager
    def _doing(self, label: str, fingerprint: str, limit: float | None) -> Iterator[None]:
        """Publish a task. After an exception it stays in place, so that the error can name it."""
        task = marshal.dumps((label[-1000:], fingerprint, limit))
        self._shared.start = 0
        ctypes.memmove(self._shared.task, task, len(task))
        self._shared.start = time.monotonic()
        yield
        self._shared.start = 0

    def current(self) -> Task | None:
        start, task = self._shared.start, bytes(self._shared.task)
        is_whole = start and start == self._shared.start
        return Task._make([*marshal.loads(task), start]) if is_whole else None

    def clear(self) -> None:
        self._shared.start = 0

    @contextmanager
    def calling(self, label: str) -> Iterator[None]:
        """Watch the user's code outside a fit, such as `simulate`. A hang there stops the job."""
        with self._doing(label, "", self._long_limit):
            yield

    @contextmanager
    def risking(self, label: str, key: str) -> Iterator[None]:
        """Watch work that is no fit, but whose hang or crash goes into `broken` under this key."""
        with self._doing(label, key, self._long_limit):
            yield

    def fit(
        self, label: str, fingerprint: str, make: Callable[[], Fit], *, may_compile: bool
    ) -> Fit:
        """Make a fit within the timeout, or give its record if it has hung or crashed before.

        The user's code may compile on its first call in a process. That call gets more time, and
        if it needs more than the timeout it was a warm-up, and the fit is made again.
        """
        if fingerprint in self.broken:
            return self.broken[fingerprint]
        shared = self._shared
        if self.timeout and may_compile and not self._is_warm and shared.warm_ups_left:
            self._is_warm, start = True, time.monotonic()
            shared.warm_ups_left -= 1
            with self._doing(label, fingerprint, self._long_limit):
                result = make()
            if time.monotonic() - start <= self.timeout:
                shared.warm_ups_left = 0
                return result
            with self._doing(label, fingerprint, self.timeout):
                result = make()
            shared.warm_ups_left = _WARM_UPS
            return result
        with self._doing(label, fingerprint, self.timeout):
            return make()
