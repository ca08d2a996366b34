"""A Stan program as a CmdStan executable: what it is built from, and how it is started.

CmdStanPy would take longer to import than a hundred small fits, and as long as each to run it.
"""

import os
import shutil
import subprocess
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import FitFailed, MachineError
from sbcflow.core.records import fingerprint, replacing, write_text
from sbcflow.models.stan import sources
from sbcflow.models.stan.cmdstan import build
from sbcflow.models.stan.cmdstan.console import failure_of, has_started
from sbcflow.models.stan.cmdstan.install import cmdstan_folder, cmdstan_version
from sbcflow.models.stan.cmdstan.stall import killing_if_stalled
from sbcflow.models.stan.declared import Declarations

# By each program's fingerprint, so that jobs which start warm need not run stanc again.
_declarations: dict[str, Declarations] = {}


def _fingerprint_of(entry: ModelEntry) -> str:
    """Fingerprint all that decides the program's results: its code, options and CmdStan."""
    local = cmdstan_folder() / "make" / "local"
    flags = local.read_text() if local.exists() else ""
    return fingerprint(
        Path(str(entry.stan)).stem,  # it names the C++ namespace, which a header may use
        [sources.main_code(entry), *map(sources.read_code, sources.source_files(entry)[1:])],
        {name: value for name, value in entry.stanc_options.items() if name != "include-paths"},
        entry.cpp_options,
        cmdstan_version(),
        [line for line in flags.splitlines() if not line.startswith("TBB_")],  # those are paths
    )


class Program:
    def __init__(self, entry: ModelEntry, builds: Path) -> None:
        self._entry, self.fingerprint = entry, _fingerprint_of(entry)
        # Unlike its fits, an executable depends on where CmdStan is: it links to libraries there.
        self.path = builds / fingerprint(self.fingerprint, str(cmdstan_folder())) / "model"
        self._size_file, self._command = self.path.with_suffix(".size"), str(self.path.absolute())

    @property
    def declarations(self) -> Declarations:
        if self.fingerprint not in _declarations:
            _declarations[self.fingerprint] = build.declarations(self._entry)
        return _declarations[self.fingerprint]

    def make(self) -> None:
        """Put the executable at `path`, from the cache that studies share."""
        self.declarations  # noqa: B018 (stanc finds a mistake in a moment, before any C++)
        cached = build.cached_executable(
            self._entry,
            self.path.parent.name,
            lambda: _fingerprint_of(self._entry) == self.fingerprint,
        )
        with replacing(self.path) as draft:
            shutil.copy(cached, draft)
            write_text(self._size_file, str(draft.stat().st_size))

    def is_at_hand(self) -> bool:
        return self.path.exists() or build.place_in_cache(self.path.parent.name).exists()

    def is_whole(self) -> bool:
        """Tell, without running it, whether the executable still has the size it was built with."""
        size = str(self.path.stat().st_size)
        return self._size_file.exists() and self._size_file.read_text() == size

    @cached_property
    def _info(self) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run([self._command, "info"], capture_output=True, check=False)

    @property
    def has_threads(self) -> bool:
        return b"STAN_THREADS=true" in self._info.stdout

    def execute(self, arguments: list[str], console: Path, threads: int) -> None:
        """Run one process, with its console in a file. A failure is raised with its cause."""
        is_as_inherited = os.environ.get("STAN_NUM_THREADS", "1") == str(threads)
        environment = None if is_as_inherited else os.environ | {"STAN_NUM_THREADS": str(threads)}
        searches = not {"method=optimize", "method=pathfinder"}.isdisjoint(arguments)
        with console.open("wb") as file:
            try:
                process = subprocess.Popen(
                    [self._command, *arguments],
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
