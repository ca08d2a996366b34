"""The kinds of summand from which outcomes can be drawn: a distribution, and a mixture of some."""

from dataclasses import dataclass

from sbcflow.models.stan.derive.density import Summand
from sbcflow.models.stan.derive.slices import Lines, Replacement, braced
from sbcflow.models.stan.derive.statements import Use, comment_on
from sbcflow.models.stan.derive.variates import Variate
from sbcflow.models.stan.syntax.tree import Node

WRONG_WEIGHTS = "a mixture whose weights do not sum to 1"


@dataclass(frozen=True)
class Drawable:
    """One summand of the likelihood. This class serves for one that is a single distribution."""

    summand: Summand
    uses: list[Use]

    @property
    def variate(self) -> Variate:
        return self.uses[0].variate

    @property
    def count(self) -> str:
        """How many elements of the pointwise log-likelihood the summand gives."""
        return self.uses[0].count

    @property
    def inputs(self) -> list[Node]:
        """All that the draws are made from."""
        return [node for use in self.uses for node in use.inputs]

    def replaced_by(self, lines: Lines) -> Replacement:
        return Replacement(self.summand.statement, [comment_on(self.summand.statement), *lines])

    def drawing(self) -> list[Replacement]:
        return [self.replaced_by(self.uses[0].drawing())]

    def log_densities(self, into: str, counter: str) -> Lines:
        return self.uses[0].log_densities(into, counter)


@dataclass(frozen=True)
class Mixture(Drawable):
    """A draw is made from every component, and one of those is chosen by the weights."""

    log_weights: str
    """The text of a vector."""
    weight_inputs: list[Node]

    @property
    def count(self) -> str:
        return "1"

    @property
    def inputs(self) -> list[Node]:
        return [*super().inputs, *self.weight_inputs]

    def _choosing(self, candidates: str) -> Lines:
        line, weights = self.summand.statement.line, self.log_weights
        return [
            f'if (abs(log_sum_exp({weights})) > 1e-6) reject("Line {line} has {WRONG_WEIGHTS}.");',
            self.variate.set_to(f"{candidates}[categorical_rng(softmax({weights}))]"),
        ]

    def drawing(self) -> list[Replacement]:
        candidates = ", ".join(use.one_draw() for use in self.uses)
        return [self.replaced_by(self._choosing(f"{{{candidates}}}"))]

    def log_densities(self, into: str, counter: str) -> Lines:
        return [f"{counter} += 1;", f"{into}[{counter}] = {self.summand.node.text};"]


@dataclass(frozen=True)
class GatheredMixture(Mixture):
    """Its components are gathered in a container, as in `lps[k] = log(w[k]) + normal_lpdf(...)`."""

    container: str
    without_density: str
    """The gathering statement, with only the weight left in it."""

    def drawing(self) -> list[Replacement]:
        (use,) = self.uses
        program, gathering = use.program, use.term.statement
        candidates, (declaration, *_) = program.fresh("candidates"), program.setting[self.container]
        kind = "int" if self.variate.is_integer else "real"
        index = gathering.children[0].text.removeprefix(self.container)
        declared = [declaration.text, f"array[size({self.container})] {kind} {candidates};"]
        drawn = [comment_on(gathering), f"{candidates}{index} = {use.one_draw()};"]
        return [
            Replacement(declaration, declared),
            Replacement(gathering, braced("", [*drawn, self.without_density])),
            self.replaced_by(self._choosing(candidates)),
        ]
