"""Read each summand of the likelihood as a way to draw outcomes: a distribution, or a mixture."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from sbcflow.models.stan.derive.density import Density, Summand, operator_of, summands_of
from sbcflow.models.stan.derive.dependence import FIXED, values_read
from sbcflow.models.stan.derive.drawable import Drawable, GatheredMixture, Mixture
from sbcflow.models.stan.derive.slices import Replacement
from sbcflow.models.stan.derive.statements import Use, comment_on
from sbcflow.models.stan.derive.variates import Variate, axes_of, variate_of
from sbcflow.models.stan.syntax.flow import Term, term_of
from sbcflow.models.stan.syntax.tree import Node

_UNKNOWN = "a term of the likelihood that is neither one distribution nor a mixture of some"


class Likelihood:
    """It raises `CannotRewrite` unless every summand can be read."""

    def __init__(self, density: Density) -> None:
        self.density, self.program = density, density.program
        self.parts = [self._part(summand) for summand in density.likelihood]

    @cached_property
    def transformed(self) -> dict[str, tuple[Node, Variate]]:
        """The transformed data that stand for an outcome element by element, as `log_y` for `y`.

        Each has its one assignment, and the variate that is assigned there.
        """
        program = self.program
        found: dict[str, tuple[Node, Variate]] = {}
        for name in program.declared_in(FIXED):
            declaration, *assignments = program.setting[name]
            (declared,) = (node for node in declaration.parts("declared") if node.name == name)
            values = [declared] * len(declared.children[1:]) + assignments
            if len(values) != 1 or operator_of(values[0]) != "=":
                continue
            target, value = values[0].children
            variate = variate_of(program, value, [*self.density.outcomes, *found])
            setter = assignments[0] if assignments else declaration
            if not variate or variate.indices != target.text.removeprefix(name):
                continue
            # The way back is taken later, when the other variables must have the same values.
            others = (s for n in values_read(value) for s in program.setting.get(n, ()))
            is_settled = all(other.end <= program.outermost(setter).start for other in others)
            if is_settled and not self.density.has_outcomes(*program.conditions(setter)):
                found[name] = (setter, variate)
        return found

    def outcome_behind(self, variate: Variate) -> Variate:
        """Give the elements of an outcome that a variate stands for."""
        if variate.variable not in self.transformed:
            return variate
        name = self.transformed[variate.variable][1].variable
        return self.outcome_behind(replace(variate, variable=name, place=name + variate.indices))

    def undoing(self, parts: list[Drawable]) -> Iterator[Replacement]:
        """Give the statements that turn the transformed data back into outcomes, the last first."""
        names = list(dict.fromkeys(part.variate.variable for part in parts))
        for name in (name for name in names if name in self.transformed):
            setter, variate = self.transformed[name]
            names.append(variate.variable)
            yield Replacement(setter, [comment_on(setter), variate.set_to(name + variate.indices)])

    def _use(self, summand: Summand, term: Term) -> Use:
        density, program, text = self.density, self.program, term.variate.text[:60]
        indices = [i for node in term.variate.find("indexed") for i in node.children[1:]]
        deciding = [*program.conditions(term.statement), *indices]
        if density.has_outcomes(*deciding) or density.has_parameters(*deciding):
            by = "outcomes" if density.has_outcomes(*deciding) else "parameters"
            raise summand.refusal(f"a likelihood whose branch, loop or index depends on the {by}")
        variate = variate_of(program, term.variate, [*density.outcomes, *self.transformed])
        if not variate:
            raise summand.refusal(
                f"a distribution on `{text}`, which cannot be undone to an outcome"
            )
        return Use(program, term, variate)

    def _component(self, summand: Summand, parts: list[Summand]) -> tuple[Use, str, list[Node]]:
        """Split a component into its distribution, the text of its log weight, and that's nodes."""
        of_data = [part for part in parts if part.term and self.density.has_outcomes(part.node)]
        if len(of_data) != 1 or not (term := of_data[0].term):
            raise summand.refusal(_UNKNOWN)
        if not (use := self._use(summand, term)).variate.is_one_element:
            raise summand.refusal("a mixture whose components each cover several outcomes at once")
        others = [part for part in parts if part is not of_data[0]]
        signed = (f" {'-' if part.is_negated else '+'} ({part.node.text})" for part in others)
        return use, "0" + "".join(signed), [part.node for part in others]

    def _gathered(self, summand: Summand, container: Node, weights: list[Node]) -> Mixture:
        program = self.program
        if container.kind != "variable" or len(axes_of(program, container) or "") != 1:
            raise summand.refusal(_UNKNOWN)
        setters = program.setting[container.name]
        gathering = [s for s in setters if any(term_of(s, call) for call in s.find("call"))]
        if len(gathering) != 1 or gathering[0].kind != "assignment":
            raise summand.refusal(_UNKNOWN)
        statement, sign = gathering[0], operator_of(gathering[0])
        parts = list(summands_of(statement, statement.children[-1]))
        use, weight, inputs = self._component(summand, parts)
        inputs += [setter.children[-1] for setter in setters if setter is not statement]
        own_loops = program.loops_around(statement)[len(program.loops_around(summand.statement)) :]
        counters = {loop.name for loop in own_loops if loop.kind == "for"}
        is_one_outcome = values_read(use.term.variate).isdisjoint(counters) and len(own_loops) == 1
        if sign not in ("=", "+=") or not is_one_outcome:
            raise summand.refusal(_UNKNOWN)
        prior = "".join(f"log(to_vector({weight.text})) + " for weight in weights)
        log_weights = f"{prior}to_vector({container.name})"
        rest = f"{statement.children[0].text} {sign} {weight};"
        inputs = [node for node in [*inputs, *weights] if node.text != container.name]
        return GatheredMixture(summand, [use], log_weights, inputs, container.name, rest)

    def _mixture(self, summand: Summand) -> Mixture:
        arguments, is_mix = list(summand.node.children[1:]), summand.node.name == "log_mix"
        weights, components = (arguments[:1], arguments[1:]) if is_mix else ([], arguments)
        if len(components) == 1 and components[0].kind not in ("array", "row_vector"):
            return self._gathered(summand, components[0], weights)
        given = [f"log({weights[0].text})", f"log1m({weights[0].text})"] if is_mix else []
        if len(components) == 1:
            components = list(components[0].children)
            given = [f"log({w.text}[{k + 1}])" for w in weights for k in range(len(components))]
        read = [
            self._component(summand, list(summands_of(summand.statement, c))) for c in components
        ]
        uses, own_weights, inputs = zip(*read, strict=True)
        if len({use.term.variate.text for use in uses}) > 1:
            raise summand.refusal("a mixture whose components are of different outcomes")
        given = given or ["0"] * len(uses)
        sums = (f"{first}{second[1:]}" for first, second in zip(given, own_weights, strict=True))
        every_input = [*weights, *(node for nodes in inputs for node in nodes)]
        return Mixture(summand, list(uses), f"[{', '.join(sums)}]'", every_input)

    def _part(self, summand: Summand) -> Drawable:
        if term := summand.term:
            return Drawable(summand, [self._use(summand, term)])
        node = summand.node
        if (
            node.kind == "call"
            and node.name in ("log_mix", "log_sum_exp")
            and not summand.is_negated
        ):
            return self._mixture(summand)
        raise summand.refusal(_UNKNOWN)

    def _outcome_of(self, part: Drawable) -> str:
        return self.outcome_behind(part.variate).variable

    def _outcomes_read(self, parts: list[Drawable]) -> set[str]:
        inputs = (node for part in parts for node in part.inputs)
        return self.program.sources(*inputs) & {*self.density.outcomes}

    def _by_variable(self, parts: list[Drawable]) -> list[list[Drawable]]:
        """Undoing `log_y` sets all of `y`, so the draws of `y` itself come afterwards."""
        names = dict.fromkeys(part.variate.variable for part in parts)
        in_order = sorted(names, key=lambda name: name not in self.transformed)
        return [[part for part in parts if part.variate.variable == name] for name in in_order]

    @cached_property
    def stages(self) -> list[list[Drawable]]:
        """The parts of each outcome, after those of the outcomes that it depends on.

        If two outcomes depend on each other, as two time series may, all parts make one stage.
        """
        outcomes = self.density.outcomes
        parts = {y: [part for part in self.parts if self._outcome_of(part) == y] for y in outcomes}
        needs = {y: sorted(self._outcomes_read(parts[y]) - {y}) for y in outcomes}
        try:
            in_order = list(TopologicalSorter(needs).static_order())
        except CycleError:
            if mixed := next(
                (each for each in parts.values() if self._by_variable(each)[1:]), None
            ):
                form = "an outcome that is modelled on two scales, and depends on another"
                raise mixed[0].summand.refusal(form) from None
            return [self.parts]
        return [stage for y in in_order for stage in self._by_variable(parts[y])]

    @cached_property
    def first_feedback(self) -> Summand | None:
        """The first summand that depends on outcomes of its own stage, as in an autoregression."""
        for stage in self.stages:
            drawn = set(map(self._outcome_of, stage))
            if part := next((each for each in stage if self._outcomes_read([each]) & drawn), None):
                return part.summand
        return None
