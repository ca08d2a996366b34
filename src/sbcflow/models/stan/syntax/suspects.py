"""After a failed model check, say which lines of the program to read and what to look for."""

import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan.syntax import causes, prior_causes
from sbcflow.models.stan.syntax.causes import Cause, Rank, quoted
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.flow import Flow
from sbcflow.models.stan.syntax.queries import variables_in
from sbcflow.models.stan.syntax.source import origin, whole_program
from sbcflow.models.stan.syntax.tree import Node, blocks

MAX_STATEMENTS = 4
MAX_CAUSES = 3
MAX_LENGTH = 250

Place = Callable[[Node], str]


def _data_in_variates(code: str) -> list[str]:
    """Name the data behind residuals, as `y` is behind `err = y - mu; err ~ normal(0, 1)`."""
    flow, block = Flow(code, ()), blocks(code).get("data")
    data = {declared.name for declared in block.find("declared")} if block else set()
    behind = flow.sources(*(term.variate for term in flow.terms))
    return [name for name in behind if name in data and flow.types[name].kind != "int"]


def _statements_of(flow: Flow, names: Collection[str]) -> list[Node]:
    """List the statements that involve these parameters, beginning with their priors."""
    involved = [node for node in flow.statements if flow.involves(node, names)]
    direct = [node for node in involved if {*names} & {*variables_in(node)}]
    priors = [term.statement for term in flow.priors(names)]
    uses = [node for node in direct if node in flow.densities and node not in priors]
    assignments = [node for node in direct if node not in flow.densities]
    likelihood = [node for node in flow.likelihood() if node in involved]
    # A total such as `target += lprior` says nothing that its terms do not.
    rest = [node for node in involved if node.children[-1].kind != "variable"]
    # The groups take turns, so that a long one leaves room for the others.
    turns = zip_longest(priors, uses, assignments, likelihood)
    return [*filter(None, chain.from_iterable(turns)), *rest]


def _causes_of(flow: Flow, names: Collection[str], drift: int, numpy: bool) -> list[Cause]:
    """List the causes that lie in how the program uses these parameters."""
    return [
        *causes.mixtures(flow, names),
        *causes.indices(flow, names),
        *causes.jacobians(flow, names, drift),
        *causes.confusions(flow, names, drift, numpy),
        *causes.likelihoods(flow, names),
    ]


def _where(opening: str, statements: list[Node], place: Place) -> str:
    """Name as many statements as fit. Long ones are cut short before any is left out."""
    for count in range(min(len(statements), MAX_STATEMENTS), 0, -1):
        for width in (100, 80, 60, 45):
            *others, last = (
                f"{place(node)}, {quoted(node.text.removesuffix(';').rstrip(), width)}"
                for node in statements[:count]
            )
            sentence = f"{opening} {', '.join([*others, f'and {last}']) if others else last}"
            if len(sentence) <= MAX_LENGTH:
                return sentence
    return sentence if statements else ""


def _what(found: list[Cause], place: Place) -> str:
    """Name the likeliest causes that fit, each kind of cause only once."""
    clauses: dict[str, str] = {}
    for cause in found:
        clause = cause.what + cause.reason.format(*map(place, cause.statements))
        fits = len("Look for " + "; or ".join([*clauses.values(), clause])) <= MAX_LENGTH
        if len(clauses) < MAX_CAUSES and (fits or not clauses):
            clauses.setdefault(cause.what, clause)
    return "Look for " + "; or ".join(clauses.values()) if clauses else ""


def suspects(
    entry: ModelEntry, variable: str | None, drift: int, outcomes: Collection[str]
) -> list[str]:
    """Give up to two sentences with no full stop: where a variable appears, and what to look for.

    `variable` is the one that failed worst, or None if that is no variable of the program. `drift`
    is 1 if the program draws it above the simulator's true values, -1 if below, and otherwise 0.
    A program that cannot be parsed gives no sentences.
    """
    if entry.stan is None:
        return []
    code = whole_program(entry)
    try:
        outcomes = outcomes or _data_in_variates(code)
        flow = Flow(code, outcomes)
    except CannotRewrite:
        return []
    generated = Flow(code, outcomes, "generated quantities")
    name = re.split(r"[\[.]", variable or "")[0]
    numpy = entry.simulator_kind == "python"

    @cache
    def place(node: Node) -> str:
        file, line = origin(entry, node.line)
        return f"line {line}" if file == Path(str(entry.stan)) else f"line {line} of {file.name}"

    definition: list[Node] = []
    if name in flow.parameters:
        opening, statements = "It appears at", _statements_of(flow, [name])
        found = [*prior_causes.priors(flow, name), *_causes_of(flow, [name], drift, numpy)]
        found += prior_causes.bounds(flow, name, drift)
    elif name in flow.types and name in generated.assignments:
        # A start such as `rep_vector(0, N)` matters less than what is then added to it.
        assignments = generated.assignments[name]
        varying = [node for node in assignments if generated.involves(node, flow.parameters)]
        definition = (varying or assignments)[:2]
        sources = generated.sources(*(node.children[-1] for node in assignments))
        parameters = [source for source in sources if source in flow.parameters]
        opening, statements = "It comes from", _statements_of(flow, parameters)
        found = [Cause(Rank.USUAL, f"a definition of `{name}` that differs in the simulator", "")]
        # The variable may rise or fall with its parameters, so its drift says nothing of theirs.
        found += _causes_of(flow, parameters, 0, numpy)
        for parameter in parameters:
            found += prior_causes.priors(flow, parameter)
    else:
        opening, statements = "The outcomes are modelled at", flow.likelihood()
        behind = flow.assignments_behind(statements)
        found = [
            cause
            for cause in _causes_of(flow, flow.parameters, 0, numpy)
            if cause.rank == Rank.GLARING
            or (cause.rank < Rank.POSSIBLE and {*cause.statements} <= {*statements, *behind})
        ]
        statements += [node for node in behind if flow.involves(node, flow.parameters)]

    found.sort(key=lambda cause: cause.rank)
    glaring = [node for cause in found if cause.rank == Rank.GLARING for node in cause.statements]
    first = [node for node in glaring if node in statements]
    statements = list(dict.fromkeys(definition + first + statements))
    return [text for text in (_where(opening, statements, place), _what(found, place)) if text]
