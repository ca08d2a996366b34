"""The usual causes of a failed model check, each with the sign of it that a program shows."""

from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from sbcflow.models.stan.syntax.confusions import confusion_in
from sbcflow.models.stan.syntax.flow import Flow, Term
from sbcflow.models.stan.syntax.linearity import needs_jacobian
from sbcflow.models.stan.syntax.queries import subject_of
from sbcflow.models.stan.syntax.tree import Node

_MULTIVARIATE = ("multi", "dirichlet")


class Rank(IntEnum):
    """How strongly the program's text suggests a cause."""

    GLARING = 0
    LIKELY = 1
    USUAL = 2
    POSSIBLE = 3


class Cause(NamedTuple):
    """Something to look for. Its reason names the places of its statements, each as `{}`."""

    rank: Rank
    what: str
    reason: str
    statements: tuple[Node, ...] = ()


def quoted(text: str, width: int = 40) -> str:
    """Put code in backticks, and cut it short if it is longer than `width`."""
    return f"`{text}`" if len(text) <= width else f"`{text[: width - 3].rstrip()}...`"


def _in_reason(node: Node) -> str:
    return quoted(node.text).replace("{", "{{").replace("}", "}}")


def jacobians(flow: Flow, names: Collection[str], drift: int) -> Iterator[Cause]:
    """Find distributions on nonlinear functions of these parameters."""
    for term in flow.terms:
        if not needs_jacobian(flow, term, names):
            continue
        involved = {*flow.sources(term.variate)} & {*flow.parameters}
        if adjustments := flow.written_out(involved):
            yield Cause(Rank.LIKELY, "a wrong Jacobian", " at {}", (adjustments[0],))
            continue
        # Without its Jacobian, a prior on log(x) is too large by a factor of x, which draws x up.
        on_log = any(term.variate.text == f"log({name})" for name in names)
        rank = Rank.POSSIBLE if on_log and drift < 0 else Rank.GLARING
        reason = f", since {{}} puts a distribution on {_in_reason(term.variate)}"
        yield Cause(rank, "a missing Jacobian", reason, (term.statement,))


def confusions(flow: Flow, names: Collection[str], drift: int, numpy: bool) -> Iterator[Cause]:
    """Find arguments that are easily confused. `numpy` says that the simulator is in Python."""
    for term in sorted(flow.terms, key=flow.is_prior):
        if found := confusion_in(flow, term, names, drift):
            reason = f" at {{}}, since Stan's `{term.distribution}` takes {found.stan}"
            if numpy and found.numpy:
                reason += f" and NumPy's takes {found.numpy}"
            rank = Rank.LIKELY if found.likely else Rank.POSSIBLE
            yield Cause(rank, found.mistake, reason, (term.statement,))


def _has_many_observations(flow: Flow, term: Term) -> bool:
    picks_one = any(
        index.kind not in ("range", "omitted")
        for node in term.variate.find("indexed")
        for index in node.children[1:]
    )
    declared = flow.types.get(subject_of(term.variate) or "")
    # A loop whose index is an argument sums over an unknown count that all observations share.
    loops = {loop.name for loop in flow.around(term.statement, "for")}
    if picks_one or not declared or any(flow.involves(part, loops) for part in term.arguments):
        return False
    axes_of_one = 1 if term.distribution.startswith(_MULTIVARIATE) else 0
    return len(declared.dimensions + declared.sizes) > axes_of_one


def mixtures(flow: Flow, names: Collection[str]) -> Iterator[Cause]:
    """Find mixtures whose components are densities of a whole vector."""
    for statement in flow.statements:
        for call in statement.find("call"):
            if call.name not in ("log_mix", "log_sum_exp") or not flow.involves(call, names):
                continue
            behind = flow.assignments_behind([call])
            for term in flow.terms:
                inside = call.start <= term.variate.start < call.end or term.statement in behind
                if inside and _has_many_observations(flow, term):
                    reason = f", since `{call.name}` at {{}} mixes densities of all of "
                    reason += f"{_in_reason(term.variate)} at once"
                    what = "a mixture that should be taken for each element"
                    yield Cause(Rank.GLARING, what, reason, (statement,))


def indices(flow: Flow, names: Collection[str]) -> Iterator[Cause]:
    """Find a matrix of which only the diagonal, such as `x[j, j]`, is read in nested loops."""
    for statement in flow.statements:
        if not flow.involves(statement, names):
            continue
        loops = {loop.name for loop in flow.around(statement, "for")}
        value = statement.children[-1] if statement.kind == "assignment" else statement
        elements = list(value.find("indexed"))
        for node in elements:
            used = [index.text for index in node.children[1:] if index.text in loops]
            alike = {other.text for other in elements if subject_of(other) == subject_of(node)}
            if len({*used}) < min(len(used), len(loops)) and len(alike) == 1:
                reason = f", since {{}} has {_in_reason(node)}"
                yield Cause(Rank.GLARING, "a wrong index", reason, (statement,))


def likelihoods(flow: Flow, names: Collection[str]) -> Iterator[Cause]:
    """Name the distributions that these parameters go into, or say that no data are modelled."""
    likelihood = flow.likelihood()
    if not likelihood and not flow.written_out(flow.parameters):
        yield Cause(Rank.GLARING, "a missing likelihood", ", since no statement models the data")
    elif any(flow.involves(node, names) for node in likelihood):
        yield Cause(Rank.USUAL, "a likelihood that differs from the simulator's", "")
    for term in flow.terms:
        variate = subject_of(term.variate)
        is_group = variate and variate not in names and flow.is_prior(term)
        if is_group and any(flow.involves(argument, names) for argument in term.arguments):
            what = f"a distribution of `{variate}` that differs from the simulator's"
            yield Cause(Rank.USUAL, what, "")
            return
