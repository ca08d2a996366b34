"""The ways in which things go wrong. The type of an error decides what happens next."""

import difflib
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar

# The signals that a program brings on itself. On macOS a crash is often one of the last two.
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGTRAP)
HANG_SIGNAL = signal.SIGPROF  # by which a fast engine ends its own process when it hangs
RESUME = "No finished fit is lost, and the same command goes on from here."


class UserError(Exception):
    """The study's files need mending. The run stops, and the message is shown with no traceback."""


class DrawRefused(UserError):
    """A derived simulator drew values that the program cannot have. It then draws all anew."""


class NotDerivable(UserError):
    """A part of a simulator cannot be derived from a model's program."""

    _WAYS_OUT: ClassVar = {
        "prior": "no draw from the prior can be derived. Use posterior SBC, with "
        "`posterior: true`, which needs none; or define simulate(rng, data)",
        "replicate": "no draw of new outcomes can be derived. Define replicate(rng, truth, data)",
        "simulator": "no simulator can be derived. Define simulate(rng, data)",
        "joined": "no model for old and new outcomes together can be derived. Define "
        "join(observed, new)",
    }

    def __init__(self, part: str, cause: str) -> None:
        """The `cause` is a clause that starts with the file and the line."""
        super().__init__(part, cause)
        self.part, self.cause = part, cause

    def __str__(self) -> str:
        if self.part not in self._WAYS_OUT:
            return f"{self.cause}. So no pointwise log-likelihood can be derived."
        way_out = self._WAYS_OUT[self.part]
        return f"{self.cause}. So {way_out} in a Python file, and name that as `functions`."


class MachineError(Exception):
    """The machine failed (disk, memory, a signal). Nothing is stored, and the next run retries."""

    def __init__(self, cause: str, may_be_the_dataset: bool = False) -> None:
        """A lack of memory may come of one dataset, which the message must then name."""
        super().__init__(cause)
        self.may_be_the_dataset = may_be_the_dataset


class FitFailed(Exception):
    """The algorithm failed on one dataset. This is stored as a result, and the run goes on."""

    def __init__(self, reason: str, *, worth_retrying: bool = True) -> None:
        super().__init__(reason)
        self.worth_retrying = worth_retrying


class DataRefused(FitFailed):
    """The model refuses a dataset, such as one with a value out of bounds. No retry can help."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, worth_retrying=False)


class NoDensityAtTruth(FitFailed):
    """The model check cannot start from a truth, since the program holds it to be impossible."""


class TruthOnBound(FitFailed):
    """The model check cannot start from a truth, since that has rounded to a bound."""


class EngineFailed(Exception):
    """A fast engine cannot do this work. That says nothing of the algorithm or of the model.

    The fit is made again from its start, by the engine that the fast one is checked against.
    """


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Start the message of any user's error with the file or simulation that is at fault."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def listed(names: Iterable[str], limit: int = 30) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that a name is not among `choices`, and suggest the nearest one that is."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
    return f"unknown {kind} '{name}'.{hint} Available: {listed(by_lower.values()) or 'none'}."
