"""Hear the user's Python touch files and the environment, by audit events and a few wrappers."""

import functools
import os
import re
import shutil
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple, Protocol

from sbcflow.core.inputs import JOB_VARIABLES, SITE_FOLDERS, path_state, site_of

OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"
STANDARD = tuple(sysconfig.get_path(name) + "/" for name in ("stdlib", "platstdlib"))

NOT_THE_USERS = (OUR_FOLDER, "<frozen", *STANDARD, *SITE_FOLDERS)
_PROCESSES = ("subprocess.Popen", "os.system", "os.posix_spawn")
_REMOVALS = ("os.remove", "os.rmdir")
_OTHER_READS = ("ctypes.dlopen", "sqlite3.connect")
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset(
    ["open", "import", "os.rename", "os.mkdir", *_PROCESSES, *_REMOVALS, *_OTHER_READS, *_LISTINGS]
)
_ASKS_FOR_STATUS = ("", "stat", "lstat", "getmtime", "getctime", "getsize")
_ASKS_FOR_VARIABLE = ("", "get", "getenv", "__contains__", "setdefault", "expandvars")
_ASKS_FOR_ENVIRONMENT = ("", "__iter__", "copy", "__or__", "__ror__")
_PREPARES_PATH = ("", "fsencode", "expanduser")
# These differ between the nodes of a cluster.
_SYSTEM_PROGRAMS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")


class Listener(Protocol):
    def asked_about(self, kind: str, path: str, by_library: bool) -> None: ...
    def asked_for(self, kind: str, name: str) -> None: ...
    def handed_over(self, path: str) -> None: ...
    def imported(self, name: str) -> None: ...
    def changed(self, path: str, is_made_anew: bool, by_library: bool) -> None: ...
    def event(self, kind: str, name: str = "") -> None: ...


class _Asker(NamedTuple):
    library: str
    """This is the installed package whose code asked. It is empty if the user's code did."""
    through: str
    """This is the function of the standard library that the asker called, if it called one."""
    is_import: bool


_listeners: list[Listener] = []
_inside = threading.local()  # a listener opens files too, and must not hear itself


def _asker() -> _Asker:
    frame: FrameType | None = sys._getframe()
    through, is_import = "", False
    while frame:
        file = frame.f_code.co_filename
        if site := site_of(file):
            if not file.startswith(OUR_FOLDER):
                return _Asker(re.split("[/.]", file.removeprefix(site))[0], through, is_import)
        elif file.startswith(("<frozen", *STANDARD)):
            through = frame.f_code.co_name
            is_import = is_import or "importlib._bootstrap" in file or "importlib/metadata" in file
        elif not file.startswith(OUR_FOLDER):
            break
        frame = frame.f_back
    return _Asker("", through, is_import)


def _library_mode() -> str:
    """Guess how a library will open a path, from a `mode` argument or else a function's name."""
    frame: FrameType | None = sys._getframe()
    while frame and (file := frame.f_code.co_filename).startswith(NOT_THE_USERS):
        if site_of(file) and not file.startswith(OUR_FOLDER):
            mode = frame.f_locals.get("mode")
            if isinstance(mode, str) and re.fullmatch(r"[rwax][bt+-]*", mode):
                return "r+" if mode == "a" and "/h5py/" in file else mode
            if re.match("_?(read|load)", frame.f_code.co_name):
                break
            if re.match("_?(save|write|dump|to_)", frame.f_code.co_name):
                return "a"
        frame = frame.f_back
    return "r"


def _tell(hear: Callable[..., None], *arguments: Any) -> None:
    if _listeners and not getattr(_inside, "is_on", False):
        _inside.is_on = True
        try:
            hear(_listeners[-1], *arguments)
        finally:
            _inside.is_on = False


def _path(given: Any) -> str | None:
    """A file descriptor has no path here, since its file was heard of when it was opened."""
    is_path = isinstance(given, str | bytes | os.PathLike)
    return os.path.abspath(os.fsdecode(given)) if is_path else None


def _hear_open(listener: Listener, path: str, flags: int, by_library: bool) -> None:
    starts_empty = bool(flags & os.O_TRUNC or (flags & os.O_CREAT and not os.path.exists(path)))
    if flags & os.O_EXCL:
        listener.asked_about("presence", path, by_library)
    elif not flags & os.O_WRONLY and not starts_empty:
        listener.asked_about("content", path, by_library)
    if flags & (os.O_WRONLY | os.O_RDWR):
        listener.changed(path, starts_empty, by_library)


