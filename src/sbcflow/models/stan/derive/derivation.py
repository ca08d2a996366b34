"""The simulator that is derived from a Stan program: its four programs, and how they are run."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sbcflow.core.errors import DrawRefused, EngineFailed, NotDerivable, UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names, flatten, variable_of
from sbcflow.models.derivation import Part
from sbcflow.models.model import Values
from sbcflow.models.stan.constraints import check_constraints
from sbcflow.models.stan.derive import outcomes, passes
from sbcflow.models.stan.derive.census import Census, census_program, read_census
from sbcflow.models.stan.derive.density import Density
from sbcflow.models.stan.derive.joined import joined_program, new_names
from sbcflow.models.stan.derive.likelihood import Likelihood
from sbcflow.models.stan.derive.prior import Prior
from sbcflow.models.stan.derive.running import Runner
from sbcflow.models.stan.derive.variates import Variate
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.source import origin, whole_program
from sbcflow.models.stan.syntax.tree import Node

if TYPE_CHECKING:
    from sbcflow.models.stan.model import StanModel

_MOST_PRIOR_DRAWS = 100_000
# A prior is refused if its constraints let fewer than so many of its trial draws through.
_TRIAL_DRAWS, _LEAST_ACCEPTED = 5000, 5
_TRIAL_POINTS = 20
# Stan cannot draw a count whose mean is over 2^30. Refusing all that are over half of that makes
# this a choice by the data, which keeps ranks uniform, and not one by the truth.
_LARGEST_COUNT = 2**29


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


class StanDerivation:
    """This is the `Derivation` of a Stan model. The model's `taken_over` replace its programs."""

    def __init__(self, model: "StanModel") -> None:
        self._model, self._entry = model, model.entry
        self._taken_over = {Path(file).stem: file for file in self._entry.taken_over}
        self._programs: dict[str, StanModel] = {}
        self._runners: dict[str, tuple[str, Runner]] = {}
        self._refusals: dict[Part, NotDerivable | None] = {}

    @cached_property
    def _density(self) -> Density:
        return Density(whole_program(self._entry), self._entry.outcomes)

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self._density)

    @cached_property
    def _prior(self) -> Prior:
        return Prior(self._density)

    @property
    def outcomes(self) -> list[str]:
        with self._refusing("replicate"):
            return self._density.outcomes

    @property
    def new_outcomes(self) -> dict[str, str]:
        with self._refusing("joined"):
            return new_names(self._density)

    @contextmanager
    def _refusing(self, part: Part) -> Iterator[None]:
        try:
            yield
        except CannotRewrite as error:
            file, line = origin(self._entry, error.line)
            raise NotDerivable(part, f"{file}, line {line} has {error.form}") from None

    @cached_property
    def _from_statements(self) -> bool:
        """Whether the outcomes can be drawn as the statements say, with no need for a `y_rep`."""
        with suppress(CannotRewrite):
            return bool(self._checked(outcomes.replicate_program(self._likelihood)))
        return False

    def _replicate_code(self) -> str:
        own = None if self._from_statements else outcomes.own_replicate_program(self._density)
        return own or outcomes.replicate_program(self._likelihood)

    def _checked(self, code: str) -> "StanModel":
        """Have stanc judge the types, of which the rewrites know little."""
        model = self._programs.get(code) or self._model.variant(code=code)
        try:
            model.program.declarations  # noqa: B018
        except UserError as error:
            at = re.search(r"line (\d+)", str(error))
            before = "\n".join(code.splitlines()[: int(at[1]) if at else None])
            line = [self._density.summands[-1].node.line, *re.findall(r"// Line (\d+)", before)][-1]
            said = " ".join(str(error).rpartition("-----")[2].split())[:200].rstrip(".")
            raise CannotRewrite(int(line), f"a form that cannot be rewritten ({said})") from None
        self._programs[code] = model
        return model

    def program(self, part: Part) -> "StanModel":
        if part not in self._programs:
            writers: dict[Part, Callable[[], str]] = {
                "prior": lambda: self._prior.program(),
                "replicate": self._replicate_code,
                "log_lik": lambda: outcomes.log_lik_program(self._likelihood),
                "joined": lambda: joined_program(self._density),
            }
            with self._refusing(part):
                file = self._taken_over.get(part)
                taken = self._model.variant(file=file) if file else None
                self._programs[part] = taken or self._checked(writers[part]())
        return self._programs[part]

    def file_name(self, part: Part) -> str:
        return f"{part}.stan"

    def code(self, part: Part) -> str:
        return whole_program(self.program(part).entry)

    def is_the_users(self, part: Part) -> bool:
        return part in self._taken_over or (part == "replicate" and not self._from_statements)

    def _runner(self, part: Part, data: Values) -> Runner:
        key = fingerprint(data)
        if self._runners.get(part, ("",))[0] != key:
            self._runners[part] = key, Runner(self.program(part), data)
        return self._runners[part][1]

    def _census(self, variables: list[str], variates: list[tuple[Node, Variate]]) -> Census:
        program = self._checked(census_program(self._density.program, variables, variates))
        try:
            return read_census(variables, Runner(program, self._model.given_data)({}, 0))
        except DrawRefused as refusal:
            raise UserError(f"{self._entry.stan} cannot be run on these data: {refusal}") from None

    @cached_property
    def _census_of_outcomes(self) -> Census:
        likelihood, names = self._likelihood, self._density.outcomes
        parts = likelihood.parts
        variates = [(p.summand.statement, likelihood.outcome_behind(p.variate)) for p in parts]
        if not (census := self._census(names, variates)).covered:
            line = parts[0].summand.node.line if parts else likelihood.program.line_of(names[0])
            raise CannotRewrite(line, "no likelihood that these data would reach")
        return census

    def _try_prior(self) -> None:
        prior, program, data = self._prior, self._density.program, self._model.given_data
        variates = [(use.term.statement, use.variate) for use in prior.uses]
        elements, covered = self._census(program.parameters, variates)
        for place in sorted({*range(len(elements))} - {*covered}):
            if not prior.is_uniform_by_default(name := variable_of(elements[place])):
                has_some = any(variable_of(elements[other]) == name for other in covered)
                raise prior.lack_of_a_prior(name, elements[place] if has_some else name)
        runner, accepted, reason = self._runner("prior", data), 0, ""
        for seed in range(_TRIAL_DRAWS):
            try:
                runner({}, seed)
            except DrawRefused as refusal:
                reason = str(refusal).rstrip(".")
            else:
                if (accepted := accepted + 1) == _LEAST_ACCEPTED:
                    return
        named = (name for name in re.findall(r"\w+", reason) if name in program.parameters)
        form = f"a prior from which almost every draw is refused ({reason})"
        raise CannotRewrite(program.line_of(next(named, program.parameters[0])), form)

    def _try_passes(self) -> None:
        """Draw at some arbitrary points, which shows up outcomes that depend on later ones."""
        rng, model, data = np.random.default_rng(0), self._model, self._model.given_data
        with suppress(EngineFailed):
            binding = Bindings(model.interpreted, model.parameters, data).of(Form.AS_WRITTEN, 0)
            for _ in range(_TRIAL_POINTS):
                row = binding.constrain(rng.uniform(-1, 1, binding.size))
                with suppress(DrawRefused):
                    self.replicate(
                        rng, one_draw(shaped(binding.parameter_names, row[None]), 0), data
                    )

    def _try(self, part: Part) -> None:
        self._model.given_data  # noqa: B018 (a mistake in the program or the data is no refusal)
        if part == "prior" and part not in self._taken_over:
            self._try_prior()
        self.program(part)
        if part in ("replicate", "log_lik") and not self.is_the_users(part):
            self._census_of_outcomes  # noqa: B018 (it refuses an outcome that has two distributions)
            if self._likelihood.first_feedback and self._from_statements:
                self._try_passes()

    def refusal(self, part: Part) -> NotDerivable | None:
        if part not in self._refusals:
            try:
                with self._refusing(part):
                    self._try(part)
                self._refusals[part] = None
            except NotDerivable as refusal:
                self._refusals[part] = NotDerivable(part, refusal.cause)
        return self._refusals[part]

    def require_within_bounds(self, data: Values) -> None:
        drawn = {name: data[name] for name in self.outcomes}
        if any(
            np.asarray(v).dtype.kind == "i" and np.any(v > _LARGEST_COUNT) for v in drawn.values()
        ):
            raise DrawRefused(f"A count is over {_LARGEST_COUNT:,}.")
        try:
            check_constraints(drawn, data, self._model.program.declarations["inputs"])
        except UserError:
            raise DrawRefused("An outcome breaks the bounds that it is declared with.") from None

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
            f"Stan refused {_MOST_PRIOR_DRAWS:,} draws in a row from the prior: {reason}"
        )

    def replicate(self, rng: np.random.Generator, truth: Values, data: Values) -> Values:
        runner, seed = self._runner("replicate", data), _seed(rng)
        observed = {name: data[name] for name in self.outcomes}

        def one_pass(before: Values) -> Values:
            drawn = runner(truth | {k + outcomes.BEFORE: v for k, v in before.items()}, seed)
            found = {name: drawn.get(name + outcomes.REPLICATED, np.empty(0)) for name in observed}
            if wrong := [n for n in observed if np.size(found[n]) != np.size(observed[n])]:
                raise UserError(f"{wrong[0]}_rep does not have the size of the outcome {wrong[0]}.")
            if not np.isfinite(flatten(found)[1]).all():
                raise DrawRefused("A new outcome is not finite.")
            return {name: np.reshape(found[name], np.shape(observed[name])) for name in found}

        if self.outcomes[0] + outcomes.BEFORE not in self.program("replicate").parameters:
            return self._model.typed(one_pass(observed), list(observed))
        with self._refusing("replicate"):
            order, feedback = self._census_of_outcomes.covered, self._likelihood.first_feedback
            if (settled := passes.until_settled(one_pass, observed, order)) is None:
                assert feedback is not None
                raise feedback.refusal(
                    "an outcome whose distribution depends on itself or later ones"
                )
        return self._model.typed(settled, list(observed))

    def log_lik(self, names: Names, rows: Floats, data: Values) -> Floats:
        runner, parameters = (
            self._runner("log_lik", data),
            shaped(names, rows, self._model.parameters),
        )
        found = {}
        for draw in range(len(rows)):
            with suppress(DrawRefused):
                found[draw] = np.ravel(runner(one_draw(parameters, draw), 0)["log_lik"])
        refused = np.full(max(map(len, found.values()), default=1), np.nan)
        return np.array([found.get(draw, refused) for draw in range(len(rows))])
