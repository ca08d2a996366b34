"""Hear the user's Python touch files and the environment, by audit events and a few wrappers."""

import functools
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple, Protocol

from sbcflow.core.inputs import SITE_FOLDERS

OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"
STANDARD = tuple(sysconfig.get_path(name) + "/" for name in ("stdlib", "platstdlib"))

_PROCESSES = ("subprocess.Popen", "os.system", "os.posix_spawn")
_REMOVALS = ("os.remove", "os.rmdir")
_OTHER_READS = ("ctypes.dlopen", "sqlite3.connect")
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset(
    ["open", "import", "os.rename", "os.mkdir", *_PROCESSES, *_REMOVALS, *_OTHER_READS, *_LISTINGS]
)
_ASKS_FOR_STATUS = ("", "stat", "lstat", "getmtime", "getctime", "getsize")
_ASKS_FOR_VARIABLE = ("", "get", "getenv", "__contains__", "setdefault", "expandvars")
# Snakemake, Slurm and sbcflow give each job its own values of these.
_OF_A_JOB = re.compile(r"SLURM_.*|.*_THREADS|TMP|TEMP|TE?MPDIR")


class Listener(Protocol):
    def asked_about(self, kind: str, path: str, by_library: bool) -> None: ...
    def asked_for(self, kind: str, name: str) -> None: ...
    def changed(self, path: str, is_made_anew: bool, by_library: bool) -> None: ...
    def event(self, kind: str, name: str = "") -> None: ...


class _Asker(NamedTuple):
    library: str
    """The installed package whose code asked, or nothing if the user's own did."""
    through: str
    """The function of Python's own library that it called, if it called one."""
    is_import: bool


_listeners: list[Listener] = []
_inside = threading.local()  # a listener opens files too, and must not hear itself


def _asker() -> _Asker:
    frame: FrameType | None = sys._getframe()
    through, is_import = "", False
    while frame:
        file = frame.f_code.co_filename
        if site := next((folder for folder in SITE_FOLDERS if file.startswith(folder)), None):
            if not file.startswith(OUR_FOLDER):
                return _Asker(file.removeprefix(site).partition("/")[0], through, is_import)
        elif file.startswith(("<frozen", *STANDARD)):
            through = frame.f_code.co_name
            is_import = is_import or "importlib._bootstrap" in file or "importlib/metadata" in file
        elif not file.startswith(OUR_FOLDER):
            break
        frame = frame.f_back
    return _Asker("", through, is_import)


def _tell(hear: Callable[..., None], *arguments: Any) -> None:
    if _listeners and not getattr(_inside, "is_on", False):
        _inside.is_on = True
        try:
            hear(_listeners[-1], *arguments)
        finally:
            _inside.is_on = False


def _path(given: Any) -> str | None:
    """None for a file descriptor, whose file was heard of when it was opened."""
    is_path = isinstance(given, str | bytes | os.PathLike)
    return os.path.abspath(os.fsdecode(given)) if is_path else None


def _hear_open(listener: Listener, path: str, flags: int, by_library: bool) -> None:
    starts_empty = bool(flags & os.O_TRUNC or (flags & os.O_CREAT and not os.path.exists(path)))
    if not flags & os.O_WRONLY and not starts_empty:
        listener.asked_about("content", path, by_library)
    if flags & (os.O_WRONLY | os.O_RDWR):
        listener.changed(path, starts_empty, by_library)


def _hear_event(listener: Listener, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _PROCESSES:
        return listener.event("process")
    # An import names a file only if it is a compiled module, which Python does not open itself.
    given = arguments[1] if event in ("import", "os.rename") else arguments[0]
    if not (path := _path("." if given is None and event in _LISTINGS else given)):
        return
    asker = _asker()
    by_library = bool(asker.library)
    if event == "open":
        _hear_open(listener, path, arguments[2], by_library)
    elif event in _LISTINGS:
        if not asker.is_import:
            listener.asked_about("listing", path, by_library)
    elif event == "os.mkdir":
        if not os.path.exists(path):
            listener.changed(path, True, by_library)
    elif event == "os.rename":
        if source := _path(arguments[0]):
            listener.asked_about("content", source, by_library)
            listener.changed(source, False, by_library)
        listener.changed(path, True, by_library)
    elif event in _REMOVALS:
        listener.changed(path, False, by_library)
    elif not path.startswith(SITE_FOLDERS):  # a package's Python files stand for its large binaries
        listener.asked_about("content", path, by_library)


def _hear_status(listener: Listener, given: Any, gives_status: bool) -> None:
    asker = _asker()
    if (path := _path(given)) and not asker.is_import:
        wants_status = gives_status and not asker.library and asker.through in _ASKS_FOR_STATUS
        listener.asked_about("status" if wants_status else "presence", path, bool(asker.library))


def _hear_variable(listener: Listener, name: Any) -> None:
    """Of a library's variables only its own count, such as JAX's `JAX_ENABLE_X64`."""
    asker = _asker()
    is_meant = isinstance(name, str) and asker.through in _ASKS_FOR_VARIABLE
    if is_meant and name.startswith(asker.library.upper()) and not _OF_A_JOB.fullmatch(name):
        listener.asked_for("variable", name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        _tell(_hear_event, event, arguments)


def _wrap_status(name: str) -> None:
    original = getattr(os, name)

    @functools.wraps(original)
    def heard(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            _tell(_hear_status, path, name != "access")
        return original(path, *arguments, **options)

    setattr(os, name, heard)
    for ability in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
        functions = getattr(os, f"supports_{ability}")
        if original in functions:
            functions.add(heard)


@functools.cache
def _install() -> None:
    """Python has no audit event for the status of a file, or for reading the environment."""
    sys.addaudithook(_audit)
    for name in ("stat", "lstat", "access"):
        _wrap_status(name)
    environment: Any = type(os.environ)
    original = environment.__getitem__

    def heard(self: Any, name: Any) -> Any:
        _tell(_hear_variable, name)
        return original(self, name)

    environment.__getitem__ = heard


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
