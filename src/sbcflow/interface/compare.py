"""`sbcflow compare`: from a program and its data to a verdict, with an answer at each stage."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbcflow.calibration.stored import read_table
from sbcflow.config.posterior import twin_name
from sbcflow.core.errors import UserError
from sbcflow.core.records import fingerprint, write_text
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import tidy_dict
from sbcflow.core.writable import require_writable
from sbcflow.fit.watch import Watch
from sbcflow.interface import launch
from sbcflow.interface.derived_study import (
    APPROXIMATIONS,
    FIRST_LOOK,
    DerivedStudy,
    GridBlock,
    name_for,
)
from sbcflow.interface.observed import Observed
from sbcflow.interface.results import Results, load
from sbcflow.models.opening import write_program
from sbcflow.observed.reference import reference_for
from sbcflow.report.text import model_check_text, summary_text
from sbcflow.workflow.closing import show_places

_HEADING = "# `sbcflow compare` wrote this ({}). Edit it as you like, and run: sbcflow run {}\n"
_LEAST_TRUTHS = 100  # fewer could give no pass


class _Comparison:
    """It writes the study's file anew for each stage, with the blocks that are possible."""

    def __init__(self, study: DerivedStudy, simulations: int | None, *, is_quiet: bool) -> None:
        self._study, self._simulations, self._is_quiet = study, simulations, is_quiet
        self._name = name_for(study.program)
        self.file, self.folder = Path(f"{self._name}.yaml"), Path("results", self._name)

    def _say(self, text: str) -> None:
        if not self._is_quiet:
            print(f"\n{text.rstrip()}", flush=True)

    def _with_heading(self, text: str) -> str:
        return _HEADING.format(fingerprint(text)[:8], self.file) + text

    def _require_own_file(self) -> None:
        """The heading has a fingerprint of the rest, by which an edit is seen."""
        if self.file.exists():
            text = self.file.read_text(encoding="utf-8", errors="replace")
            if text != self._with_heading(text.partition("\n")[2]):
                raise UserError(
                    f"{self.file} has your own writing in it, and would be replaced. Run it with "
                    f"`sbcflow run {self.file}`, or move it away."
                )

    def _run(self, *targets: str) -> None:
        self._require_own_file()
        write_text(self.file, self._with_heading(self._study.text(self._name)))
        if targets:
            launch.captured(self.file, targets, show_progress=not self._is_quiet)

    def _block(self, *, posterior: bool, most: int | None = None) -> GridBlock:
        wanted = self._simulations or FIRST_LOOK
        return GridBlock(posterior, min(wanted, most or wanted), not self._simulations)

    def _note(self, note: str) -> None:
        self._study.notes.append(note)
        self._say(textwrap.fill(note, 98, break_on_hyphens=False, break_long_words=False))

    def _leave_out(self, kind: str, reason: str) -> None:
        self._note(f"There is no {kind}: {reason}")

    def _on_observed_data(self) -> None:
        self._study.blocks = [self._block(posterior=True)]
        self._say(f"Fitting {self._study.data}. A program's first run compiles it, in about 30 s.")
        # The program of posterior SBC is compiled beside the model, on a core that would be idle.
        self._run("observed", "derived", *["programs"] * (not self._study.against_posterior_sbc))
        self._say(Observed(self.folder).answer())

    def _posterior_block(self) -> GridBlock | None:
        if self._study.against_posterior_sbc:
            self._leave_out("posterior SBC", self._study.against_posterior_sbc)
            return None
        reference = reference_for(launch.laid_out(self.file), self._name, Watch(None))
        assert reference is not None
        if reference.trouble:
            remedy = "Name a more careful algorithm as the model's `reference` in the study."
            self._leave_out(
                "posterior SBC", f"it needs the reference, but {reference.trouble}. {remedy}"
            )
        elif reference.most_truths < min(_LEAST_TRUTHS, self._simulations or _LEAST_TRUTHS):
            held = f"the reference holds only {reference.most_truths} independent truths."
            self._leave_out("posterior SBC", held)
        else:
            return self._block(posterior=True, most=reference.most_truths)
        return None

    def _calibrate(self, block: GridBlock, *, is_last: bool) -> None:
        self._study.blocks.append(block)
        self._say(
            "Posterior SBC, on datasets like yours:"
            if block.posterior
            else "Prior SBC, on all the datasets that the prior allows:"
        )
        # These targets end well even if some algorithm fails on every dataset.
        at_last = [str(self.folder / "report.html"), "observed"]
        self._run(*(at_last if is_last else ["aggregate", "model_check"]))
        model = twin_name(self._name) if block.posterior else self._name
        tables = (read_table(self.folder, n) for n in ("model_check", "summary", "recommendation"))
        checks, *verdicts = (table[table["model"] == model] for table in tables)
        self._say(f"The model check:\n{model_check_text(checks)}\n{summary_text(*verdicts)}")

    def run(self) -> bool:
        """Go through the stages, and tell whether there was any SBC."""
        require_writable([Path()])
        self._require_own_file()
        study = self._study
        self._on_observed_data()
        for assumption in study.model.assumptions():
            self._note(assumption)
        posterior = self._posterior_block()
        study.blocks = []
        if posterior:
            self._calibrate(posterior, is_last=bool(study.against_prior_sbc))
        if not study.against_prior_sbc:
            self._calibrate(self._block(posterior=False), is_last=True)
        elif not study.refusal("replicate"):
            self._leave_out("prior SBC", study.against_prior_sbc)
        has_verdicts = bool(study.blocks)
        study.blocks = study.blocks or [self._block(posterior=True)]
        self._run()
        if not self._is_quiet:
            show_places(self.folder)
            print(f"{'Study:':10}{self.file}, to edit and run again with `sbcflow run {self.file}`")
        return has_verdicts


