"""Start Snakemake on a study."""

import itertools
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sbcflow.config.fields import validate
from sbcflow.config.read import read_config
from sbcflow.config.study import Study
from sbcflow.errors import UserError
from sbcflow.interface import cmdstan
from sbcflow.interface.bundled import ROOT
from sbcflow.workflow.lifeline import tied_process
from sbcflow.workflow.writable import require_writable

if TYPE_CHECKING:
    from sbcflow.workflow.plan import Plan

_CHOOSES_CORES = re.compile(r"-[cj]|--(cores|jobs|profile|executor)\b")
_SNAKEMAKES_FOLDERS = (Path(".snakemake"), Path(".snakemake", "log"))


def prepare(path: Path) -> Study:
    """The study, with CmdStan at hand if it needs that."""
    config = read_config(path)
    try:
        study = validate(Study, config)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if any(model.stan for model in study.models.values()):
        cmdstan.activate()
    return study


def planned(path: Path) -> "Plan":
    """The study's checked plan, for work that is done without Snakemake.

    As before a run, the results folder must be the study's own, and damaged files there go.
    """
    from sbcflow.workflow.damaged import remove_damaged
    from sbcflow.workflow.layout import Layout
    from sbcflow.workflow.owner import Owner
    from sbcflow.workflow.plan import Plan

    config = prepare(path).model_dump()
    try:
        plan = Plan(config)
        plan.check()
        layout = Layout(plan)
        Owner(layout, [path]).require_free()
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    remove_damaged(layout)
    return plan


def _slurm_profile() -> str:
    """The user's or the site's own profile named `slurm`, or else the bundled one."""
    from snakemake.cli import get_profile_dir

    return "slurm" if get_profile_dir("slurm") else str(ROOT / "workflow" / "profiles" / "slurm")


def command(path: Path, arguments: Sequence[str], *, strict: bool = False) -> list[str]:
    given = list(arguments)
    for place, (previous, word) in enumerate(itertools.pairwise(["", *arguments])):
        if (previous, word) == ("--profile", "slurm"):
            given[place] = _slurm_profile()
        elif word == "--profile=slurm":
            given[place] = f"--profile={_slurm_profile()}"
    if not any(map(_CHOOSES_CORES.match, given)):
        given += ["--cores", "all"]
    start = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
    configs = [path, ROOT / "workflow" / "strict.yaml"] if strict else [path]
    return [*start, *given, "--configfile", *map(str, configs)]


def snakemake(path: Path, arguments: Sequence[str], *, strict: bool = False) -> int:
    """Run with Snakemake's output shown, and return its exit status."""
    prepare(path)
    require_writable(_SNAKEMAKES_FOLDERS)
    with tied_process(command(path, arguments, strict=strict)) as process:
        return process.wait()


def captured(path: Path, arguments: Sequence[str], *, show_progress: bool = False) -> None:
    """Run quietly, but for notes to the user. If that fails, raise with the jobs' own messages."""
    prepare(path)
    require_writable(_SNAKEMAKES_FOLDERS)
    lines = []
    with tied_process(
        command(path, arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or []:
            if line.startswith("Note: "):
                print(line, end="", file=sys.stderr, flush=True)
            elif not line.startswith("Fits: "):
                lines.append(line)
            elif show_progress:
                print(line, end="", flush=True)
        process.wait()
    if process.returncode:
        output = "".join(lines).partition("Complete log(s)")[0]
        own = re.search(r"(?ms)^Error(?::| in) (.*)", output)
        raise UserError((own[1] if own else output).strip())
