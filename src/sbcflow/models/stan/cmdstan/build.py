"""Build a Stan program, away from the user's files, into a cache that studies share."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import UserError
from sbcflow.core.locks import locked
from sbcflow.core.records import replacing
from sbcflow.models.stan import sources
from sbcflow.models.stan.cmdstan.install import cache_folder, cmdstan_folder
from sbcflow.models.stan.declared import OUTPUT_BLOCKS, Declarations
from sbcflow.models.stan.syntax import queries
from sbcflow.models.stan.syntax.source import whole_program

# What CmdStan builds in its own folder for the first program with some options, such as threads.
_SHARED_PARTS = """
sbcflow-shared-parts: $(CMDSTAN_MAIN_O) $(PRECOMPILED_MODEL_HEADER)
sbcflow-shared-parts: $(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)
-include $(CMDSTAN_MAIN_O:.o=.d) $(PRECOMPILED_MODEL_HEADER:.hpp.gch=.d)
"""


def _starts(executable: Path) -> bool:
    """Tell whether a cached program can be used. One that was cut short crashes as it is loaded."""
    try:
        return subprocess.run([executable, "info"], capture_output=True).returncode == 0
    except OSError:
        return False


def cached_programs() -> Path:
    return cache_folder() / "programs"


def place_in_cache(name: str) -> Path:
    return cached_programs() / name / "model"


def cached_executable(entry: ModelEntry, name: str, is_unchanged: Callable[[], bool]) -> Path:
    """Give the executable that the cache holds under this name, and build it if it is missing."""
    cached = place_in_cache(name)
    with locked(cached.with_name("lock")):
        if _starts(cached):
            print(f"{entry.stan} is compiled already.")
            return cached
        print(f"Compiling {entry.stan}.")
        with replacing(cached) as draft:
            _build(entry, draft)
            if not is_unchanged():
                raise UserError(
                    f"{entry.stan} changed while it was compiling. Run the command again."
                )
    return cached


def _switched_on(options: dict[str, Any]) -> dict[str, Any]:
    """CmdStan's makefile treats any value, even `false`, as on, so false options are left out."""
    return {name: value for name, value in options.items() if value is not False}


def _cause_in(console: str) -> str:
    """Pick from make's console the errors of a compiler or the linker, or else the last lines."""
    if stanc := re.search(r"(?s)(Syntax|Semantic) error.*", console):
        return stanc[0]
    errors = re.findall(r".*(?:\berror:|undefined reference|cannot find).*", console)[:5]
    # Make echoes each command, and one of those is long enough to crowd out the cause.
    return "\n".join(errors or [line[:300] for line in console.splitlines() if line.strip()][-5:])


@contextmanager
def _staged(entry: ModelEntry) -> Iterator[tuple[Path, Path]]:
    """Give a copy of the program, and a folder of its includes. Errors name the originals.

    Paths pass through make and a shell, so the user's are kept out of the command.
    """
    original = Path(str(entry.stan))
    stem = re.sub(r"\W", "_", original.stem, flags=re.ASCII)
    with tempfile.TemporaryDirectory() as folder, sources.copied_includes(entry) as includes:
        stan_file = Path(folder, f"{stem}.stan")
        stan_file.write_text(sources.main_code(entry), encoding="utf-8")
        try:
            yield stan_file, includes
        except ValueError as error:
            _, _, from_make = str(error).partition("Console:\n")
            console = _cause_in(from_make.partition("\nCommand [")[0]) or str(error)
            copies = {f"{includes}/{k}": path for k, path in sources.included_files(entry).items()}
            for ours, theirs in (copies | {stan_file: original, includes: original.parent}).items():
                console = console.replace(str(ours), str(theirs))
            raise UserError(f"{entry.stan} does not compile:\n{console.strip()[:2000]}") from None


def declarations(entry: ModelEntry) -> Declarations:
    """Ask stanc for the variables of each block. That takes a moment, and builds nothing."""
    with _staged(entry) as (stan_file, includes):
        options = ["--info", "--allow-undefined", f"--include-paths={includes}"]
        stanc = cmdstan_folder() / "bin" / "stanc"
        run = subprocess.run([stanc, *options, stan_file], capture_output=True, errors="replace")
        if run.returncode:
            raise ValueError(run.stderr)
    info = json.loads(run.stdout)
    blocks = {block: info[block] for block in ("inputs", *OUTPUT_BLOCKS)}
    texts = queries.declarations(whole_program(entry))
    for variables in blocks.values():
        for name, declared in variables.items():
            declared["text"] = texts.get(name, "")
    return blocks


def _build_shared_parts(cpp_options: dict[str, Any]) -> None:
    """Build, one process at a time, the files that two programs' builds would otherwise both write.

    A failure here is met again when the program is built, and is reported then.
    """
    makefile = cmdstan_folder() / "makefile"
    if not os.access(makefile, os.W_OK):  # nothing can be built in a site's read-only CmdStan
        return
    options = [f"{name}={value}" for name, value in cpp_options.items()]
    make = [os.environ.get("MAKE", "make"), "-f", "makefile", "-f", "-", *options]
    with locked(makefile):
        subprocess.run(
            [*make, "sbcflow-shared-parts"],
            input=_SHARED_PARTS.encode(),
            cwd=makefile.parent,
            capture_output=True,
        )


def _build(entry: ModelEntry, executable: Path) -> None:
    import cmdstanpy  # it takes half a second, which only this job need pay

    cmdstanpy.disable_logging()
    cpp = {k: "true" if v is True else v for k, v in _switched_on(entry.cpp_options).items()}
    _build_shared_parts(cpp)
    with _staged(entry) as (stan_file, includes):
        header = stan_file.with_name("user-header.hpp") if entry.user_header else None
        if header and entry.user_header:
            header.write_text(f'#include "{Path(entry.user_header).resolve()}"\n', encoding="utf-8")
        stanc = _switched_on(entry.stanc_options) | {"include-paths": [str(includes)]}
        built = cmdstanpy.compile_stan_file(
            stan_file, stanc_options=stanc, cpp_options=cpp, user_header=header
        )
        shutil.copy(built, executable)
