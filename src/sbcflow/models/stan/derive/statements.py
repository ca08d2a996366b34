"""Write the Stan statements that draw a variate from its distribution, or give its log density."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sbcflow.models.stan.derive.dependence import Dependence
from sbcflow.models.stan.derive.families import Distribution, distribution_of
from sbcflow.models.stan.derive.slices import Lines, braced
from sbcflow.models.stan.derive.variates import FROM_ARRAY, Variate, is_scalar
from sbcflow.models.stan.syntax.edits import PREFIX
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.flow import Term
from sbcflow.models.stan.syntax.tree import Node
from sbcflow.models.stan.syntax.truncation import INTEGER_ARGUMENTS, log_probability_between

type Limit = tuple[str, str]  # a comparison that is true outside the range, and its bound

_MOST_TRIES = 100_000


def comment_on(statement: Node) -> str:
    """Each rewritten statement follows such a comment, by which stanc's errors are traced back."""
    return f"// Line {statement.line}: {statement.text[:160]}"


@dataclass(frozen=True)
class Use:
    """One use of a distribution, on a variate that can be assigned to."""

    program: Dependence
    term: Term
    variate: Variate

    @cached_property
    def distribution(self) -> Distribution:
        return distribution_of(self.program, self.term)

    @property
    def _truncation(self) -> list[str]:
        """The lower and the upper bound of `T[,]`, each of which may be empty."""
        found = self.term.statement.parts("truncation")
        return [bound.text for bound in found[0].children[1:]] if found else ["", ""]

    @property
    def inputs(self) -> list[Node]:
        """All that a draw is made from."""
        return [*self.term.arguments, *self.term.statement.parts("truncation")]

    @property
    def is_truncated(self) -> bool:
        return any(self._truncation)

    @property
    def _is_repeated(self) -> bool:
        unit, axes = self.distribution.unit, self.variate.axes
        return (unit == "number" and axes != "") or (unit == "vector" and axes.startswith("a"))

    @property
    def count(self) -> str:
        """How many independent draws the variate holds."""
        return f"size({self.term.variate.text})" if self._is_repeated else "1"

    def _arguments(self) -> tuple[Lines, list[str]]:
        """Write what must come before the loop over the draws, and the arguments of one draw."""
        distribution, element = self.distribution, self.program.fresh("element")
        before, arguments = [], [argument.text for argument in distribution.arguments]
        for place in distribution.varying if self._is_repeated else ():
            if distribution.unit == "vector":
                arguments[place] = f"{PREFIX}vector_at({arguments[place]}, {element})"
            elif not is_scalar(self.program, distribution.arguments[place]):
                name = self.program.fresh(f"argument_{place + 1}")
                kind = "int" if place < INTEGER_ARGUMENTS.get(distribution.name, 0) else "real"
                value = f"{PREFIX}each({arguments[place]}, {self.count})"
                before.append(f"array[{self.count}] {kind} {name} = {value};")
                arguments[place] = f"{name}[{element}]"
        return before, arguments

    def _over_elements(self, lines: Lines) -> Lines:
        return braced(f"for ({self.program.fresh('element')} in 1 : {self.count})", lines)

    def _draw_within(self, target: str, value: str, limits: list[Limit]) -> Lines:
        if not limits:
            return [f"{target} = {value};"]
        outside = " || ".join(f"{target} {sign} ({bound})" for sign, bound in limits)
        tries = self.program.fresh("tries")
        again = [f"{target} = {value};", f"{tries} += 1;"]
        return [
            f"int {tries} = 1;",
            again[0],
            *braced(f"while (({outside}) && {tries} < {_MOST_TRIES})", again),
            f'if ({outside}) reject("Line {self.term.statement.line} has too narrow a range.");',
        ]

    def one_draw(self, arguments: list[str] | None = None) -> str:
        distribution = self.distribution
        if not distribution.can_be_drawn:
            name = distribution.name
            form = f"the distribution `{name}`, for which there is no `{name}_rng`"
            raise CannotRewrite(self.term.statement.line, form)
        if distribution.is_discrete != self.variate.is_integer:
            form = "a continuous distribution on data that are declared `int`"
            raise CannotRewrite(self.term.statement.line, form)
        arguments = arguments or [argument.text for argument in distribution.arguments]
        draw = distribution.draw(self.variate.place, arguments)
        return self._on_the_circle(draw) if distribution.name == "von_mises" else draw

    def _on_the_circle(self, angle: str) -> str:
        """Stan draws an angle on any turn of the circle, and the data are declared on one."""
        lower = self.program.types[self.variate.variable].bounds.get("lower")
        is_known = lower and is_scalar(self.program, lower) and not self.variate.is_transformed
        start = f"({lower.text})" if lower and is_known else "(-pi())"
        return f"{start} + fmod(fmod({angle} - {start}, 2 * pi()) + 2 * pi(), 2 * pi())"

    def drawing(
        self,
        limits: Iterable[Limit] = (),
        each: str = "{}",
        whole: str = "{}",
        *,
        in_turn: bool = False,
    ) -> Lines:
        """Draw the variate. `each` goes around every drawn number, and `whole` around them all.

        With `in_turn`, the arguments are worked out anew for each element, from those before it.
        """
        variate, fresh = self.variate, self.program.fresh
        limits = [*limits, *(pair for pair in zip("<>", self._truncation, strict=True) if pair[1])]
        before, arguments = self._arguments()
        value, drawn = each.replace("{}", self.one_draw(arguments)), fresh("drawn")
        kind = "int" if variate.is_integer else "real"
        if self.distribution.unit == "vector":
            value += "'" if variate.axes.endswith("r") else ""
        if not self._is_repeated:
            if not limits:
                return [variate.set_to(value)]
            within = self._draw_within(drawn, value, limits)
            return braced("", [f"{kind} {drawn};", *within, variate.set_to(drawn)])
        if self.distribution.unit == "vector":
            kind = "row_vector" if variate.axes.endswith("r") else "vector"
            kind += f"[dims({variate.place})[2]]"
        one = self._draw_within(f"{drawn}[{fresh('element')}]", value, limits)
        converted = FROM_ARRAY[variate.axes[0]].format(drawn)
        declared = f"array[{self.count}] {kind} {drawn};"
        assigned = variate.set_to(whole.replace("{}", converted))
        if in_turn:
            return braced("", [declared, *self._over_elements([*before, *one, assigned])])
        return braced("", [*before, declared, *self._over_elements(one), assigned])

    def log_densities(self, into: str, counter: str) -> Lines:
        """Put the log density of each draw at the next places of a vector."""
        before, arguments = self._arguments()
        distribution, value = self.distribution, self.term.variate.text
        if self._is_repeated and distribution.unit == "number":
            kind, name = (
                "int" if distribution.is_discrete else "real",
                self.program.fresh("variate"),
            )
            before.append(
                f"array[{self.count}] {kind} {name} = {PREFIX}each({value}, {self.count});"
            )
            value = name
        value += f"[{self.program.fresh('element')}]" if self._is_repeated else ""
        density = f"{distribution.density}({value}{' | ' * bool(arguments)}{', '.join(arguments)})"
        if self.is_truncated:
            lower, upper = self._truncation
            lower = f"({lower}) - 1" if lower and distribution.is_discrete else lower
            density += f" - {log_probability_between(distribution.name, lower, upper, arguments)}"
        lines = [f"{counter} += 1;", f"{into}[{counter}] = {density};"]
        return braced("", [*before, *self._over_elements(lines)]) if self._is_repeated else lines
