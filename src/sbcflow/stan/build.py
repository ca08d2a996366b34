"""Compile a Stan program, away from the user's files, into a cache that studies share."""

import fcntl
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.records import digest, replacing, write_text
from sbcflow.stan import sources


def compile_program(model: Model, executable: Path) -> None:
    """Write the executable, and beside it the names of its variables by block, as JSON."""
    cache = Path(os.environ.get("SBCFLOW_CACHE") or platformdirs.user_cache_path("sbcflow"))
    # An executable links to libraries in the CmdStan that built it.
    entry = (
        cache / "programs" / digest(sources.program_digest(model), str(sources.cmdstan_folder()))
    )
    entry.mkdir(parents=True, exist_ok=True)
    cached = entry / "model"
    with (entry / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if cached.exists():
            print(f"{model.stan} is compiled already.")
        else:
            print(f"Compiling {model.stan}.")
            with tempfile.TemporaryDirectory(prefix="sbcflow-") as folder:
                _compile(model, Path(folder), cached)
    for suffix in (".json", ""):
        with replacing(executable.with_suffix(suffix)) as draft:
            shutil.copy(cached.with_suffix(suffix), draft)


def _switched_on(options: dict[str, Any]) -> dict[str, Any]:
    """CmdStan takes any option that is present as on, even one that is set to false."""
    return {name: value for name, value in options.items() if value is not False}


def _compile(model: Model, folder: Path, executable: Path) -> None:
    import cmdstanpy

    assert model.stan is not None
    cmdstanpy.disable_logging()
    before = sources.program_digest(model)
    # Paths pass through make and a shell, so the user's own are kept out of the command.
    stem = re.sub(r"\W", "_", Path(model.stan).stem, flags=re.ASCII)
    stan_file = folder / f"{stem}.stan"
    stan_file.write_text(sources.read_code(Path(model.stan)), encoding="utf-8")
    links = {folder / f"include-{i}": to for i, to in enumerate(sources.include_folders(model))}
    for link, target in links.items():
        link.symlink_to(target)
    stanc_options = _switched_on(model.stanc_options) | {"include-paths": list(map(str, links))}
    cpp_options = {
        k: "true" if v is True else v for k, v in _switched_on(model.cpp_options).items()
    }
    header = None
    if model.user_header:
        header = folder / "user-header.hpp"
        header.write_text(f'#include "{Path(model.user_header).resolve()}"\n', encoding="utf-8")
        stanc_options["allow-undefined"] = True

    try:
        info = cmdstanpy.compilation.src_info(str(stan_file), stanc_options)
        built = cmdstanpy.compile_stan_file(
            stan_file, stanc_options=stanc_options, cpp_options=cpp_options, user_header=header
        )
    except ValueError as error:
        console = str(error).partition("Console:\n")[2] or str(error)
        for ours, theirs in {stan_file: Path(model.stan), **links}.items():
            console = console.replace(str(ours), str(theirs))
        if "--- Compiling C++" in console:
            console = "\n".join(re.findall(r".*(?:error|undefined reference).*", console)[:5])
        raise UserError(f"{model.stan} does not compile:\n{console.strip()[:2000]}") from None
    if sources.program_digest(model) != before:
        raise UserError(f"{model.stan} changed while it was compiling. Run the command again.")

    # Had the fingerprint missed an include, an edit to that file would leave stale fits.
    tracked = {path.resolve() for path in sources.source_files(model)}
    for included in {Path(name).resolve() for name in info["included_files"]} - tracked:
        raise UserError(f'{model.stan}: write the include of {included} as #include "name".')

    blocks = ("parameters", "transformed parameters", "generated quantities")
    write_text(executable.with_suffix(".json"), json.dumps({b: list(info[b]) for b in blocks}))
    with replacing(executable) as draft:
        shutil.copy(built, draft)
