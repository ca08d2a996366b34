"""The simulator of an embedded model, which is the library's own forward sampling."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sbcflow.core.errors import DrawRefused, NotDerivable, UserError, listed
from sbcflow.core.variables import Floats, Names, flatten, match
from sbcflow.models.derivation import Part
from sbcflow.models.embedded.bound import quietly
from sbcflow.models.embedded.outcomes import Outcomes, find_outcomes, unused_name
from sbcflow.models.embedded.outline import split
from sbcflow.models.model import Values

if TYPE_CHECKING:
    from sbcflow.models.embedded.model import EmbeddedModel

_MOST_PRIOR_DRAWS = 1000
# A library cannot draw a count whose mean is vast. Refusing those well short of that makes this a
# choice by the data, which keeps ranks uniform, and not one by the truth.
_LARGEST_COUNT = 2**29
_DESCRIPTIONS: dict[Part, str] = {
    "prior": "{library} draws each parameter from its prior, given those before it: {parameters}.",
    "replicate": "{library} draws these anew, given the parameters: {outcomes}. All else stays as "
    "the data made it.",
    "log_lik": "log_lik has {library}'s log density of each observation, in the order {outcomes}.",
    "joined": "The model of posterior SBC is the model on its data, with the likelihood a second "
    "time for new values of {outcomes}.",
}


class EmbeddedDerivation:
    """This is the `Derivation` of a PyMC or NumPyro model."""

    def __init__(self, model: "EmbeddedModel") -> None:
        self._model = model
        self._refusals: dict[Part, NotDerivable | None] = {}

    @cached_property
    def found(self) -> Outcomes:
        model = self._model
        with quietly():
            return find_outcomes(model.trace, model.data_in_files, model.entry.outcomes)

    @property
    def outcomes(self) -> list[str]:
        return list(self.found.names.values()) if self.found.can_be_swapped else self.found.sources

    @cached_property
    def new_outcomes(self) -> dict[str, str]:
        taken = [*self._model.data_in_files, *self.outcomes]
        return {name: unused_name(f"{name}_new", "_new", taken) for name in self.outcomes}

    def _obstacles(self, part: Part) -> list[str]:
        """List what the model has that keeps this part from being derived."""
        model = self._model
        outline = model.base.compiled.outline
        if part == "prior":
            ignored = [f"{each}, which forward sampling ignores" for each in outline.potentials]
            obstacles = [*outline.against_prior, *ignored]
            return obstacles or self._observed_parents() or self._failure_of(part)
        if not model.base.given.observed:
            terms = f", and only {listed(outline.potentials, 3)}" if outline.potentials else ""
            return [f"no observed variable{terms}"]
        found = self.found
        obstacles = [
            f"{listed(outline.potentials, 3)}, in which '{key}' is used beside its distribution"
            for key in found.in_potentials
        ]
        if part == "log_lik":
            return obstacles or self._observed_parents()
        obstacles += [
            f"an outcome, '{key}', from which more than the observed values is computed, as in an "
            "autoregression or where data are centred"
            for key in found.in_likelihood or outline.reused
        ]
        obstacles += self._observed_parents()
        if part == "joined":
            return obstacles
        return obstacles or outline.against_replicate or self._failure_of(part)

    def _observed_parents(self) -> list[str]:
        has_any = self.found.has_observed_parents
        return ["a prior or another term that depends on an observed variable"] if has_any else []

    def _failure_of(self, part: Part) -> list[str]:
        """Try a draw, since a distribution of the user's own may have only a density."""
        compiled, given, _ = self._model.base
        try:
            with quietly():
                if part == "prior":
                    compiled.draw_parameters(given, 0)
                    return []
                (row,) = compiled.constrain(given, np.zeros((1, compiled.size)))
                drawn = compiled.replicate(given, row[: len(compiled.outline.names)], 0)
        except DrawRefused:
            return []
        except NotImplementedError as error:
            return [f"a distribution that cannot be drawn from ({str(error).rstrip('.')})"]
        return [
            f"'{name}' of shape {value.shape}, but gives it a distribution of shape {shape}"
            for name, value in given.observed.items()
            if (shape := drawn[name].shape) != value.shape
        ]

    def refusal(self, part: Part) -> NotDerivable | None:
        if part not in self._refusals:
            cause = "; and ".join(self._obstacles(part)[:3])
            file = self._model.entry.program
            self._refusals[part] = NotDerivable(part, f"{file} has {cause}") if cause else None
        return self._refusals[part]

    def assumptions(self) -> list[str]:
        outline, notes = self._model.base.compiled.outline, []
        if self.refusal("replicate"):
            return []
        if self.found.in_prior:
            notes.append(
                f"The priors are computed from {listed(self.found.in_prior)}. Every simulation "
                "keeps them as the observed data made them."
            )
        if outline.potentials:
            notes.append(
                f"The model has {listed(outline.potentials, 3)}. Posterior SBC and LOO count that "
                "as a part of the prior: it is in every fit once, and shapes no new outcome."
            )
        if not self.found.sources:
            notes.append(
                f"The model holds its own values of {listed(self.outcomes)}. Whatever else was "
                "computed from those, such as a prior's scale or a lag, stays as it is."
            )
        return notes

    def file_name(self, part: Part) -> str:
        return f"{part}.txt"

    def code(self, part: Part) -> str:
        model = self._model
        names = {"parameters": model.parameters, "outcomes": list(model.base.given.observed)}
        lists = {key: listed(value) for key, value in names.items()}
        return _DESCRIPTIONS[part].format(library=model.library, **lists) + "\n"

    def is_the_users(self, part: Part) -> bool:
        return False

    def draw_parameters(self, rng: np.random.Generator, data: Values) -> Values:
        compiled, given, _ = self._model.traced(data)
        reason = "A parameter is not finite."
        for _ in range(_MOST_PRIOR_DRAWS):
            try:
                with quietly():
                    row = compiled.draw_parameters(given, int(rng.integers(2**31)))
            except DrawRefused as refusal:
                reason = str(refusal)
                continue
            if np.isfinite(row).all():
                parts = zip(shapes := compiled.outline.parameters, split(row, shapes), strict=True)
                return {name: value if value.ndim else value.item() for name, value in parts}
        raise UserError(f"{_MOST_PRIOR_DRAWS:,} draws in a row from the prior failed. {reason}")

    def replicate(self, rng: np.random.Generator, truth: Values, data: Values) -> Values:
        compiled, given, _ = self._model.traced(data)
        outline, (names, values) = compiled.outline, flatten(truth)
        row = values[match(tuple(outline.parameters), outline.names, names)]
        with quietly():
            drawn = compiled.replicate(given, row, int(rng.integers(2**31)))
        if not np.isfinite(flatten(drawn)[1]).all():
            raise DrawRefused("A new outcome is not finite.")
        return {self.found.names[k]: v if v.ndim else v.item() for k, v in drawn.items()}

    def require_within_bounds(self, data: Values) -> None:
        counts = (np.asarray(data[name]) for name in self.outcomes)
        if any(each.dtype.kind == "i" and np.any(each > _LARGEST_COUNT) for each in counts):
            raise DrawRefused(f"A count is over {_LARGEST_COUNT:,}.")

    def log_lik(self, names: Names, rows: Floats, data: Values) -> Floats:
        own = {k: v for k, v in data.items() if k not in self.new_outcomes.values()}
        return self._model.bind(own, Path()).log_lik(names, rows)
