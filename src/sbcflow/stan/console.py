"""Tell from a CmdStan process's exit and console why it failed, and who is to blame."""

import re
import signal

from sbcflow.errors import FitFailed, MachineError

# Signals that a program brings on itself. Any other came from outside.
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)

_CAUSE = re.compile(
    r"^[ \t]*((?:Exception|Error|Line search failed|Initialization failed|No pathfinders|"
    r"stan::|Log probability evaluates|Gradient evaluated at|Posterior is improper|"
    r"No acceptably small step).*)",
    re.MULTILINE,
)


def plain(message: str) -> str:
    """Stan's message without its C++ names and the temporary path of the program."""
    message = re.sub(r"\(in '[^']*?([^'/]*)', (line \d+)[^)]*\)", r"(\1, \2)", message)
    return re.sub(r"Exception: |\w+_model_namespace::\w+: |stan::[\w:]+: ", "", message).strip()


def complaint_in(console: str) -> str:
    """Stan's first reason for refusing a point or for writing NaN, or nothing if it gave none."""
    found = re.search(r"(?m)^.*Exception: .*", console)
    return plain(found[0][found[0].index("Exception: ") :])[:500] if found else ""


def failure_of(code: int, console: str) -> FitFailed | MachineError:
    if "std::bad_alloc" in console:
        return MachineError("Stan ran out of memory.")
    if code < 0:
        name = signal.Signals(-code).name
        if -code in CRASH_SIGNALS:
            return FitFailed(f"Stan crashed with {name}.")
        return MachineError(f"A Stan process was ended from outside, by {name}.")
    if code in (126, 127):
        return MachineError(f"The compiled Stan program could not start: {console.strip()}")

    causes = list(dict.fromkeys(line.strip() for line in _CAUSE.findall(console)))
    reason = " ".join(causes[-3:] or console.strip().splitlines()[-1:])[:1000]
    if bound := re.search(r"_model_namespace::\w+_model: (.*)", reason):
        return FitFailed(
            f"Stan refused the data: {bound[1]}. Check the prior: it may be so wide that it gives "
            "data outside the declared bounds.",
            worth_retrying=False,
        )
    if "processing stage=data initialization" in reason:
        return FitFailed(f"Stan refused the data: {reason}", worth_retrying=False)
    return FitFailed(reason or f"Stan exited with code {code}.")
