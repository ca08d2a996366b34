"""Whose a results folder is, so that a study replaces neither another's results nor a user's files.

`work/owner.json` names the config file that owns the folder, and says whether that ran last. Its
path is relative to the folder, so a project can be moved or copied whole.
"""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sbcflow.config.read import read_config
from sbcflow.core import lifeline
from sbcflow.core.errors import UserError, listed
from sbcflow.core.records import write_text
from sbcflow.study.layout import Layout
from sbcflow.study.names import CHOICE_FILES, MODEL_CHECK_FILES, OBSERVED_FILES, TABLES
from sbcflow.study.plan import Plan

DICT_PREFIX = "sbcflow-dict-"
"""A study that is given as a dict is run from a temporary file whose name starts so."""

# Only sbcflow leaves these. Folders from its first release have no owner.json.
_TRACES = (
    *("work/owner.json", "work/lock", "work/partial/lock", "work/programs/*/model"),
    *("store/*/*.fits", "store/observed/*/*.fits", "store/reads", "inspect/*/*/N*/[0-9]*"),
)
# A run writes or removes these, and nothing else, at the top of its folder.
_WRITTEN = {
    *(*TABLES, *CHOICE_FILES, *MODEL_CHECK_FILES, *OBSERVED_FILES, "report.html"),
    *("derived", "figures", "inspect", "logs", "observed", "partial", "store", "work"),
}
_NO_EFFECT_ON_THE_STUDY = dict.fromkeys(["resources", "batch_size", "strict"])


def _read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object. A file that is missing or damaged gives an empty one."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _is_same_place(first: Path, second: Path) -> bool:
    """Comparing the paths would miss links, and file systems that ignore case."""
    return first.exists() and second.exists() and first.samefile(second)


def _name_in(config_file: Path) -> str | None:
    """Give the study's name, if the file can be read and has one."""
    with suppress(UserError):
        if (name := read_config(config_file).get("name")) is not None:
            return str(name)
    return None


class Owner:
    """One study's claim on its results folder."""

    def __init__(self, layout: Layout, config_files: Iterable[Path]) -> None:
        self._layout, self._folder = layout, layout.folder
        self._record = layout.work / "owner.json"
        # The study's file is the last that gives a name. The one that `--strict` adds gives none.
        named = [f for f in config_files if not f.name.startswith(DICT_PREFIX) and _name_in(f)]
        self._file = named[-1] if named else None
        recorded = _read_json(self._record)
        name = recorded.get("file")
        self._owner = (self._folder.resolve() / name).resolve() if name else None
        self._is_owner = self._file and self._owner and _is_same_place(self._file, self._owner)
        self._ran_last = self._is_owner and recorded.get("ran_last")

    def _provenance(self) -> dict[str, Any]:
        provenance = _read_json(self._folder / "provenance.json")
        return provenance if {"format_version", "config", "cells"} <= provenance.keys() else {}

    def _users_files(self) -> list[str]:
        """List what a run would overwrite in a folder that sbcflow has never used."""
        if any(any(self._folder.glob(trace)) for trace in _TRACES) or self._provenance():
            return []
        found = sorted(path for path in self._folder.glob("*") if path.name.casefold() in _WRITTEN)
        return [path.name for path in found if not path.is_dir() or any(path.iterdir())]

    def require_free(self) -> None:
        """Refuse a folder that holds the user's own files, or another config file's results."""
        for path in (self._folder.parent, self._folder):
            if os.path.lexists(path) and not path.is_dir():
                raise UserError(f"{path} must be a folder, for the results. Move it away.")
        if names := self._users_files():
            raise UserError(
                f"{self._folder} holds {listed(names, 3)}, which sbcflow did not write and would "
                "replace. Give the study another `name`, or move that folder."
            )
        if self._file and self._owner and not self._is_owner:
            name = _name_in(self._owner)
            if name and _is_same_place(self._folder.parent / name, self._folder):
                raise UserError(
                    f"{self._folder} holds the results of {os.path.relpath(self._owner)}. "
                    "Give one of the two studies another `name`, or delete that folder."
                )

    def _replaces_another_study(self) -> bool:
        plan, earlier = self._layout.plan, self._provenance()
        is_current = self._layout.stamp(self._layout.fingerprints.tables).exists()
        if self._ran_last or not earlier or is_current:
            return False
        try:
            config = Plan(earlier["config"]).resolved_config()  # with this release's defaults
        except UserError:
            return True
        return config | _NO_EFFECT_ON_THE_STUDY != plan.resolved_config() | _NO_EFFECT_ON_THE_STUDY

    def claim(self) -> None:
        """Note who runs now. A study given as a dict leaves the folder to the file that has it."""
        if self._replaces_another_study():
            note = (
                f"Note: {self._folder} held the tables of a different study with the same name. "
                "They are replaced, and its fits stay in the store."
            )
            print(note, file=sys.stderr)
            lifeline.send("note", note)
        if not self._ran_last:
            owner = self._file or self._owner
            name = owner and os.path.relpath(owner.resolve(), self._folder.resolve())
            write_text(self._record, json.dumps({"file": name, "ran_last": bool(self._file)}))
