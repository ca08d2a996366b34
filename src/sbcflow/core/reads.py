"""Log what the user's Python takes from outside itself as it runs, for `inputs` to check later.

No reading of the code could find it all: a design matrix, the newest checkpoint in a folder, an
environment variable. Nothing is left out for its path or its age. Only what the code is seen to
make itself is not its input.
"""

import importlib.util
import json
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from sbcflow.core import hooks
from sbcflow.core.inputs import PATH_KINDS, Inputs, path_state, site_of

_KERNEL = ("/proc/", "/sys/")
_MODULE_ENDINGS = ("/__init__.py", ".py", *EXTENSION_SUFFIXES)


def _ancestors(path: str) -> Iterator[str]:
    """Yield the path, and then each folder above it."""
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent


class Recorder:
    """A recorder writes a job's log line by line, so that a crash or a child process loses none."""

    def __init__(self, inputs: Inputs, scope: tuple[str, ...], name: str, scratch: str) -> None:
        """`scratch` is a folder that was made for this job alone, if there is one."""
        self.scratch = scratch
        self.name, self._inputs, self._root = name, inputs, os.getcwd()
        self._path = inputs.log_path(name).absolute()
        self._marks = inputs.generation_folder(*scope).absolute()
        self._run_folders = {os.path.abspath(folder) for folder in (inputs.results, ".snakemake")}
        self._marked: set[str] = set()
        self._events: set[tuple[str, str]] = set()
        self._states: dict[tuple[str, str], Any] = {}
        self._given_folders = {*_ancestors(self._root), *_ancestors(scratch)}
        self._temporary = {scratch, os.path.realpath(scratch)} if scratch else set()
        self._made: set[str] = set()
        self._listed_by_libraries: set[str] = set()
        self._written_by_libraries: set[str] = set()
        # Once the code has changed what it looked at, a new run may skip a write that this one did.
        self._may_skip_writes = False
        # The rest describe the call that is running.
        self._known: Collection[str] = ()
        self._written: set[str] = set()
        self._missed: set[str] = set()
        self._read_back: set[str] = set()
        self._handed_over: dict[str, Any] = {}

    def _write(self, *line: Any) -> None:
        lines = [line]
        if self.name not in self._marked:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            lines.insert(0, ("root", self._root))
        with self._path.open("a") as file:
            file.write("".join(json.dumps(line) + "\n" for line in lines))
        self._mark(self.name)

    def _mark(self, name: str) -> None:
        if name not in self._marked:
            self._marks.mkdir(parents=True, exist_ok=True)
            (self._marks / name).touch()
            self._marked.add(name)

    def _set(self, verb: str, kind: str, name: str, state: Any) -> None:
        if (kind, name) not in self._states or self._states[kind, name] != state:
            self._may_skip_writes |= verb == "left"
            self._states[kind, name] = state
            relative = os.path.relpath(name, self._root) if kind in PATH_KINDS else name
            self._write(verb, kind, relative, state)

    def event(self, kind: str, name: str = "") -> None:
        if (kind, name) not in self._events:
            self._events.add((kind, name))
            self._write("event", kind, name)

    def note_outcome(self, status: str) -> None:
        """Record how a fit by the user's code has ended. The log exists from here on."""
        self.event("outcome", status)
        if status == "failed":
            self._mark(f"{self.name}.failed")

    def may_reuse(self, name: str, status: str) -> bool:
        """Whether a stored fit with this log still holds. The job's results then rest on it too."""
        if name != self.name:
            if not self._inputs.holds(name, for_failure=status == "failed"):
                return False
            self._mark(name)
            self.event("outcome", status)
        return True

    def asked_for(self, kind: str, name: str) -> None:
        """The code has used a variable, the whole environment, a module, a package or its file."""
        if kind == "variable" and ("environment", "") in self._states:
            return  # a copy of the environment asks for every variable by name
        if (kind, name) not in self._states:
            self._set("found", kind, name, self._inputs.named_state(kind, name))
            if kind == "package":  # sbcflow may have imported it already, and then no hook hears it
                self.imported(name)

    def imported(self, name: str) -> None:
        """Log where Python looks for a top-level module, as far as the folder that has it."""
        for folder in [] if name in sys.stdlib_module_names else sys.path:
            files = [os.path.abspath(os.path.join(folder, name + end)) for end in _MODULE_ENDINGS]
            if sys.path.count(folder) > self._inputs.import_path.count(folder):  # the job added it
                for file in files:
                    self.asked_about("presence", file, False)
            else:
                self.asked_for("module", name)
            if any(map(os.path.isfile, files)):
                break

    def handed_over(self, path: str) -> None:
        """The code has given a path to a library or a program, which may read it unheard."""
        self.asked_about("content" if os.path.isfile(path) else "presence", path, True)
        if ("content", path) in self._states:
            self._handed_over.setdefault(path, self._states["content", path])

    def asked_about(self, kind: str, path: str, by_library: bool) -> None:
        """The code has opened a path, listed it, or asked whether it is there or how old it is."""
        if path.endswith(".pyc"):
            with suppress(ValueError):  # bytecode with no source stands for itself
                path = importlib.util.source_from_cache(path)
        if site := site_of(path):
            if kind == "content" and not path.startswith(hooks.OUR_FOLDER):
                self.asked_for("installed", path.removeprefix(site))
        elif not self._is_input(kind, path):
            return
        elif not self._made.intersection(_ancestors(path)):
            self._found(kind, path, by_library)
        elif kind == "content":
            self._read_back.add(path)

    def _is_input(self, kind: str, path: str) -> bool:
        if path in self._known or path.startswith((*_KERNEL, hooks.OUR_FOLDER, *hooks.STANDARD)):
            return False
        if kind == "presence" and path in self._given_folders:
            return False
        ancestors = set(_ancestors(path))
        if kind != "content" and ancestors & self._run_folders:
            self._may_skip_writes |= not os.path.exists(path)
            return False
        return not ancestors & self._temporary

    def _found(self, kind: str, path: str, by_library: bool) -> None:
        if kind == "listing" and by_library and (kind, path) not in self._states:
            self._listed_by_libraries.add(path)
        elif kind == "listing" and not by_library:
            self._listed_by_libraries.discard(path)
        if (kind, path) in self._states and (path in self._written or self._is_cache(kind, path)):
            return
        state = path_state(kind, path)
        if state is None:
            self._missed.add(path)
        elif path in self._missed:  # a job beside this one has made it in the meantime
            self._note_change(path)
        if kind == "listing" and (kind, path) in self._states:
            self._amend_listing(path)
        self._set("found", kind, path, state)

    def _is_cache(self, kind: str, path: str) -> bool:
        """Whether only libraries list a folder, and write in it too, as PyTensor does."""
        is_theirs = path in self._listed_by_libraries and path in self._written_by_libraries
        return kind == "listing" and is_theirs

    def _note_change(self, path: str) -> None:
        self._written.add(path)
        self.event("written", os.path.relpath(path, self._root))

    def changed(self, path: str, is_made_anew: bool, by_library: bool) -> None:
        """The code is about to write, make or remove a path."""
        above = set(_ancestors(os.path.dirname(path)))
        if above & self._temporary:
            return
        if above & self._made:
            self._written.add(path)
        else:
            self._note_change(path)
        if is_made_anew and not above & self._made:
            self._made.add(path)
        if by_library:
            self._written_by_libraries.update(_ancestors(path))

    def _amend_listing(self, folder: str) -> None:
        """Only the names that the code itself wrote are brought up to date."""
        written = {os.path.basename(p) for p in self._written if os.path.dirname(p) == folder}
        if written:
            now = written.intersection(path_state("listing", folder) or [])
            before = set(self._states["listing", folder] or [])
            self._set("left", "listing", folder, sorted((before - written) | now))

    def _amend(self) -> None:
        """The next run must find the inputs as the code left them, such as a filled cache."""
        if ("process", "") in self._events:  # it may have made what the code was missing
            for path in filter(os.path.exists, self._missed):
                self._note_change(path)
        for path, state in self._handed_over.items():
            if path_state("content", path) != state:  # it may be an output, and not an edit
                self.event("written", os.path.relpath(path, self._root))
        for path in self._written:
            kinds = {k for k in ("content", "presence", "status") if (k, path) in self._states}
            for kind in kinds | {"content"} if path in self._missed else kinds:
                self._set("left", kind, path, path_state(kind, path))
        for folder in set(map(os.path.dirname, self._written)):
            if ("listing", folder) in self._states and not self._is_cache("listing", folder):
                self._amend_listing(folder)
        for folder in self._listed_by_libraries & self._written_by_libraries:
            self._set("dropped", "listing", folder, None)
        for path in filter(os.path.isfile, self._read_back):
            if self._may_skip_writes or self._made.intersection(_ancestors(os.path.dirname(path))):
                self._note_change(path)
                self._set("left", "content", path, path_state("content", path))

    @contextmanager
    def during_call(self, known: Collection[str]) -> Iterator[None]:
        """Listen while the user's code runs. The files `known` are in its fingerprint already."""
        self._known, self._handed_over = known, {}
        self._written, self._missed, self._read_back = set(), set(), set()
        try:
            with hooks.listening(self):
                yield
        finally:
            self._amend()


# A process has one job at a time, and all the user's files that it loads share that job's log.
_recorders: list[Recorder] = []


def current() -> Recorder | None:
    return _recorders[-1] if _recorders else None


@contextmanager
def recording(recorder: Recorder) -> Iterator[Recorder]:
    _recorders.append(recorder)
    try:
        yield recorder
    finally:
        _recorders.pop()
