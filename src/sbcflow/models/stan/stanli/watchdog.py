"""End this process if stanli hangs, so that the supervisor can have CmdStan make the fit.

Python cannot stop a call into C, and Stan's line search can loop for ever. So the kernel is asked
for SIGPROF after some processor time, and that signal ends a process. Processor time does not
pass on a busy or suspended machine.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from sbcflow.models.stan.stanli.library import Poll

_allowed = [0.0]


def _rewind(_: object = None) -> int:
    signal.setitimer(signal.ITIMER_PROF, _allowed[0])
    return 0


SIGN_OF_LIFE = Poll(_rewind)
"""A method that is given this calls it about ten times a second, which starts the time anew."""
NO_SIGN_OF_LIFE = Poll()


@contextmanager
def ending_after(seconds: float) -> Iterator[None]:
    """End the process if it works for so long inside this context with no sign of life."""
    _allowed[0] = seconds
    _rewind()
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