def _holds_words(value: Any) -> bool:
    items = list(value) if np.iterable(value) and not isinstance(value, str) else []
    return bool(items) and all(isinstance(item, str) for item in items)


def _as_file(data: Mapping[str, Any] | pd.DataFrame, program: Path) -> Path:
    """Write data beside the study, under a name that no other data can have."""
    words = {name: list(value) for name, value in data.items() if _holds_words(value)}
    text = values_as_json(tidy_dict({k: v for k, v in data.items() if k not in words}, "data"))
    if words:
        text = json.dumps(json.loads(text) | words)
    write_text(path := Path(f"{name_for(program)}-{fingerprint(text)[:8]}.json"), text)
    return path


def compare(
    model: str | os.PathLike[str] | object,
    data: str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame | None = None,
    *,
    algorithms: str | Sequence[str] = APPROXIMATIONS,
    simulations: int | None = None,
    progress: bool = True,
) -> Results | Observed:
    """Find out which algorithms can be trusted on a program and its data, with no simulator.

    `model` is a file, a PyMC or Bambi model, which holds its own data, or a function like a file's
    `model`. The result is the study's `Results`, whose `observed` has the fits to the data. If no
    SBC was possible, it is only those fits. By default each cell stops once it is settled.
    """
    if simulations is not None and simulations < 1:
        raise UserError(f"simulations must be at least 1, but is {simulations}.")
    if not isinstance(model, str | os.PathLike):
        program = write_program(model, has_data=data is not None)
    elif data is None:
        raise UserError(f"{model} needs its data, as the second argument.")
    else:
        program = Path(model)
    names = algorithms.replace(",", " ").split() if isinstance(algorithms, str) else algorithms
    given = {} if data is None else data
    file = Path(given) if isinstance(given, str | os.PathLike) else _as_file(given, program)
    comparison = _Comparison(DerivedStudy(program, file, names), simulations, is_quiet=not progress)
    return load(comparison.folder) if comparison.run() else Observed(comparison.folder)
