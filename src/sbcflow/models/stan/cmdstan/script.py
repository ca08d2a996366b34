"""Write down a fit's CmdStan commands and their input files, so that anyone can repeat them."""

import os
import shlex
import threading
from pathlib import Path

from sbcflow.core.records import write_text

SCRIPT = "command.sh"
_OPENING = """#!/bin/sh
# What CmdStan was asked, in order. After a retry or a longer run, the last commands give the draws.
cd "$(dirname "$0")"
"""


class Script:
    """Each command is written to `folder` as it starts, so that a fit which hangs leaves it too."""

    def __init__(self, scratch: Path, folder: Path | None, cores: int) -> None:
        self._scratch, self._folder = f"{scratch}/", folder
        self._command = f"STAN_NUM_THREADS={cores} ./model" if cores > 1 else "./model"
        self._outputs: set[str] = set()
        self._lock = threading.Lock()
        self.files: dict[str, str] = {}

    def _portable(self, argument: str, is_output: bool) -> str:
        """Take the temporary folder out of an argument, and keep any input file that it names."""
        value = argument.partition("=")[2]
        if is_output:
            self._outputs.add(value)
        if value.startswith(self._scratch) and value not in self._outputs and os.path.isfile(value):
            self.files[Path(value).name] = Path(value).read_text(errors="replace")
        return argument.replace(self._scratch, "")

    def add(self, arguments: list[str]) -> None:
        with self._lock:  # chains that run at once start from threads
            is_output = (before == "output" for before in ["", *arguments])
            words = map(self._portable, arguments, is_output)
            line = f"{self._command} {shlex.join(words)}\n"
            self.files[SCRIPT] = self.files.get(SCRIPT, _OPENING) + line
            if self._folder:
                for name, text in self.files.items():
                    write_text(self._folder / name, text)