def _hear_process(listener: Listener, command: Any, folder: Any) -> None:
    """A program is taken to read the files that its command names, unless they follow a `>`."""
    listener.event("process")
    parts = [command] if _path(command) else command
    arguments = [os.fsdecode(part) for part in parts if _path(part)]
    quoted = re.findall(r"""["']([^"']+)["']""", line := " ".join(arguments))
    words = re.findall(r"""[^\s"'=,;|&<()]+""", re.sub(r">+\s*\S+", "", line))
    programs = filter(None, map(shutil.which, arguments[:1]))
    for name in {*arguments, *quoted, *words, *programs}:
        path = os.path.abspath(os.path.join(_path(folder) or "", name))
        if os.path.isfile(path) and not path.startswith(_SYSTEM_PROGRAMS):
            listener.handed_over(path)


def _hear_event(listener: Listener, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _PROCESSES:
        command = arguments[0 if event == "os.system" else 1]
        folder = arguments[2] if event == "subprocess.Popen" else None
        return _hear_process(listener, command, folder)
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
        if event == "os.scandir" and not (asker.library or asker.through):
            for name in path_state("listing", path) or []:  # `DirEntry.stat` cannot be heard
                listener.asked_about("status", os.path.join(path, name), False)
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
    """A library that asks about a file may go on to open it in C, as pandas does with Parquet."""
    asker = _asker()
    if not (path := _path(given)) or asker.is_import:
        return
    if asker.library and not site_of(path) and _library_mode().startswith("r"):
        return listener.handed_over(path)
    wants_status = gives_status and not asker.library and asker.through in _ASKS_FOR_STATUS
    listener.asked_about("status" if wants_status else "presence", path, bool(asker.library))


def _hear_path(listener: Listener, given: Any) -> None:
    """h5py and Arrow open files in C, and can be heard only as they prepare the path."""
    asker = _asker()
    if asker.library and asker.through in _PREPARES_PATH and _path(given):
        path = os.path.abspath(os.path.expanduser(os.fsdecode(given)))
        if not site_of(path) and not os.path.isdir(path):
            if (mode := _library_mode()).startswith("r"):
                listener.handed_over(path)
            if not mode.startswith("r") or "+" in mode:
                listener.changed(path, mode in ("w", "wb", "wt"), True)


def _hear_variable(listener: Listener, name: Any) -> None:
    """A library's variables count only if they bear its name, as JAX's `JAX_ENABLE_X64` does."""
    asker = _asker()
    is_meant = isinstance(name, str) and asker.through in _ASKS_FOR_VARIABLE
    if is_meant and name.startswith(asker.library.upper()) and not JOB_VARIABLES.fullmatch(name):
        listener.asked_for("variable", name)


def _hear_environment(listener: Listener) -> None:
    if (asker := _asker()).through in _ASKS_FOR_ENVIRONMENT:
        listener.asked_for("environment", asker.library.upper())


def _find_spec(name: str, path: Any = None, target: Any = None) -> None:
    """Python asks this finder first about each import, and it leaves the finding to the others."""
    if path is None:
        _tell(lambda listener: listener.imported(name))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        _tell(_hear_event, event, arguments)


def _wrap(owner: Any, name: str, hear: Callable[..., None], passed: slice) -> None:
    """Have a function tell `hear` of each call, with the arguments that are `passed`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def heard(*arguments: Any, **options: Any) -> Any:
        _tell(hear, *(*arguments, *options.values())[passed])
        return original(*arguments, **options)

    setattr(owner, name, heard)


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
    """Python has no audit event for a file's status, the environment, or `import_module`."""
    sys.addaudithook(_audit)
    for name in ("stat", "lstat", "access"):
        _wrap_status(name)
    _wrap(os, "fspath", _hear_path, slice(1))
    _wrap(type(os.environ), "__getitem__", _hear_variable, slice(1, 2))
    _wrap(type(os.environ), "__iter__", _hear_environment, slice(0))
    sys.meta_path.insert(0, SimpleNamespace(find_spec=_find_spec))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
