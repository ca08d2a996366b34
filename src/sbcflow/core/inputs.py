"""What the user's code took from outside itself, and whether all of that is still as it was.

Each job writes a log of its inputs (see `reads`), and each fit that ran the user's code names its
job's log. The fit is reused only while that log holds. Snakemake's own files cannot be checked one
by one, so they carry the number of a generation, which rises when any log behind them fails.
"""

import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import site
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from sbcflow.core.records import fingerprint

SITE_FOLDERS = tuple(f"{path}/" for path in (*site.getsitepackages(), site.getusersitepackages()))
PATH_KINDS = ("content", "presence", "status", "listing")
# A run makes these in the working folder, so they would outdate every listing of it.
_MADE_BY_A_RUN = {"results", ".snakemake", "__pycache__"}
# Snakemake, Slurm and sbcflow give each job its own values of these.
JOB_VARIABLES = re.compile(r"SLURM_.*|.*_THREADS|TMP|TEMP|TE?MPDIR")
# These differ between shells, terminals, logins and runs. They count only if asked for by name.
_SESSION_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|PS\d|PROMPT_COMMAND|LINES|COLUMNS|HOSTNAME|LS_COLORS|STY|WINDOWID"
    r"|DISPLAY|XAUTHORITY|COLORTERM|TERM(CAP|INFO)?|TMUX|GPG_TTY|KRB5CCNAME|SESSION_MANAGER"
    r"|WT_SESSION|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|PYTHONDONTWRITEBYTECODE"
    r"|(TERM|TMUX|SSH|XDG_SESSION|DBUS|WAYLAND|GNOME|KONSOLE|KITTY|ITERM|WEZTERM|ALACRITTY|WSL"
    r"|VSCODE|JPY|XPC|SYSTEMD|STARSHIP|ATUIN|SLURMD|SRUN|PMIX?|SNAKEMAKE|SBCFLOW)_.*"
)
# A run tells its jobs in this variable what its environment was, since a cluster adds to theirs.
_RUN_ENVIRONMENT = "SBCFLOW_ENVIRONMENT"
# Python looks here for a module after PYTHONPATH: in its own library, and in what is installed.
_INSTALLED_PATH = [
    folder
    for folder in sys.path[sys.path.index(os.path.dirname(os.__file__)) :]
    if not folder.startswith(SITE_FOLDERS)  # packages add these as they load
]


def site_of(path: str) -> str:
    """The folder of installed packages that holds a path. It is empty if none does."""
    return next((folder for folder in SITE_FOLDERS if path.startswith(folder)), "")


@lru_cache(maxsize=100_000)
def _content_fingerprint(path: str, *_status: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_fingerprint(path: str | Path) -> str:
    """The SHA-256 of a file, which is read again only if it has been touched since."""
    status = os.stat(path)
    marks = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _content_fingerprint(os.path.abspath(path), *marks)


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


@dataclass
class Log:
    """A job's inputs. Paths are relative to `root`, which was the job's working folder."""

    root: str = ""
    states: dict[tuple[str, str], list[Any]] = field(default_factory=dict)
    """Each kind and name of input has every state in which the job found it."""
    events: set[tuple[str, str]] = field(default_factory=set)
    """An event is a file `written`, a `process` started, or the `outcome` of a fit."""

    @classmethod
    def read(cls, path: Path) -> "Log | None":
        """A missing or damaged file gives None, since it can vouch for nothing."""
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
        self._environment, self._root = dict(os.environ), os.getcwd()
        given = os.environ["PYTHONPATH"].split(os.pathsep) if os.getenv("PYTHONPATH") else []
        self.import_path = list(dict.fromkeys([*map(os.path.abspath, given), *_INSTALLED_PATH]))
        self._logs: dict[str, Log | None] = {}
        self._changes: dict[str, list[tuple[str, str]]] = {}
        self._generations: dict[tuple[str, ...], int] = {}

    def _environment_state(self, prefix: str) -> str:
        """The fingerprint of all the variables whose names begin with `prefix`."""
        if self._is_frozen and not prefix and _RUN_ENVIRONMENT in self._environment:
            return self._environment[_RUN_ENVIRONMENT]
        names = sorted(name for name in self._environment if name.startswith(prefix))
        kept = (n for n in names if not JOB_VARIABLES.fullmatch(n))
        kept = (n for n in kept if not _SESSION_VARIABLES.fullmatch(n))
        return fingerprint([(name, self._environment[name]) for name in kept])

    def _module_state(self, name: str) -> list[str] | None:
        """Where a new Python would find a module. A namespace package may be in several folders."""
        if not (spec := PathFinder.find_spec(name, self.import_path)):
            return None
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        return [os.path.relpath(place, site_of(place) or self._root) for place in places]

    def named_state(self, kind: str, name: str) -> Any:
        """The state of an input that is not a path. A variable may be a secret, so it is hashed."""
        if kind == "variable":
            return fingerprint(self._environment[name]) if name in self._environment else None
        if kind == "environment":
            return self._environment_state(name)
        if kind == "module":
            return self._module_state(name)
        if kind == "package":
            return package_version(name)
        states = (path_state("content", folder + name) for folder in SITE_FOLDERS)
        return next(filter(None, states), None)

    def log_path(self, name: str) -> Path:
        return self.results / "store" / "inputs" / f"{name}.jsonl"

    def _log(self, name: str) -> Log | None:
        if name not in self._logs:
            self._logs[name] = Log.read(self.log_path(name))
        return self._logs[name]

    def _is_unchanged(self, log: Log, kind: str, name: str, state: Any) -> bool:
        if kind not in PATH_KINDS:
            return self.named_state(kind, name) == state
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
        """This folder has an empty file for each log that the generation's results rest on.

        The file's name ends in `.failed` if they include a fit that failed in that job.
        """
        return self._scope_folder(scope) / str(self.generation(*scope))

    def begin_generations(self) -> None:
        """Make the generations that planning arrived at the latest ones, for the run's jobs."""
        os.environ[_RUN_ENVIRONMENT] = self._environment_state("")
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
