"""Try the derived programs on the data, which shows obstacles that the text alone does not."""

import re

import numpy as np

from sbcflow.core.errors import DrawRefused, EngineFailed, UserError
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import flatten, unflatten, variable_of
from sbcflow.models.derivation import Derivation
from sbcflow.models.model import Values
from sbcflow.models.stan.derive.census import Census, Stage, census_program, read_census
from sbcflow.models.stan.derive.dependence import FIXED
from sbcflow.models.stan.derive.drawable import WRONG_WEIGHTS, Mixture
from sbcflow.models.stan.derive.programs import Programs
from sbcflow.models.stan.derive.running import Runner
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.syntax.errors import CannotRewrite

# A prior is refused if its constraints let fewer than so many of its trial draws through.
_TRIAL_DRAWS, _LEAST_ACCEPTED = 5000, 5
_TRIAL_POINTS = 20
IN_A_CIRCLE = "an outcome whose distribution depends on itself or later ones"
_BAD_DATA = re.compile("mismatch|but must be")


def try_data(programs: Programs) -> None:
    """Name data of the wrong size or out of bounds at once, where CmdStan would need compiling."""
    model = programs.model
    if not model.parameters:
        raise UserError(f"{model.entry.stan} declares no parameters, so there is nothing to infer.")
    if model.entry.engine != "cmdstan":
        runner = Runner(programs.up_to(FIXED), model.given_data, suits_stanli=True)
        if _BAD_DATA.search(runner.refusal):
            file = model.entry.observed or model.entry.data
            raise UserError(f"{file} does not match the program's declarations: {runner.refusal}")


def _census(programs: Programs, variables: list[str], stages: list[Stage], data: Values) -> Census:
    program = programs.checked(census_program(programs.density.program, variables, stages))
    try:
        return read_census(variables, Runner(program, data)({}, 0))
    except DrawRefused as refusal:
        file = programs.model.entry.stan
        raise UserError(f"{file} cannot be run on these data: {refusal}") from None


def order_of_outcomes(programs: Programs, data: Values) -> list[int]:
    """List the places of the outcomes' elements that are drawn, in the order of their draws."""
    likelihood, names = programs.likelihood, programs.density.outcomes
    parts = likelihood.parts
    stages = [
        [(part.summand.statement, likelihood.outcome_behind(part.variate)) for part in stage]
        for stage in likelihood.stages
    ]
    if not (covered := _census(programs, names, stages, data).covered):
        line = parts[0].summand.node.line if parts else likelihood.program.line_of(names[0])
        raise CannotRewrite(line, "no likelihood that these data would reach")
    return covered


def require_a_prior_for_all(programs: Programs) -> None:
    prior, parameters = programs.prior, programs.density.program.parameters
    variates = [(use.term.statement, use.variate) for use in prior.uses]
    elements, covered = _census(programs, parameters, [variates], programs.model.given_data)
    for place in sorted({*range(len(elements))} - {*covered}):
        if not prior.is_uniform_by_default(name := variable_of(elements[place])):
            has_some = any(variable_of(elements[other]) == name for other in covered)
            raise prior.lack_of_a_prior(name, elements[place] if has_some else name)


def try_prior(programs: Programs, runner: Runner) -> None:
    program, accepted, reason = programs.density.program, 0, ""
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


def _looks_ahead(
    derivation: Derivation, truth: Values, old: Values, new: Values, order: list[int]
) -> bool:
    """Tell whether changing the last so many outcomes changes the densities of more than those."""
    names, row = flatten(truth)
    outcomes, others = {name: old[name] for name in new}, flatten(new)[1]
    before = derivation.log_lik(names, row[None], old)
    for count in {1, len(order) // 2, len(order) - 1} - {0}:
        values = flatten(outcomes)[1]
        values[order[-count:]] = others[order[-count:]]
        mixed = old | one_draw(unflatten(outcomes, values[None]), 0)
        after = derivation.log_lik(names, row[None], mixed)
        if np.isfinite(after + before).all() and (after != before).sum() > count:
            return True
    return False


def try_outcomes(programs: Programs, derivation: Derivation, order: list[int]) -> None:
    """Draw at some arbitrary points, which shows up wrong weights and outcomes in a circle."""
    likelihood, model, rng = programs.likelihood, programs.model, np.random.default_rng(0)
    feedback, data = likelihood.first_feedback, model.given_data
    if not (feedback or any(isinstance(part, Mixture) for part in likelihood.parts)):
        return
    bindings = Bindings(model.interpreted, model.parameters, data)
    for _ in range(_TRIAL_POINTS):
        try:
            binding = bindings.of(Form.AS_WRITTEN, 0)
            row = binding.constrain(rng.uniform(-1, 1, binding.size))
            truth = one_draw(shaped(binding.parameter_names, row[None]), 0)
            new = derivation.replicate(rng, truth, data)
        except (EngineFailed, DrawRefused) as refusal:
            if found := re.search(rf"Line (\d+) has ({WRONG_WEIGHTS})", str(refusal)):
                raise CannotRewrite(int(found[1]), found[2]) from None
        else:
            if feedback and _looks_ahead(derivation, truth, data, new, order):
                raise feedback.refusal(IN_A_CIRCLE)
