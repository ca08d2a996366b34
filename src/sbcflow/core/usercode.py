"""Load and call the user's Python files."""

import errno
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

from sbcflow.core import hooks, reads
from sbcflow.core.errors import UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.usersource import imported_files, imported_packages

_MACHINE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EIO)
_NOT_THE_USERS = (*hooks.NOT_THE_USERS, "<")

# Python has one module of each name, so two files cannot each have their own `utils`.
_module_folders: dict[str, Path] = {}
# The modules of the user's own that loading their files has imported.
_users_modules: set[str] = set()
# In a worker of the user's pool, this keeps the job's log open until the worker ends.
_in_worker = ExitStack()


def describe(error: BaseException) -> str:
    """The exception, with the user's own frames only."""
    frames = [
        f"\n  {frame.filename}, line {frame.lineno}, in {frame.name}: {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_NOT_THE_USERS)
    ]
    return f"{type(error).__name__}: {error}" + "".join(frames[-5:])


class UserFile:
    """A file of the user's, run as a module that can import the modules beside it.

    Each load runs those modules again too, so that what they read or draw is seen each time.
    """

    def __init__(self, path: Path) -> None:
        self.path, folder = path, path.resolve().parent
        beside = imported_files(path)
        self._known = {str(file.resolve()) for file in (path, *beside)}
        for name in {file.relative_to(folder).parts[0] for file in beside}:
            if (other := _module_folders.setdefault(name, folder)) != folder:
                raise UserError(
                    f"{path} imports {folder / name}, but Python would give it {other / name}, "
                    "which the simulator imports. Rename one of the two."
                )
        # Bytecode would litter the user's folder, and could hide an edit made within one second.
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        sys.path.insert(0, str(folder))
        self.module = ModuleType(f"sbcflow_user_{fingerprint(str(path.resolve()))}")
        self.module.__file__ = str(path.resolve())
        sys.modules[self.module.__name__] = self.module
        self._working_folder = os.getcwd()
        if recorder := reads.current():
            self._let_workers_import(recorder)
            for package in sorted({"numpy", *imported_packages(path)}):  # NumPy makes `rng`
                recorder.asked_for("package", package)
        self._run()

    def _run(self) -> None:
        while _users_modules:
            sys.modules.pop(_users_modules.pop(), None)
        before, code = set(sys.modules), compile(self.path.read_bytes(), self.path, "exec")
        with self.raising(UserError, f"{self.path}: loading it"):
            exec(code, vars(self.module))
            self._working_folder = os.getcwd()  # a file may move to its own folder as it loads
        for name in set(sys.modules) - before:
            file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
            # A cluster's software modules put further site-packages on PYTHONPATH.
            is_installed = file.startswith(_NOT_THE_USERS) or "/site-packages/" in file
            if file.endswith(".py") and not is_installed:
                _users_modules.add(name)

    def _let_workers_import(self, recorder: reads.Recorder) -> None:
        """A pool that starts new Pythons has them import this module by its name."""
        if recorder.scratch:
            folder = tempfile.mkdtemp(dir=recorder.scratch)
            given = pickle.dumps((self.module.__file__, self._known, os.getcwd(), recorder))
            code = f"import {__name__}\n{__name__}.load_in_worker(globals(), {given!r})\n"
            Path(folder, f"{self.module.__name__}.py").write_text(code)
            sys.path.insert(0, folder)

    @contextmanager
    def raising(self, kind: Callable[[str], Exception], where: str) -> Iterator[None]:
        """Run this file's code. What it raises becomes `kind`, unless the cause lies outside it."""
        recorder = reads.current()
        recording = recorder.during_call(self._known) if recorder else nullcontext()
        try:
            with chdir(self._working_folder), recording:
                yield
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None) in _MACHINE_ERRNOS:
                raise
            # These are mended outside the code, and would fail every fit until they are.
            if isinstance(error, ImportError | FileNotFoundError | PermissionError):
                kind = UserError
            elif recorder and isinstance(error, OSError | subprocess.SubprocessError):
                recorder.event("outcome", "outside")
            raise kind(f"{where} raised {describe(error)}") from error


def load_in_worker(namespace: dict[str, object], given: bytes) -> None:
    """Run a user's file as the module that a worker of their pool is importing."""
    path, known, folder, recorder = pickle.loads(given)
    code = compile(Path(path).read_bytes(), path, "exec")
    namespace["__file__"] = path
    _in_worker.enter_context(recorder.during_call(known))
    with chdir(folder):
        exec(code, namespace)
