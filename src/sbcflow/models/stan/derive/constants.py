"""Find the priors of a program that do not integrate to 1, which a posterior never notices.

What cannot be told from the text is passed over, and left for the calibration to find.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

from sbcflow.models.model import Values
from sbcflow.models.stan.derive import trials
from sbcflow.models.stan.derive.density import Density, Summand
from sbcflow.models.stan.derive.families import POSITIVE
from sbcflow.models.stan.derive.programs import Programs
from sbcflow.models.stan.syntax.declarations import Type
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.expressions import evaluate
from sbcflow.models.stan.syntax.flow import Term, terms_in
from sbcflow.models.stan.syntax.queries import subject_of
from sbcflow.models.stan.syntax.tree import Node, functions

_RANGES = dict.fromkeys(POSITIVE, (0, math.inf))
_RANGES |= dict.fromkeys(["beta", "beta_proportion", "dirichlet"], (0, 1))
# These have a range that their arguments give, or a circle, so the text alone does not settle it.
_OF_ANY_RANGE = ("uniform", "pareto", "pareto_type_2", "von_mises")
_SURFACES = ("simplex", "corr_matrix", "cholesky_factor_corr", "unit_vector")


def _is_finite(declared: Type) -> bool:
    """Whether a flat density on the type has a finite integral."""
    is_bounded = {"lower", "upper"} <= declared.bounds.keys()
    return is_bounded or declared.kind in _SURFACES or "stochastic" in declared.kind


def _is_the_users(density: Density, term: Term) -> bool:
    return bool(functions(density.program.code, f"{term.distribution}_lpdf"))


def _is_plain(density: Density, summand: Summand) -> bool:
    """Whether a summand is one distribution, which can be a prior only for its own variate."""
    if not (term := summand.term) or term.variate.kind == "number":
        return False
    return not (_is_the_users(density, term) and density.has_parameters(term.variate))


def _may_hold_a_prior(density: Density, summand: Summand) -> set[str]:
    """Name the parameters to which a summand may give a prior."""
    is_hidden = any(call.name.endswith("_lp") for call in summand.node.find("call"))
    is_likelihood = not (summand.term or is_hidden) and density.has_outcomes(summand.node)
    if _is_plain(density, summand) or is_likelihood:
        return density.program.sources(*(term.variate for term in terms_in(summand.node)))
    return density.sources(summand)


def _without_a_prior(density: Density) -> list[str]:
    covered = {name for each in density.summands for name in _may_hold_a_prior(density, each)}
    return [name for name in density.program.parameters if name not in covered]


def improper_prior(programs: Programs, data: Values) -> CannotRewrite | None:
    """Name a parameter, or an element of one, that has no prior and no finite range."""
    with suppress(CannotRewrite):
        density, program = programs.density, programs.density.program
        found = [(name, name) for name in _without_a_prior(density)]
        varying = (each for each in density.summands if density.has_parameters(each.node))
        with suppress(CannotRewrite):  # the census also passes over parameters that are empty
            if all(_is_plain(density, each) for each in varying):
                found = list(trials.elements_without_a_prior(programs, data))
        for name, elements in found:
            if not _is_finite(program.types[name]):
                form = f"the parameter `{elements}`, whose prior is flat and so improper"
                return CannotRewrite(program.line_of(name), form)
    return None


def _cuts(declared: Type, term: Term) -> list[str]:
    """List the sides on which a declaration cuts a distribution, and no `T[,]` allows for that."""
    low, high = _RANGES.get(term.distribution, (-math.inf, math.inf))
    truncation = term.statement.parts("truncation")
    below, above = [b.text for b in truncation[0].children[1:]] if truncation else ["", ""]
    bounds = {side: evaluate(node, {}) for side, node in declared.bounds.items()}
    if declared.kind == "positive_ordered":
        bounds["lower"] = 0
    cuts = ["lower"] if bounds.get("lower", low) > low and not below else []
    cuts += ["upper"] if bounds.get("upper", high) < high and not above else []
    if term.distribution not in _RANGES:  # any bound cuts these, whatever its value
        cuts += [s for s, t in (("lower", below), ("upper", above)) if s in bounds and not t]
    return cuts


def _normalises(call: Node, term: Term) -> bool:
    arguments = [argument.text for argument in call.children[2:]]
    is_alike = call.name.rpartition("_")[0] == term.distribution
    return is_alike and arguments == [argument.text for argument in term.arguments]


def _cumulatives(summand: Summand) -> list[Node]:
    return [call for call in summand.node.find("call") if call.name.endswith("cdf")]


def _lacking(density: Density) -> Iterator[CannotRewrite]:
    program = density.program
    priors = [each.term for each in density.prior if each.term]
    others = [each for each in density.summands if not each.term]
    cumulatives = [call for each in others for call in _cumulatives(each)]
    for each in others:
        is_a_priors = any(_normalises(call, term) for call in _cumulatives(each) for term in priors)
        is_constant = not density.has_parameters(each.node) and not density.has_outcomes(each.node)
        if not is_a_priors and (is_constant or each in density.prior):
            return  # the user has written a term of their own, which may be any of the constants
    for name in _without_a_prior(density):
        declared = program.types[name]
        low, high = (evaluate(declared.bounds[s], {}) if s in declared.bounds else math.nan
                     for s in ("lower", "upper"))  # fmt: skip
        is_a_pair = declared.kind == "simplex" and evaluate(declared.sizes[0], {}) <= 2
        if _is_finite(declared) and high - low != 1 and not is_a_pair:
            form = f"`{declared.node.text} {name}`, whose flat prior lacks its constant"
            yield CannotRewrite(program.line_of(name), f"{form}: state its distribution")
    for term in priors:
        is_users = _is_the_users(density, term)
        is_plain = term.variate.kind in ("variable", "indexed")
        if (
            not is_plain
            or is_users
            or (name := subject_of(term.variate) or "") not in program.parameters
        ):
            continue
        declared, line = program.types[name], term.statement.line
        prior = f"the prior `{term.distribution}` on `{declared.node.text} {name}`"
        if declared.kind.endswith("ordered") and term.variate.kind == "variable":
            yield CannotRewrite(line, f"{prior}, with no constant for the order, such as log K!")
        is_normalised = any(_normalises(call, term) for call in cumulatives)
        if term.distribution not in _OF_ANY_RANGE and not is_normalised and _cuts(declared, term):
            yield CannotRewrite(
                line, f"{prior}, which a bound truncates with no `T[,]` or `_lccdf`"
            )


def lacking_constants(programs: Programs) -> list[CannotRewrite]:
    """Name each prior that is proper, but lacks a constant that Stan does not add for it."""
    with suppress(CannotRewrite):
        return list(_lacking(programs.density))
    return []
