"""What a compiled Stan program is made from. Planning uses this, so it runs no compiler."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.records import digest

_INCLUDE = re.compile(r'#\s*include\s*(?:"([^"]+)"|<([^>]+)>|(\S+))')


def cmdstan_folder() -> Path:
    if "CMDSTAN" not in os.environ:
        raise UserError("CmdStan was not found. Use `sbcflow run` or ./run, or set CMDSTAN.")
    return Path(os.environ["CMDSTAN"])


def cmdstan_version() -> str:
    makefile = cmdstan_folder() / "makefile"
    found = makefile.exists() and re.search(r"(?m)^CMDSTAN_VERSION := (\S+)", makefile.read_text())
    if not found:
        raise UserError(f"CMDSTAN names {cmdstan_folder()}, which holds no CmdStan.")
    return found[1]


def read_code(path: Path) -> str:
    # Only comments can hold bytes that are not UTF-8, so replacing them changes nothing.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def include_folders(model: Model) -> list[Path]:
    """Where stanc looks for an `#include`, in order."""
    assert model.stan is not None
    given = cast(list[str], model.stanc_options.get("include-paths", []))
    return [*(Path(folder).resolve() for folder in given), Path(model.stan).resolve().parent]


def _includes(path: Path, folders: list[Path] | None) -> Iterator[tuple[str, Path]]:
    """The names and files that `path` includes from `folders` or, as in C++, from beside itself."""
    for groups in _INCLUDE.findall(read_code(path)):
        name = "".join(groups)
        # stanc joins even a name that starts with a slash to its folders.
        places = [Path(f"{folder}/{name}") for folder in folders or []] or [path.parent / name]
        if found := next((place.resolve() for place in places if place.is_file()), None):
            yield name, found


def _with_includes(path: Path, folders: list[Path] | None) -> list[Path]:
    """A file and all that it includes, at any depth."""
    files = [path]
    for file in files:
        for _, found in _includes(file, folders):
            if found not in files:
                files.append(found)
    return files


def included_files(model: Model) -> dict[str, Path]:
    """The Stan files that a program includes at any depth, by their names in `#include`."""
    assert model.stan is not None
    folders = include_folders(model)
    files = _with_includes(Path(model.stan), folders)
    return {name: found for file in files for name, found in _includes(file, folders)}


def source_files(model: Model) -> list[Path]:
    assert model.stan is not None
    header = _with_includes(Path(model.user_header), None) if model.user_header else []
    return _with_includes(Path(model.stan), include_folders(model)) + header


def declaration(model: Model, name: str) -> str:
    """The text that declares a variable, such as `real<lower=0> tau`; stanc gives no bounds."""
    code = "\n".join(map(read_code, source_files(model)))
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", code)
    code = re.sub(r"(?s)^.*?\bdata\s*\{", "", code, count=1)  # functions may use the same names
    found = re.search(rf"[^;{{}}]*[\s,\]>)]{name}\s*(?=[;=]|,\s*\w+\s*[;,])", code)
    return " ".join(found[0].split()) if found else ""


def is_positive(model: Model, name: str) -> bool:
    """Whether a variable is declared with a lower bound and no upper one."""
    text = declaration(model, name)
    return "positive_ordered" in text or bool(
        re.search(r"<\s*lower\b", text) and "upper" not in text
    )


def program_digest(model: Model) -> str:
    assert model.stan is not None
    local = cmdstan_folder() / "make" / "local"
    flags = local.read_text() if local.exists() else ""
    return digest(
        Path(model.stan).stem,  # it names the C++ namespace, which a header may use
        [read_code(file) for file in source_files(model)],
        {name: value for name, value in model.stanc_options.items() if name != "include-paths"},
        model.cpp_options,
        cmdstan_version(),
        [line for line in flags.splitlines() if not line.startswith("TBB_")],  # those are paths
    )


def executable_digest(model: Model) -> str:
    """An executable also depends on where CmdStan is, since it links to libraries there."""
    return digest(program_digest(model), str(cmdstan_folder()))
