"""A compiled Stan program, whose failures name their cause.

CmdStanPy would take longer to import than a hundred small fits, and as long as each to run it.
"""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from sbcflow.errors import FitFailed, MachineError
from sbcflow.simulate.declared import Declarations
from sbcflow.stan.console import failure_of, has_started
from sbcflow.stan.stall import killing_if_stalled


class Program:
    def __init__(self, executable: Path) -> None:
        self.exe_file = str(executable.resolve())
        self.blocks: Declarations = json.loads(executable.with_suffix(".json").read_text())
        self.on_start: Callable[[list[str]], None] | None = None
        """Is told the arguments of each process."""

    @cached_property
    def _info(self) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run([self.exe_file, "info"], capture_output=True, check=False)

    @property
    def has_threads(self) -> bool:
        return b"STAN_THREADS=true" in self._info.stdout

    def execute(self, arguments: list[str], console: Path, threads: int | None = None) -> None:
        if self.on_start:
            self.on_start(arguments)
        environment = os.environ | {"STAN_NUM_THREADS": str(threads)} if threads else None
        searches = not {"method=optimize", "method=pathfinder"}.isdisjoint(arguments)
        with console.open("wb") as file:
            try:
                process = subprocess.Popen(
                    [self.exe_file, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    env=environment,
                )
            except OSError as error:
                raise MachineError(f"Stan could not run: {error}") from None
            with killing_if_stalled(process, console) if searches else nullcontext() as stalled:
                code = process.wait()
            # On a full disk CmdStan can cut its output short and say nothing. This raises.
            file.write(b"\n" * 8192)
        if code and stalled and stalled.is_set():
            raise FitFailed("Stan's line search went into an endless loop.")
        if code:
            said = console.read_text(errors="replace")
            if not has_started(said) and (code > 0 or self._info.returncode):
                cause = " ".join(said.split())[:500] or f"it ended with status {code}."
                raise MachineError(f"The compiled Stan program could not start: {cause}")
            raise failure_of(code, said)
