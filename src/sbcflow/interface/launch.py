"""Start Snakemake on a study."""

import itertools
import re
import signal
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

if TYPE_CHECKING:
    from sbcflow.workflow.plan import Plan

_CHOOSES_CORES = re.compile(r"-[cj]|--(cores|jobs|profile|executor)\b")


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
    """The study's checked plan, for work that is done without Snakemake."""
    from sbcflow.workflow.plan import Plan

    config = prepare(path).model_dump()
    try:
        plan = Plan(config)
        plan.check()
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return plan


def command(path: Path, arguments: Sequence[str], *, strict: bool = False) -> list[str]:
    given = list(arguments)
    for place, pair in enumerate(itertools.pairwise(arguments), 1):
        if pair == ("--profile", "slurm") and not Path("slurm").exists():
            given[place] = str(ROOT / "workflow" / "profiles" / "slurm")
    if not any(map(_CHOOSES_CORES.match, given)):
        given += ["--cores", "all"]
    start = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
    configs = [path, ROOT / "workflow" / "strict.yaml"] if strict else [path]
    return [*start, *given, "--configfile", *map(str, configs)]


def results_folder(path: Path, arguments: Sequence[str]) -> Path:
    renamed = [word.removeprefix("name=") for word in arguments if word.startswith("name=")]
    return Path("results", [str(read_config(path)["name"]), *renamed][-1])


def snakemake(path: Path, arguments: Sequence[str], *, strict: bool = False) -> int:
    prepare(path)
    with subprocess.Popen(command(path, arguments, strict=strict)) as process:
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Snakemake has it too, and tidies up
        return process.wait()


def captured(path: Path, arguments: Sequence[str], *, show_progress: bool = False) -> None:
    """Run quietly. If that fails, raise with the jobs' own messages."""
    prepare(path)
    lines = []
    with subprocess.Popen(
        command(path, arguments), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or []:
            if not line.startswith("Fits: "):
                lines.append(line)
            elif show_progress:
                print(line, end="", flush=True)
    if process.returncode:
        output = "".join(lines).partition("Complete log(s)")[0]
        own = re.search(r"(?ms)^Error(?::| in) (.*)", output)
        raise UserError((own[1] if own else output).strip())
