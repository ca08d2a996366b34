"""Tell, without a clock, the programs that stanli runs no faster than compiled code does.

stanli unrolls loops into a graph, and pays for each operation that it cannot merge with others. It
is fast if a few operations work on long vectors, and slow if thousands work on single numbers.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress

from sbcflow.core.errors import EngineFailed
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form

MOST_OPERATIONS = 5000  # docs/speed.md has the measurements behind this
_REPORT = "STANLI_PROFILE_PREP"  # this makes stanli describe each graph that it builds


def _with_report[T](build: Callable[[], T]) -> tuple[T, str]:
    """stanli gives the size of a graph only on the standard error stream."""
    sys.stderr.flush()
    with tempfile.TemporaryFile("w+", errors="replace") as report:
        stderr, os.environ[_REPORT] = os.dup(2), "1"
        os.dup2(report.fileno(), 2)
        try:
            built = build()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            del os.environ[_REPORT]
        report.seek(0)
        return built, report.read()


def slowness(bindings: Bindings, form: Form, seed: int) -> str:
    """Say why stanli would be slow on a form that is not bound yet, if it would."""
    with suppress(EngineFailed):  # the comparison with CmdStan reports that
        binding, report = _with_report(lambda: bindings.of(form, seed))
        if binding.has_slow_parts:
            return "it would have to interpret a part of the program"
        size = re.search(r"graph=log_prob stage=total .*?\bops=(\d+)", report)
        if size and int(size[1]) > MOST_OPERATIONS:
            return f"the program's loops give it {int(size[1]):,} separate operations"
    return ""
