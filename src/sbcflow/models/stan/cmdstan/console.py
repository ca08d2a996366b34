"""Tell from a CmdStan process's exit and console why it failed, and who is to blame."""

import re
import signal

from sbcflow.core.errors import CRASH_SIGNALS, DataRefused, FitFailed, MachineError, UserError

_CAUSE = re.compile(
    r"^[ \t]*((?:Exception|Error|Line search failed|Initialization failed|No pathfinders|"
    r"stan::|Log probability evaluates|Gradient evaluated at|Posterior is improper|"
    r"No acceptably small step).*)",
    re.MULTILINE,
)


class OutsideBounds(FitFailed):
    """Stan refused a point because a parameter lies outside its `lower` or `upper`."""


class LineSearchFailed(FitFailed):
    """The optimiser could get no further, and has written the point that it reached."""


def plain(message: str) -> str:
    """Take the C++ names and the program's temporary path out of a message of Stan's."""
    message = re.sub(r"\(in '[^']*?([^'/]*)', (line \d+)[^)]*\)", r"(\1, \2)", message)
    return re.sub(r"Exception: |\w+_model_namespace::\w+: |stan::[\w:]+: ", "", message).strip()


def complaint_in(console: str) -> str:
    """Find Stan's first reason for refusing a point or for writing NaN, if it gave one."""
    found = re.search(r"(?m)^.*Exception: .*", console)
    return plain(found[0][found[0].index("Exception: ") :])[:500] if found else ""


def is_outside_bounds(message: str) -> bool:
    """Tell whether Stan refused a parameter for its `lower` or `upper`."""
    return bool(re.search(r"\b(lb|ub|lub)_free\b", message))


def has_started(console: str) -> bool:
    """CmdStan prints its arguments before it reads the data or runs any of the program."""
    return "method = " in console


def failure_of(code: int, console: str) -> FitFailed | MachineError | UserError:
    """Choose the error for a process that ended with this exit code and this console."""
    if "std::bad_alloc" in console:
        return MachineError("Stan ran out of memory.", may_be_the_dataset=True)
    if -code == signal.SIGILL:
        return MachineError(
            "The compiled Stan program uses an instruction that this processor lacks (SIGILL). "
            "Run it on the kind of node that compiled it, or compile it with no -march=native."
        )
    if code < 0:
        name = signal.Signals(-code).name
        if -code in CRASH_SIGNALS:
            return FitFailed(f"Stan crashed with {name}.")
        cause = f"A Stan process was ended from outside, by {name}."
        return MachineError(cause, may_be_the_dataset=-code == signal.SIGKILL)

    causes = list(dict.fromkeys(line.strip() for line in _CAUSE.findall(console)))
    said = " ".join(causes[-3:] or console.strip().splitlines()[-1:])
    reason = plain(said)[:1000]
    if bound := re.search(r"_model_namespace::\w+_model: (.*)", said):
        return DataRefused(f"Stan refused the data: {plain(bound[1])[:1000]}.")
    if "processing stage=data initialization" in said:
        return UserError(f"the data do not match the Stan program's declarations: {reason}")
    if is_outside_bounds(said):
        return OutsideBounds(reason)
    if "Line search failed" in said:
        return LineSearchFailed(reason)
    return FitFailed(reason or f"Stan exited with code {code}.")
