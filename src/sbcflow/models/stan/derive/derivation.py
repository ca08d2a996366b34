"""The simulator that is derived from a Stan program, as the rest of sbcflow uses it."""

from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from sbcflow.core.errors import DrawRefused, NotDerivable, UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names
from sbcflow.models.derivation import Part
from sbcflow.models.model import Values
from sbcflow.models.stan.derive import passes, trials
from sbcflow.models.stan.derive.dependence import PARAMETERS
from sbcflow.models.stan.derive.joined import new_names
from sbcflow.models.stan.derive.outcomes import BEFORE, REPLICATED
from sbcflow.models.stan.derive.programs import Programs
from sbcflow.models.stan.derive.running import Runner
from sbcflow.models.stan.syntax.source import whole_program

if TYPE_CHECKING:
    from sbcflow.models.stan.model import StanModel

_MOST_PRIOR_DRAWS = 100_000
# Stan cannot draw a count whose mean is over 2^30. Refusing all that are over half of that makes
# this a choice by the data, which keeps ranks uniform, and not one by the truth.
_LARGEST_COUNT = 2**29


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


class StanDerivation:
    """This is the `Derivation` of a Stan model."""

    def __init__(self, model: "StanModel") -> None:
        self._model, self.programs = model, Programs(model)
        self._runners: dict[Part, tuple[str, Runner]] = {}
        self._orders: dict[str, list[int]] = {}
        self._refusals: dict[Part, NotDerivable | None] = {}
        self._code = cache(lambda part: whole_program(self.programs[part].entry))

    @property
    def outcomes(self) -> list[str]:
        with self.programs.refusing("replicate"):
            return self.programs.density.outcomes

    @property
    def new_outcomes(self) -> dict[str, str]:
        with self.programs.refusing("joined"):
            return new_names(self.programs.density)

    def file_name(self, part: Part) -> str:
        return f"{part}.stan"

    def code(self, part: Part) -> str:
        return self._code(part)

    def is_the_users(self, part: Part) -> bool:
        programs = self.programs
        return part in programs.taken_over or (
            part == "replicate" and not programs.draws_by_statements
        )

    def _runner(self, part: Part, data: Values) -> Runner:
        """The model's own data decide the engine, so that odd ones cause no compiling."""
        if part not in self._runners:
            given = self._model.given_data
            self._runners[part] = fingerprint(given), Runner(self.programs[part], given)
        known, runner = self._runners[part]
        if known != (key := fingerprint(data)):
            self._runners[part] = key, runner.on(data)
        return self._runners[part][1]

    def _order(self, data: Values) -> list[int]:
        if (key := fingerprint(data)) not in self._orders:
            self._orders[key] = trials.order_of_outcomes(self.programs, data)
        return self._orders[key]

    def _try(self, part: Part) -> None:
        # A mistake in the program or in the data is raised here as it is, and is no refusal.
        programs, data = self.programs, self._model.given_data
        if not self._refusals:
            trials.try_data(programs)
        is_ours = not self.is_the_users(part)
        if part == "prior" and is_ours:
            trials.require_a_prior_for_all(programs)
            trials.try_prior(programs, self._runner(part, data))
        programs[part]
        if part in ("replicate", "log_lik") and is_ours:
            order = self._order(data)
            if not self.is_the_users("replicate"):
                trials.try_outcomes(programs, self, order)

    def refusal(self, part: Part) -> NotDerivable | None:
        if part not in self._refusals:
            try:
                with self.programs.refusing(part):
                    self._try(part)
                self._refusals[part] = None
            except NotDerivable as refusal:
                is_of_all = refusal.part == "simulator"
                self._refusals[part] = refusal if is_of_all else NotDerivable(part, refusal.cause)
        return self._refusals[part]

    @cached_property
    def _admission(self) -> Runner:
        """The model up to its parameters, by which Stan itself judges a dataset."""
        return Runner(self.programs.up_to(PARAMETERS), self._model.given_data)

    def require_within_bounds(self, data: Values) -> None:
        drawn = {name: np.asarray(data[name]) for name in self.outcomes}
        if any(v.dtype.kind == "i" and np.any(v > _LARGEST_COUNT) for v in drawn.values()):
            raise DrawRefused(f"A count is over {_LARGEST_COUNT:,}.")
        self._admission.on(data)({}, 0)

    def draw_parameters(self, rng: np.random.Generator, data: Values) -> Values:
        runner = self._runner("prior", data)
        for _ in range(_MOST_PRIOR_DRAWS):
            try:
                drawn = runner({}, _seed(rng))
            except DrawRefused as refusal:
                reason = refusal
            else:
                return {name: drawn.get(name, np.empty(0)) for name in self._model.parameters}
        raise UserError(
            f"Stan refused {_MOST_PRIOR_DRAWS:,} draws from the prior in a row: {reason}"
        )

    def replicate(self, rng: np.random.Generator, truth: Values, data: Values) -> Values:
        runner, seed, programs = self._runner("replicate", data), _seed(rng), self.programs
        observed = {name: data[name] for name in self.outcomes}

        def one_pass(before: Values) -> Values:
            drawn = runner(truth | {name + BEFORE: before[name] for name in before}, seed)
            found = {name: drawn.get(name + REPLICATED, np.empty(0)) for name in observed}
            if wrong := [n for n in observed if np.size(found[n]) != np.size(observed[n])]:
                raise UserError(f"{wrong[0]}_rep does not have the size of the outcome {wrong[0]}.")
            if not all(np.isfinite(values).all() for values in found.values()):
                raise DrawRefused("A new outcome is not finite.")
            return {name: np.reshape(found[name], np.shape(observed[name])) for name in found}

        if self.outcomes[0] + BEFORE not in programs["replicate"].parameters:
            return self._model.typed(one_pass(observed), list(observed))
        with programs.refusing("replicate"):
            if (settled := passes.until_settled(one_pass, observed, self._order(data))) is None:
                summand = programs.likelihood.first_feedback or programs.density.likelihood[0]
                raise summand.refusal(trials.IN_A_CIRCLE)
        return self._model.typed(settled, list(observed))

    def log_lik(self, names: Names, rows: Floats, data: Values) -> Floats:
        runner, found = self._runner("log_lik", data), {}
        parameters = shaped(names, rows, self._model.parameters)
        for draw in range(len(rows)):
            with suppress(DrawRefused):
                found[draw] = np.ravel(runner(one_draw(parameters, draw), 0).get("log_lik", np.nan))
        refused = np.full(max(map(len, found.values()), default=1), np.nan)
        return np.array([found.get(draw, refused) for draw in range(len(rows))])
