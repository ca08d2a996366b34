"""Read the user's Python files without running them: their functions, imports and code."""

import ast
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from sbcflow.core.errors import UserError


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}") from None


def _words(tree: ast.AST) -> set[str]:
    """Every name that a piece of code mentions."""
    fields = ("id", "name", "asname")
    return {getattr(node, field, None) or "" for node in ast.walk(tree) for field in fields}


def defines(path: Path | None, name: str) -> bool:
    """Tell whether a file gives this name a value at its top level, without running it."""
    for node in _parse(path).body if path else ():
        is_function = isinstance(node, ast.FunctionDef)
        if name in ({getattr(node, "name", "")} if is_function else _words(node)):
            return True
    return False


def require(path: Path, signature: str) -> None:
    """Refuse a file that cannot have this function, without running it."""
    if _words(_parse(path)).isdisjoint({signature.partition("(")[0], "*"}):
        raise UserError(f"{path} must define {signature}.")


def _imported_names(tree: ast.AST) -> Iterator[str]:
    """The top-level modules and packages that a piece of code imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _local_imports(tree: ast.AST, folder: Path) -> Iterator[Path]:
    for name in _imported_names(tree):
        yield from folder.glob(f"{name}.py")
        yield from (folder / name).rglob("*.py")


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


def imported_packages(path: Path) -> set[str]:
    """What a file and the modules beside it import, apart from Python's own library."""
    tree = _parse(path)
    trees = [tree, *_imported(tree, path.resolve().parent).values()]
    return {name for tree in trees for name in _imported_names(tree)} - sys.stdlib_module_names


def code_of(path: Path, without: Collection[str] = ()) -> tuple[str, str, dict[str, str]]:
    """A file's path, its code, and the code of the modules beside it that it imports.

    Comments and layout do not count, nor do the functions in `without` unless the rest uses them.
    The file's path does: the same code in another folder may read other files beside it.
    """
    tree = _parse(path)
    dropped = {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name in without}
    tree.body = [node for node in tree.body if node not in dropped.values()]
    while used := sorted(_words(tree) & dropped.keys()):
        tree.body += [dropped.pop(name) for name in used]

    folder = path.resolve().parent
    imported = _imported(tree, folder)
    code = {str(file.relative_to(folder)): ast.unparse(module) for file, module in imported.items()}
    return os.path.relpath(path.resolve()), ast.unparse(tree), code


def named_files(value: Any) -> Iterator[Path]:
    """The existing files that options or settings name: their content is part of a fingerprint."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from named_files(item)
    elif isinstance(value, str) and os.path.isfile(value):
        yield Path(value)
