"""Compile a Stan program, away from the user's files, into a cache that studies share."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.locks import locked
from sbcflow.records import replacing, write_text
from sbcflow.simulate.declared import OUTPUT_BLOCKS, Declarations
from sbcflow.stan import sources
from sbcflow.stan.includes import readable_includes

# What CmdStan builds in its own folder for the first program with some options, such as threads.
_SHARED_PARTS = """
sbcflow-shared-parts: $(CMDSTAN_MAIN_O) $(PRECOMPILED_MODEL_HEADER)
sbcflow-shared-parts: $(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)
-include $(CMDSTAN_MAIN_O:.o=.d) $(PRECOMPILED_MODEL_HEADER:.hpp.gch=.d)
"""


def cache_folder() -> Path:
    return Path(os.environ.get("SBCFLOW_CACHE") or platformdirs.user_cache_path("sbcflow"))


def compile_program(model: Model, executable: Path) -> None:
    """Write the executable, and beside it its declarations, as JSON."""
    write_text(executable.with_suffix(".json"), json.dumps(declarations(model)))
    cached = cache_folder() / "programs" / sources.executable_digest(model) / "model"
    with locked(cached.with_name("lock")):
        if _starts(cached):
            print(f"{model.stan} is compiled already.")
        else:
            print(f"Compiling {model.stan}.")
            _compile(model, cached)
    with replacing(executable) as draft:
        shutil.copy(cached, draft)
        write_text(executable.with_suffix(".size"), str(draft.stat().st_size))


def _starts(executable: Path) -> bool:
    """Whether a cached program can be used. One that was cut short crashes as it is loaded."""
    try:
        return subprocess.run([executable, "info"], capture_output=True).returncode == 0
    except OSError:
        return False


def is_whole_program(executable: Path) -> bool:
    """Whether the files that `compile_program` wrote are complete. This runs nothing."""
    try:
        json.loads(executable.with_suffix(".json").read_bytes())
        return executable.stat().st_size == int(executable.with_suffix(".size").read_bytes())
    except (FileNotFoundError, ValueError):
        return False


def _switched_on(options: dict[str, Any]) -> dict[str, Any]:
    """CmdStan takes any option that is present as on, even one that is set to false."""
    return {name: value for name, value in options.items() if value is not False}


@contextmanager
def _staged(model: Model) -> Iterator[tuple[Path, list[str], dict[Path, Path]]]:
    """A copy of the program, and links to its include folders; errors name the user's own paths.

    Paths pass through make and a shell, so the user's are kept out of the command. The third
    value gives the original of each included file that had to be copied too.
    """
    assert model.stan is not None
    with (
        tempfile.TemporaryDirectory(prefix="sbcflow-") as name,
        readable_includes(model) as (include_folders, originals),
    ):
        folder, stem = Path(name), re.sub(r"\W", "_", Path(model.stan).stem, flags=re.ASCII)
        stan_file = folder / f"{stem}.stan"
        stan_file.write_text(sources.read_code(Path(model.stan)), encoding="utf-8")
        links = {folder / f"include-{i}": to for i, to in enumerate(include_folders)}
        for link, target in links.items():
            link.symlink_to(target)
        try:
            yield stan_file, list(map(str, links)), originals
        except ValueError as error:
            console = str(error).partition("Console:\n")[2] or str(error)
            for ours, theirs in {stan_file: Path(model.stan), **links}.items():
                console = console.replace(str(ours), str(theirs))
            for name, original in sources.included_files(model).items() if originals else []:
                console = console.replace(f"{include_folders[0]}/{name}", str(original))
            if "--- Compiling C++" in console:
                console = "\n".join(re.findall(r".*(?:error|undefined reference).*", console)[:5])
            raise UserError(f"{model.stan} does not compile:\n{console.strip()[:2000]}") from None


def declarations(model: Model) -> Declarations:
    """The variables of each block, which stanc gives in a moment, with no C++ compiled."""
    with _staged(model) as (stan_file, folders, originals):
        options = ["--info", "--allow-undefined", f"--include-paths={','.join(folders)}"]
        stanc = sources.cmdstan_folder() / "bin" / "stanc"
        run = subprocess.run([stanc, *options, stan_file], capture_output=True, errors="replace")
        if run.returncode:
            raise ValueError(run.stderr)
        info = json.loads(run.stdout)
        # Had the fingerprint missed an include, an edit to that file would leave stale fits.
        tracked = {path.resolve() for path in sources.source_files(model)} | originals.keys()
        for included in {Path(name).resolve() for name in info["included_files"]} - tracked:
            raise UserError(f'{model.stan}: write the include of {included} as #include "name".')
    blocks = {block: info[block] for block in ("inputs", *OUTPUT_BLOCKS)}
    for variables in blocks.values():
        for name, declared in variables.items():
            declared["text"] = sources.declaration(model, name)
    return blocks


def _build_shared_parts(cpp_options: dict[str, Any]) -> None:
    """Build, one process at a time, the files that two compilations would otherwise both write.

    A failure here is met again when the program is compiled, and is reported then.
    """
    makefile = sources.cmdstan_folder() / "makefile"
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


def _compile(model: Model, executable: Path) -> None:
    import cmdstanpy

    before = sources.program_digest(model)
    cmdstanpy.disable_logging()
    cpp = {k: "true" if v is True else v for k, v in _switched_on(model.cpp_options).items()}
    _build_shared_parts(cpp)
    with _staged(model) as (stan_file, folders, _):
        header = stan_file.with_name("user-header.hpp") if model.user_header else None
        if header and model.user_header:
            header.write_text(f'#include "{Path(model.user_header).resolve()}"\n', encoding="utf-8")
        stanc = _switched_on(model.stanc_options) | {"include-paths": folders}
        built = cmdstanpy.compile_stan_file(
            stan_file, stanc_options=stanc, cpp_options=cpp, user_header=header
        )
        if sources.program_digest(model) != before:
            raise UserError(f"{model.stan} changed while it was compiling. Run the command again.")
        with replacing(executable) as draft:
            shutil.copy(built, draft)
