"""Start Snakemake on a study."""

import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sbcflow.config.fields import validate
from sbcflow.config.read import read_config
from sbcflow.config.study import Study
from sbcflow.core.bundled import ROOT
from sbcflow.core.errors import UserError, blaming
from sbcflow.core.lifeline import Topic, run_tied
from sbcflow.core.writable import require_writable
from sbcflow.models.opening import open_model
from sbcflow.study.checks import check_study
from sbcflow.study.damaged import remove_damaged
from sbcflow.study.layout import Layout
from sbcflow.study.owner import Owner

_CHOOSES_CORES = re.compile(r"-[cj]|--(cores|jobs|profile|executor)\b")
_SNAKEMAKES_FOLDERS = (Path(".snakemake"), Path(".snakemake", "log"))


def prepare(path: Path) -> Study:
    """Read the study, and install what its models' libraries need, such as CmdStan."""
    config = read_config(path)
    with blaming(path):
        study = validate(Study, config)
    for entry in study.models.values():
        open_model(entry, Path()).install()
    return study


def laid_out(path: Path) -> Layout:
    """Plan and check the study, for work that is done without Snakemake.

    As before a run, the results folder must be the study's own, and damaged files there go.
    """
    config = prepare(path).model_dump()
    with blaming(path):
        check_study(layout := Layout(config))
        Owner(layout, [path]).require_free()
    remove_damaged(layout)
    return layout


def _slurm_profile() -> str:
    """Choose the user's or the site's own profile named `slurm`, or else the bundled one."""
    from snakemake.cli import get_profile_dir  # it takes most of a second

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
    return run_tied(command(path, arguments, strict=strict))


def quietly(words: Sequence[str], *, show_progress: bool = False) -> dict[Topic, list[str]]:
    """Run sbcflow or Snakemake with only its notes shown, and give all that it sent, by topic.

    If it fails, this raises with its own messages, or else with all of its output.
    """
    sent: dict[Topic, list[str]] = {}

    def hear(topic: Topic, text: str) -> None:
        sent.setdefault(topic, []).append(text)
        if topic == "note":
            print(text, file=sys.stderr, flush=True)
        elif topic == "progress" and show_progress:
            print(text, flush=True)

    with tempfile.TemporaryFile("w+", errors="replace") as output:
        if run_tied(words, hear, stdout=output, stderr=subprocess.STDOUT):
            output.seek(0)
            raise UserError("\n".join(sent.get("error", [])) or output.read().strip())
    return sent


def captured(path: Path, arguments: Sequence[str], *, show_progress: bool = False) -> None:
    """Run Snakemake on a study `quietly`."""
    prepare(path)
    require_writable(_SNAKEMAKES_FOLDERS)
    quietly(command(path, arguments), show_progress=show_progress)
