"""Load, call and fingerprint the user's Python files."""

import ast
import errno
import os
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from sbcflow.errors import UserError
from sbcflow.reads import Reads
from sbcflow.records import digest

_MACHINE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EIO)

# Python has one module of each name, so two files cannot each have their own `utils`.
_module_folders: dict[str, Path] = {}


def describe(error: BaseException) -> str:
    """The exception, with the user's own frames only."""
    ours = (str(Path(__file__).parent), sys.base_prefix + "/lib/", "<")
    frames = [
        f"\n  {frame.filename}, line {frame.lineno}, in {frame.name}: {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(ours) and "-packages/" not in frame.filename
    ]
    return f"{type(error).__name__}: {error}" + "".join(frames[-5:])


class UserFile:
    """A file of the user's, run as a module that can import the modules beside it."""

    def __init__(self, path: Path, store: Path) -> None:
        self.path, folder = path, path.resolve().parent
        beside = imported_files(path)
        self._reads = Reads(store, path, beside)
        for name in {file.relative_to(folder).parts[0] for file in beside}:
            if (other := _module_folders.setdefault(name, folder)) != folder:
                raise UserError(
                    f"{path} imports {folder / name}, but Python would give it {other / name}, "
                    "which the simulator imports. Rename one of the two."
                )
        # Bytecode would litter the user's folder, and could hide an edit made within one second.
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(folder))
        self.module = ModuleType(f"sbcflow_user_{digest(str(path.resolve()))}")
        self.module.__file__ = str(path.resolve())
        sys.modules[self.module.__name__] = self.module
        code = compile(path.read_bytes(), path, "exec")
        with self.raising(UserError, f"{path}: loading it"):
            exec(code, vars(self.module))

    @contextmanager
    def raising(self, kind: Callable[[str], Exception], where: str) -> Iterator[None]:
        """Turn what this file's code raises into `kind`, unless the cause lies outside it."""
        try:
            with self._reads.noting():
                yield
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None) in _MACHINE_ERRNOS:
                raise
            # These are mended outside the code, which would leave a stored failure standing.
            if isinstance(error, ImportError | FileNotFoundError | PermissionError):
                kind = UserError
            raise kind(f"{where} raised {describe(error)}") from error


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}") from None


def _words(tree: ast.AST) -> set[str]:
    """Every name that a piece of code mentions."""
    fields = ("id", "name", "asname")
    return {getattr(node, field, None) or "" for node in ast.walk(tree) for field in fields}


def require(path: Path, signature: str) -> None:
    """Refuse a file that cannot have this function, without running it."""
    if _words(_parse(path)).isdisjoint({signature.partition("(")[0], "*"}):
        raise UserError(f"{path} must define {signature}.")


def _local_imports(tree: ast.AST, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        else:
            continue
        for top in (module.split(".")[0] for module in modules):
            yield from folder.glob(f"{top}.py")
            yield from (folder / top).rglob("*.py")


def _imported(tree: ast.Module, folder: Path) -> dict[Path, ast.Module]:
    found, waiting = {}, [tree]
    while waiting:
        for file in _local_imports(waiting.pop(), folder):
            if file not in found:
                found[file] = _parse(file)
                waiting.append(found[file])
    return found


def imported_files(path: Path) -> list[Path]:
    """The modules beside a file that it imports, directly or through each other."""
    return list(_imported(_parse(path), path.resolve().parent))


def source_digest(path: Path, without: Collection[str] = ()) -> str:
    """A digest of the code in a file and in the modules beside it that it imports.

    Comments and layout do not count, nor do the functions in `without` unless the rest uses them.
    """
    tree = _parse(path)
    dropped = {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name in without}
    tree.body = [node for node in tree.body if node not in dropped.values()]
    while used := sorted(_words(tree) & dropped.keys()):
        tree.body += [dropped.pop(name) for name in used]

    folder = path.resolve().parent
    imported = _imported(tree, folder)
    code = {str(file.relative_to(folder)): ast.unparse(own) for file, own in imported.items()}
    return digest(ast.unparse(tree), code)


def named_files(value: Any) -> Iterator[Path]:
    """The existing files that options or settings name: their content is part of a fingerprint."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from named_files(item)
    elif isinstance(value, str) and os.path.isfile(value):
        yield Path(value)
