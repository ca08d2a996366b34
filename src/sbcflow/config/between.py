"""Give each model of a `between` block a candidate, which is fitted as any other model is.

A candidate has its model's program. Its datasets come from all the block's models, at random.
"""

from typing import NamedTuple

from sbcflow.config.grid import Cell, Size, with_size
from sbcflow.config.study import Study
from sbcflow.core.errors import UserError, unknown
from sbcflow.core.records import fingerprint

_MOST_BYTES_IN_A_LABEL = 40


def label_of(between: tuple[str, ...]) -> str:
    """Name some models together, as in `pooled+varying`. No name in a config has a `+`."""
    return "+".join(between)


class Candidate(NamedTuple):
    """One model, as one of those that a block chooses between."""

    model: str
    between: tuple[str, ...]

    @property
    def name(self) -> str:
        """Its name among the study's models, such as `pooled@pooled+varying`."""
        label = label_of(self.between)
        is_short = len(label.encode()) <= _MOST_BYTES_IN_A_LABEL
        return f"{self.model}@{label if is_short else fingerprint(label)[:8]}"

    @property
    def rivals(self) -> list[str]:
        """The names of all the block's candidates, this one's included."""
        return [Candidate(model, self.between).name for model in self.between]


class Choice(NamedTuple):
    """A choice between some models, made by one algorithm, at one size of dataset."""

    between: tuple[str, ...]
    algorithm: str
    N: Size

    @property
    def cells(self) -> list[Cell]:
        names = (Candidate(model, self.between).name for model in self.between)
        return [Cell(name, self.algorithm, self.N) for name in names]

    def __str__(self) -> str:
        return with_size(f"{label_of(self.between)}, {self.algorithm}", self.N)


def with_candidates(study: Study) -> tuple[Study, dict[str, Candidate]]:
    """Return the study with the candidates as their blocks' models, and each one by its name."""
    models, resources, grid, candidates = dict(study.models), dict(study.resources.models), [], {}
    for number, block in enumerate(study.grid, 1):
        if missing := [name for name in block.between if name not in study.models]:
            raise UserError(f"grid[{number}].between: {unknown('model', missing[0], study.models)}")
        of_block = [Candidate(name, tuple(block.between)) for name in block.between]
        for candidate in of_block:
            # A label of its own gives each candidate's fits their own random numbers.
            entry = study.models[candidate.model]
            models[candidate.name] = entry.model_copy(
                update={"datasets": None, "log_density": False}
            )
            candidates[candidate.name] = candidate
            if candidate.model in resources:
                resources[candidate.name] = resources[candidate.model]
        names = [candidate.name for candidate in of_block]
        grid.append(block.model_copy(update={"models": names}) if names else block)
    requests = study.resources.model_copy(update={"models": resources})
    changes = {"models": models, "grid": grid, "resources": requests}
    return study.model_copy(update=changes), candidates
