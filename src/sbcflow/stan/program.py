"""A compiled Stan program, as CmdStanPy's model with failures that name their cause."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import cmdstanpy
from cmdstanpy.stanfit import RunSet

from sbcflow.errors import FitFailed, MachineError, UserError
from sbcflow.simulate.declared import Declarations
from sbcflow.stan.console import failure_of
from sbcflow.stan.stall import killing_if_stalled

# A double survives the trip through text at 17 digits. Fewer would make false ties.
SIG_FIGS = 17


class Program(cmdstanpy.CmdStanModel):
    def __init__(self, executable: Path) -> None:
        cmdstanpy.disable_logging()
        self._info: dict[str, str] = {}
        self._failures: list[Exception] = []
        self._has_run = False
        self._more: tuple[str, ...] = ()
        self.on_start: Callable[[list[str]], None] | None = None
        """Is told the arguments of each process."""
        super().__init__(exe_file=executable)
        self.blocks: Declarations = json.loads(executable.with_suffix(".json").read_text())

    def exe_info(self) -> dict[str, str]:
        """Kept, because CmdStanPy would start a process for it before each fit."""
        self._info = self._info or super().exe_info()
        return self._info

    def execute(self, arguments: list[str], console: Path) -> int:
        self._has_run = True
        command = [self.exe_file, *arguments, *self._more]
        if self.on_start:
            self.on_start(command[1:])
        with console.open("wb") as file:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            searches = not {"method=optimize", "method=pathfinder"}.isdisjoint(arguments)
            with killing_if_stalled(process, console) if searches else nullcontext() as stalled:
                code = process.wait()
            # On a full disk CmdStan cuts its output short and says nothing. This raises.
            file.write(b"\n" * 8192)
        if code and stalled and stalled.is_set():
            self._failures.append(FitFailed("Stan's line search went into an endless loop."))
        elif code:
            self._failures.append(failure_of(code, console.read_text(errors="replace")))
        return code

    def _run_cmdstan(self, runset: RunSet, idx: int, *_: Any, **__: Any) -> None:
        """CmdStanPy's own version hides the exit code, which tells a crash from a kill."""
        try:
            code = self.execute(runset.cmd(idx)[1:], Path(runset.stdout_files[idx]))
        except OSError as error:
            self._failures.append(MachineError(f"Stan could not run: {error}"))
        else:
            runset._set_retcode(idx, code)

    @contextmanager
    def running(self, *more: str, tolerate: str | None = None) -> Iterator[None]:
        """Raise the cause of whatever goes wrong within, but for a failure that says `tolerate`.

        `more` are arguments of CmdStan's method that CmdStanPy lacks.
        """
        self._failures, self._has_run, self._more = [], False, more
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            if not self._has_run and isinstance(error, ValueError):
                raise UserError(f"CmdStanPy refused the algorithm's settings: {error}") from None
            if not self._failures:
                if isinstance(error, OSError):
                    raise
                raise FitFailed(" ".join(str(error).split())[:500]) from None
        else:
            self._failures = [f for f in self._failures if not (tolerate and tolerate in str(f))]
        if self._failures:
            raise max(self._failures, key=lambda failure: isinstance(failure, MachineError))
