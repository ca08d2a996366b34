"""Split a program's density into its summands, and tell the likelihood's from the prior's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sbcflow.core.errors import UserError, listed, unknown
from sbcflow.models.stan.derive.dependence import (
    DATA,
    FIXED,
    MODEL,
    PARAMETERS,
    TRANSFORMED,
    Dependence,
    names_set_by,
    values_read,
)
from sbcflow.models.stan.derive.variates import SUMMARIES, is_container, values_moved
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.flow import Term, adds_to_density, term_of, terms_in
from sbcflow.models.stan.syntax.tree import Node

_CUMULATIVE = ("_lcdf", "_lccdf", "_cdf")


class NoFixedModel(CannotRewrite):
    """The program is another model for each dataset, so no part of a simulator can be derived."""


@dataclass(frozen=True)
class Summand:
    """One of the things that a statement adds to the target, such as one call of a density."""

    statement: Node
    node: Node
    is_negated: bool = False

    @property
    def term(self) -> Term | None:
        """The distribution, if the summand is one and no more."""
        return None if self.is_negated else term_of(self.statement, self.node)

    def refusal(self, form: str) -> CannotRewrite:
        return CannotRewrite(self.node.line, form)


def summands_of(statement: Node, node: Node, is_negated: bool = False) -> Iterator[Summand]:
    match node.kind, node.children:
        case "parentheses", [inner]:
            yield from summands_of(statement, inner, is_negated)
        case "binary", [left, sign, right] if sign.kind == "SIGN":
            yield from summands_of(statement, left, is_negated)
            yield from summands_of(statement, right, is_negated != (sign.text == "-"))
        case _:
            yield Summand(statement, node, is_negated)


def operator_of(statement: Node) -> str:
    updates = statement.parts("UPDATE")
    return updates[0].text if updates else "="


class Density:
    """The summands of a program's density, and the outcomes that they model."""

    def __init__(self, code: str, listed_outcomes: Sequence[str] | None = None) -> None:
        self.program = program = Dependence(code)
        self._statements = list(program.statements_in(TRANSFORMED, MODEL))
        additions = filter(adds_to_density, self._statements)
        self.summands = [summand for node in additions for summand in self._summands_in(node)]
        self.rejections = [
            node
            for node in self._statements
            if node.kind == "call_statement" and node.children[0].name == "reject"
        ]
        self._listed = listed_outcomes

    def _summands_in(self, statement: Node) -> Iterator[Summand]:
        if statement.kind != "assignment" or statement.children[0].text != "target":
            yield Summand(statement, statement)
            return
        for summand in self._split(statement, statement.children[-1]):
            yield from self._accumulated(summand) or [summand]

    def _split(self, statement: Node, value: Node) -> list[Summand]:
        """A number that is added to a container counts for each element, so those stay whole."""
        summands = list(summands_of(statement, value))
        has_container = any(is_container(self.program, summand.node) for summand in summands)
        return [Summand(statement, value)] if has_container else summands

    def _accumulated(self, summand: Summand) -> list[Summand]:
        """Look behind a variable that only gathers summands, such as brms's `lprior`."""
        program, node = self.program, summand.node
        node = node.children[1] if node.kind == "call" and node.name == "sum" else node
        if summand.is_negated or node.kind != "variable" or program.conditions(summand.statement):
            return []
        setters = program.setting.get(node.name, [])
        values = [
            (s, d.children[1]) for s in setters for d in s.parts("declared") if d.children[1:]
        ]
        values += [(s, s.children[-1]) for s in setters if s.kind == "assignment"]
        readers = [s for s in self._statements if s not in setters and node.name in values_read(s)]
        for place, (setter, value) in enumerate(values):
            is_overwritten = program.loops_around(setter) and setter.children[0].kind != "indexed"
            is_a_start = operator_of(setter) == "=" and not place and not is_overwritten
            is_in_time = setter in self._statements and setter.start < summand.statement.start
            is_fed_back = node.name in values_read(value) or len(names_set_by(setter)) > 1
            if not (is_a_start or operator_of(setter) == "+=") or not is_in_time or is_fed_back:
                return []
        if readers != [summand.statement]:
            return []
        return [part for setter, value in values for part in self._split(setter, value)]

    def sources(self, summand: Summand) -> set[str]:
        return self.program.sources(summand.node, *self.program.conditions(summand.statement))

    def has_parameters(self, *nodes: Node) -> bool:
        return not self.program.sources(*nodes).isdisjoint(self.program.parameters)

    def has_outcomes(self, *nodes: Node) -> bool:
        return not self.program.sources(*nodes).isdisjoint(self.outcomes)

    def _data_behind(self, variate: Node) -> list[str]:
        """Name the data whose values go into a variate, leaving out its indices and constants."""
        program, found = self.program, list(values_moved(variate))
        for name in found:
            for setter in () if name in program.data else program.setting.get(name, ()):
                found += {*values_moved(setter.children[-1])} - {*found}
        data = [name for name in program.data if name in found]
        containers = [n for n in data if program.types[n].dimensions or program.types[n].sizes]
        return containers or data

    @cached_property
    def outcomes(self) -> list[str]:
        """The data that the program models. It raises if there are none, or if they are unclear."""
        program, found = self.program, {*(self._listed or ())}
        if wrong := found - {*program.data}:
            raise UserError(f"outcomes: {unknown('variable', min(wrong), program.data)}")
        for term in () if found else (t for node in self._statements for t in terms_in(node)):
            if not self.has_parameters(term.variate):
                if len(behind := self._data_behind(term.variate)) > 1:
                    form = f"a distribution on a mix of {listed(behind)}; list one as `outcomes`"
                    raise CannotRewrite(term.statement.line, form)
                found.update(behind)
        if outcomes := [name for name in program.data if name in found]:
            return outcomes
        with_data = [each for each in self.summands if self.sources(each) & {*program.data}]
        line = next((each.node.line for each in reversed(with_data or self.summands)), 1)
        form = "a term in which no data stand before a `~` or a bar; list the `outcomes`"
        raise CannotRewrite(line, form)

    def _is_on_parameters(self, term: Term) -> bool:
        return self.has_parameters(term.variate) and not self.has_outcomes(term.variate)

    def _normalises_data(self, summand: Summand) -> bool:
        """Tell a hand-written truncation or censoring of the data from one of a prior."""
        terms = filter(self._is_on_parameters, filter(None, (s.term for s in self.summands)))
        priors = {(term.distribution, *(a.text for a in term.arguments)) for term in terms}
        return any(
            (call.name.rpartition("_")[0], *(a.text for a in call.children[2:])) not in priors
            for call in summand.node.find("call")
            if call.name.endswith(_CUMULATIVE) and self.has_parameters(call)
        )

    def _counts_observations(self, summand: Summand) -> bool:
        """Tell a summand that grows with the number of outcomes: `-N * log1m_exp(-rate)`."""
        program = self.program
        types = [program.types[name] for name in self.outcomes]
        sizes = values_read(*(size for each in types for size in each.dimensions + each.sizes))
        nodes = [summand.node, *program.conditions(summand.statement)]
        named = {variable.name for node in nodes for variable in node.find("variable")}
        return bool(self.sources(summand) & sizes or named & {*self.outcomes})

    def _has_outcomes(self, summand: Summand) -> bool:
        return bool(self.sources(summand) & {*self.outcomes})

    def _is_of_the_data(self, summand: Summand) -> bool:
        if not (term := summand.term):
            if any(call.name.endswith(_CUMULATIVE) for call in summand.node.find("call")):
                return self._has_outcomes(summand) or self._normalises_data(summand)
            return self._has_outcomes(summand) or self._counts_observations(summand)
        if self._is_on_parameters(term):
            return False
        is_on_a_number = not values_read(term.variate)  # as in `1 ~ bernoulli(p)`
        return is_on_a_number or self._has_outcomes(summand)

    @cached_property
    def _varying(self) -> list[Summand]:
        """A summand that no parameter goes into changes no posterior, unless it draws outcomes."""
        return [
            summand
            for summand in self.summands
            if self.sources(summand) & {*self.program.parameters}
            or (summand.term and self.has_outcomes(summand.term.variate))
        ]

    @cached_property
    def likelihood(self) -> list[Summand]:
        """What stands beside a summand of the data, such as `- N * log(sigma)`, belongs to it."""
        self._refuse_a_model_that_moves()
        of_data = list(filter(self._is_of_the_data, self._varying))
        statements = {summand.statement for summand in of_data}
        return [
            summand
            for summand in self._varying
            if summand in of_data or (summand.statement in statements and not summand.term)
        ]

    @cached_property
    def unclear(self) -> list[Summand]:
        """The likelihood's summands that have no data, and so might be a prior's after all."""
        written_out = {s.statement for s in self.likelihood if self._has_outcomes(s) and not s.term}
        return [
            summand
            for summand in self.likelihood
            if not (summand.term or summand.statement in written_out)
            and not (self._has_outcomes(summand) or self._normalises_data(summand))
        ]

    @cached_property
    def prior(self) -> list[Summand]:
        return [summand for summand in self._varying if summand not in self.likelihood]

    def _is_standardised(self, variate: Node) -> bool:
        setters = (s for name in self.program.sources(variate) for s in self.program.setting[name])
        calls = (call for node in (variate, *setters) for call in node.find("call"))
        return any(call.name in SUMMARIES and self.has_outcomes(call) for call in calls)

    def _refuse_a_model_that_moves(self) -> None:
        """Other outcomes must leave the parameters, the covariates and the scale as they are."""
        program = self.program
        for declaration in program.statements_in(DATA, PARAMETERS):
            if moved := program.sources(declaration.children[0]) & {*self.outcomes}:
                name = names_set_by(declaration)[0]
                form = f"a declaration of `{name}` that depends on the outcome `{min(moved)}`"
                raise NoFixedModel(declaration.line, form)
        for statement in program.statements_in(FIXED):
            if any(call.name.endswith("_rng") for call in statement.find("call")):
                raise NoFixedModel(statement.line, "random numbers in the transformed data")
        for statement in self.rejections:
            if self.has_outcomes(*program.conditions(statement)):
                raise NoFixedModel(statement.line, "a `reject` that depends on the outcomes")
        for term in (term for node in self._statements for term in terms_in(node)):
            if not self.has_parameters(term.variate) and self._is_standardised(term.variate):
                form = "an outcome that is standardised by its own values; do that in the data"
                raise NoFixedModel(term.statement.line, form)

    @cached_property
    def unaffected(self) -> set[str]:
        """The variables outside the model block that new outcomes would leave as they are."""
        program = self.program
        computed = [*program.declared_in(FIXED), *program.declared_in(TRANSFORMED)]
        still = (n for n in computed if program.sources_of_variables(n).isdisjoint(self.outcomes))
        return {*program.data, *program.parameters, *still}
