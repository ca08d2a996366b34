"""Tell whether a command of Snakemake's has left a study's results current.

Many of its options and targets end well and make nothing, and the results on disk may then be those
of an earlier form of the study.
"""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from snakemake.cli import parse_args, parse_config

from sbcflow.core.errors import UserError
from sbcflow.interface import launch
from sbcflow.study.layout import Layout
from sbcflow.study.outdated import outdated_outputs
from sbcflow.workflow.rules import merged_config


class Invocation:
    """Make this before the command runs, and ask for `current_folder` after it."""

    def __init__(self, path: Path, arguments: Sequence[str], *, strict: bool = False) -> None:
        launch.prepare(path)
        words = launch.command(path, arguments, strict=strict)
        options = parse_args(words[words.index("--snakefile") :])[1]
        if options.dryrun or options.touch:
            raise UserError("a dry run makes no results, so there would be none to give or judge.")
        self.config = merged_config(options.configfile, parse_config(options.config))
        self._working_folder = Path(options.directory or ".").absolute()
        self._layout = self._planned()
        self._last_start = self._start()

    def _planned(self, *, is_frozen: bool = False) -> Layout:
        with chdir(self._working_folder):
            return Layout(self.config, is_frozen=is_frozen)

    def _start(self) -> int | None:
        """Each run that does any work begins by writing this file anew."""
        path = self._working_folder / self._layout.config
        return path.stat().st_mtime_ns if path.exists() else None

    def current_folder(self, table: str) -> Path:
        """Give the results folder, or raise if the named table there is missing or outdated."""
        layout = self._planned(is_frozen=self._start() != self._last_start)
        with chdir(self._working_folder):
            path = layout.folder / table
            if not path.exists() or path in outdated_outputs(layout):
                raise UserError(f"this command did not make a current {path}.")
        return self._working_folder / layout.folder
