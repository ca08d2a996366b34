"""The study of a program and its observed data, as `compare` and `init` write it."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import jinja2

from sbcflow.core.errors import NotDerivable, UserError
from sbcflow.models.derivation import Derivation, Part
from sbcflow.models.model import Model
from sbcflow.models.opening import open_program, program_key
from sbcflow.simulate.width import is_very_wide

APPROXIMATIONS = ("meanfield", "fullrank", "laplace", "pathfinder")
FIRST_LOOK = 200
"""The cap on each cell's simulations."""
_TEMPLATE = Path(__file__).parent / "starter" / "derived.jinja"
_LONGEST_NAME = 40


class GridBlock(NamedTuple):
    posterior: bool
    simulations: int = FIRST_LOOK
    is_auto: bool = True


def name_for(program: Path) -> str:
    """Make a study's name from its program's."""
    return re.sub(r"[^\w.-]+", "_", program.stem).lstrip(".-")[:_LONGEST_NAME] or "model"


@dataclass
class DerivedStudy:
    program: Path
    data: Path
    algorithms: Sequence[str] = APPROXIMATIONS
    blocks: list[GridBlock] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why a kind of SBC is left out."""

    def __post_init__(self) -> None:
        if missing := [path for path in (self.program, self.data) if not path.is_file()]:
            raise UserError(f"no file '{missing[0]}'.")
        if self.program.suffix.lower() in (".json", ".r", ".rdump"):
            raise UserError(f"{self.program} is a file of data. Give the program first.")

    @cached_property
    def model(self) -> Model:
        model = open_program(self.program, self.data)
        model.install()
        return model

    @property
    def _derivation(self) -> Derivation:
        assert self.model.derivation is not None
        return self.model.derivation

    def refusal(self, *parts: Part) -> NotDerivable | None:
        return next(filter(None, map(self._derivation.refusal, parts)), None)

    @cached_property
    def against_posterior_sbc(self) -> str:
        return str(self.refusal("replicate", "joined") or "")

    @cached_property
    def against_prior_sbc(self) -> str:
        if refusal := self.refusal("replicate", "prior"):
            return f"{refusal.cause}."
        if is_very_wide(self._derivation, self.model.given_data):
            return "the prior is so wide that most of its datasets are nothing like yours."
        return ""

    def text(self, name: str, folder: Path = Path()) -> str:
        """Write the study's file, to be run in `folder`."""
        environment = jinja2.Environment()
        environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
        return (
            environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
                name=name,
                program_key=program_key(self.program),
                program=os.path.relpath(self.program, folder),
                data=os.path.relpath(self.data, folder),
                algorithms=list(self.algorithms),
                careful=f"{self.model.settings['advi'].own_name('grad_samples')}: 10",
                blocks=self.blocks,
                notes=[" ".join(note.split()) for note in self.notes],
            )
            + "\n"
        )
