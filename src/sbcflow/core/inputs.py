"""What the user's code took from outside itself, and whether all of that is still as it was.

Each job writes a log of its inputs (see `reads`), and each fit that ran the user's code names its
job's log. The fit is reused only while that log holds. Snakemake's own files cannot be checked one
by one, so they carry the number of a generation, which rises when any log behind them fails.
"""

import hashlib
import importlib.metadata
import json
import os
import shutil
import site
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from sbcflow.core.records import fingerprint

SITE_FOLDERS = tuple(f"{path}/" for path in (*site.getsitepackages(), site.getusersitepackages()))
PATH_KINDS = ("content", "presence", "status", "listing")
# A run makes these in the working folder, so they would outdate every listing of it.
_MADE_BY_A_RUN = {"results", ".snakemake", "__pycache__"}


@lru_cache(maxsize=100_000)
def _content_fingerprint(path: str, *_status: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_fingerprint(path: str | Path) -> str:
    """The SHA-256 of a file, which is read again only if it has been touched since."""
    status = os.stat(path)
    return _content_fingerprint(
        os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


@cache
def package_version(name: str) -> str | None:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    return None


def path_state(kind: str, path: str) -> Any:
    """What the user's code would learn of a path by one kind of question; None if it is missing."""
    try:
        if kind == "listing":
            return sorted(set(os.listdir(path)) - _MADE_BY_A_RUN)
        status = os.stat(path)
        if kind == "status":
            return [status.st_size, status.st_mtime_ns]
        if kind == "content" and stat.S_ISREG(status.st_mode):
            return file_fingerprint(path)
        return [stat.S_IFMT(status.st_mode), os.readlink(path) if os.path.islink(path) else None]
    except (OSError, ValueError):
        return None


def named_state(kind: str, name: str, environment: Mapping[str, str]) -> Any:
    """The state of an environment variable, of a package, or of one of a package's files."""
    if kind == "variable":
        return fingerprint(environment[name]) if name in environment else None  # it may be a secret
    if kind == "package":
        return package_version(name)
    states = (path_state("content", folder + name) for folder in SITE_FOLDERS)
    return next(filter(None, states), None)


@dataclass
class Log:
    """A job's inputs. Paths are relative to `root`, which was the job's working folder."""

    root: str = ""
    states: dict[tuple[str, str], list[Any]] = field(default_factory=dict)
    """For each kind and name of input, every state in which the job found it."""
    events: set[tuple[str, str]] = field(default_factory=set)
    """What else happened: a file `written`, a `process` started, and each `outcome` of a fit."""

    @classmethod
    def read(cls, path: Path) -> "Log | None":
        """None if the file is missing or damaged, since nothing can then be vouched for."""
        log = cls()
        try:
            for line in path.read_bytes().splitlines():
                log._add(*json.loads(line))
        except (OSError, ValueError, TypeError):
            return None
        return log if log.root else None

    def _add(self, verb: str, kind: str, name: str = "", state: Any = None) -> None:
        if verb == "root":
            self.root = kind
        elif verb == "event":
            self.events.add((kind, name))
        elif verb == "found":
            self.states.setdefault((kind, name), []).append(state)
        elif verb == "left":  # the code itself has changed the input, and left it so
            self.states[kind, name] = [state]
        else:
            self.states[kind, name] = []

    @property
    def vouches_for_failures(self) -> bool:
        """Whether a failed fit can be put down to its dataset, and not to the user's set-up.

        That takes a fit that worked in the same job, and no error of a file, server or program.
        """
        return ("outcome", "ok") in self.events and ("outcome", "outside") not in self.events


class Inputs:
    """The logs of one study. A scope is a model, or a model and an algorithm."""

    def __init__(self, results: Path, *, is_frozen: bool) -> None:
        """Jobs are frozen: they keep to the generations with which their run began."""
        self.results, self._is_frozen = results, is_frozen
        self.environment = dict(os.environ)
        self._logs: dict[str, Log | None] = {}
        self._changes: dict[str, list[tuple[str, str]]] = {}
        self._generations: dict[tuple[str, ...], int] = {}

    def log_path(self, name: str) -> Path:
        return self.results / "store" / "inputs" / f"{name}.jsonl"

    def _log(self, name: str) -> Log | None:
        if name not in self._logs:
            self._logs[name] = Log.read(self.log_path(name))
        return self._logs[name]

    def _is_unchanged(self, log: Log, kind: str, name: str, state: Any) -> bool:
        if kind not in PATH_KINDS:
            return named_state(kind, name, self.environment) == state
        if path_state(kind, name) != state:
            return False
        # In a copy of the study, code with an absolute path would still read the original.
        original = os.path.normpath(os.path.join(log.root, name))
        return log.root == os.getcwd() or path_state(kind, original) in (state, None)

    def _changed(self, name: str, log: Log) -> list[tuple[str, str]]:
        if name not in self._changes:
            self._changes[name] = [
                key
                for key, states in log.states.items()
                if not all(self._is_unchanged(log, *key, state) for state in states)
            ]
        return self._changes[name]

    def holds(self, name: str, *, for_failure: bool = False) -> bool:
        """Whether a fit that names this log would read the same again."""
        log = self._log(name)
        if log is None or self._changed(name, log):
            return False
        return log.vouches_for_failures or not for_failure

    def _scope_folder(self, scope: tuple[str, ...]) -> Path:
        return self.results / "work" / "inputs" / fingerprint(scope)

    def _marks(self, scope: tuple[str, ...], generation: int) -> Iterator[Path]:
        return (self._scope_folder(scope) / str(generation)).glob("*")

    def generation(self, *scope: str) -> int:
        """The latest generation if all its logs hold, and otherwise the next."""
        if scope not in self._generations:
            numbers = (int(path.name) for path in self._scope_folder(scope).glob("[0-9]*"))
            latest = max(numbers, default=0)
            is_current = self._is_frozen or all(
                self.holds(mark.stem, for_failure=mark.suffix == ".failed")
                for mark in self._marks(scope, latest)
            )
            self._generations[scope] = latest if is_current else latest + 1
        return self._generations[scope]

    def generation_folder(self, *scope: str) -> Path:
        """It has an empty file for each log that the generation's results rest on.

        The file's name ends in `.failed` if they include a fit that failed in that job.
        """
        return self._scope_folder(scope) / str(self.generation(*scope))

    def begin_generations(self) -> None:
        """Make the generations that planning arrived at the latest ones, for the run's jobs."""
        for scope in self._generations:
            current = self.generation_folder(*scope)
            current.mkdir(parents=True, exist_ok=True)
            for outdated in set(current.parent.iterdir()) - {current}:
                shutil.rmtree(outdated)

    def _current_logs(self) -> dict[str, Log]:
        names = {mark.stem for item in self._generations.items() for mark in self._marks(*item)}
        return {name: log for name in names if (log := self._log(name))}

    def edited_files(self) -> list[str]:
        """The files in the study's folder that someone else has changed since a job read them."""
        logs = self._current_logs()
        written = {name for log in logs.values() for kind, name in log.events if kind == "written"}
        edited = {
            name
            for log_name, log in logs.items()
            if ("process", "") not in log.events  # what that process wrote is not known
            for kind, name in self._changed(log_name, log)
            if kind == "content" and not name.startswith("../")
        }
        return sorted(edited - written)

    def packages(self) -> dict[str, str]:
        """The versions of the installed packages that the user's code imports."""
        return {
            name: states[0]
            for log in self._current_logs().values()
            for (kind, name), states in log.states.items()
            if kind == "package" and states[0]
        }
