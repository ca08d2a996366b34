"""The causes of a failed model check that lie in one parameter's prior or declared bounds."""

from collections.abc import Iterator
from itertools import combinations

from sbcflow.models.stan.syntax.causes import Cause, Rank, quoted
from sbcflow.models.stan.syntax.expressions import evaluate
from sbcflow.models.stan.syntax.flow import Flow, Term
from sbcflow.models.stan.syntax.queries import subject_of
from sbcflow.models.stan.syntax.tree import Node

_POSITIVE = {"lognormal", "gamma", "inv_gamma", "exponential", "weibull", "frechet", "rayleigh"}
_POSITIVE |= {"chi_square", "inv_chi_square", "scaled_inv_chi_square", "loglogistic"}


def _overlap(flow: Flow, first: Term, second: Term) -> bool:
    """Tell whether two priors surely apply to the same element of a parameter."""
    pair = (first, second)
    if first.statement is second.statement or any(flow.around(t.statement, "if") for t in pair):
        return False
    # A distribution on a sum is a soft constraint, and a term that is stored may be a component.
    if any(t.variate.text.startswith(("sum(", "mean(")) for t in pair):
        return False
    totals = {subject_of(t.statement.children[0]) for t in pair if t.statement.kind != "tilde"}
    if not totals <= {"target", "lprior"}:
        return False
    if any(term.variate.kind == "variable" for term in pair):
        return True
    ranges = [[loop.children[1].text for loop in flow.around(t.statement, "for")] for t in pair]
    return first.variate.text == second.variate.text and ranges[0] == ranges[1]


def priors(flow: Flow, name: str) -> Iterator[Cause]:
    """Tell whether a parameter has no prior, two, or one that may differ from the simulator's."""
    terms = flow.priors([name])
    if not terms and not flow.written_out([name]):
        # Bounds on both sides, like a simplex, give a uniform prior that may well be meant.
        declared = flow.types[name]
        is_uniform = {"lower", "upper"} <= {*declared.bounds} or declared.kind == "simplex"
        what = "a prior that only the simulator has"
        if is_uniform:
            yield Cause(Rank.USUAL, what, f", since the program leaves `{name}` uniform")
        else:
            yield Cause(Rank.LIKELY, what, f", since the program gives `{name}` none")
        return
    direct = [term for term in terms if subject_of(term.variate) == name]
    for first, second in combinations(direct, 2):
        if _overlap(flow, first, second):
            reason = f", since {{}} and {{}} each give `{name}` one"
            yield Cause(Rank.GLARING, "a second prior", reason, (first.statement, second.statement))
    yield Cause(Rank.USUAL, "a prior that differs from the simulator's", "")


def _keeps_to(term: Term, side: str, bound: Node) -> bool:
    """Tell whether a prior has no mass beyond a bound. One on `log(x)` is taken to have none."""
    if term.variate.kind not in ("variable", "indexed") and not term.variate.text.startswith("to_"):
        return True
    if term.distribution == "uniform" and len(term.arguments) == 2:
        return term.arguments[side == "upper"].text == bound.text
    if term.distribution in ("beta", "beta_proportion"):
        return evaluate(bound, {}) == (1 if side == "upper" else 0)
    return term.distribution in _POSITIVE and side == "lower" and evaluate(bound, {}) == 0


def bounds(flow: Flow, name: str, drift: int) -> Iterator[Cause]:
    """Find an ordering, or a bound that cuts the prior, which the simulator must apply too."""
    declared, terms = flow.types[name], flow.priors([name])
    if declared.kind.endswith("ordered"):
        yield Cause(Rank.LIKELY, f"a simulator that does not draw `{name}` in order", "")
    # A floor that only the program has can only draw a parameter up, and a ceiling down.
    for side, direction in (("lower", 1), ("upper", -1)):
        bound = declared.bounds.get(side)
        if not bound or direction * drift < 0 or any(_keeps_to(t, side, bound) for t in terms):
            continue
        is_natural = evaluate(bound, {}) == (1 if side == "upper" else 0)
        if terms or not is_natural:
            what = f"a simulator that ignores {quoted(f'{side}={bound.text}')} on `{name}`"
            yield Cause(Rank.POSSIBLE if is_natural else Rank.USUAL, what, "")
            return
