"""How a program's parameters reach its density, directly or through assignments."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sbcflow.models.stan.syntax.declarations import declared_types
from sbcflow.models.stan.syntax.queries import DENSITIES, parameters, subject_of, variables_in
from sbcflow.models.stan.syntax.tree import Node, blocks

_TOTALS = ("target", "jacobian")


class Term(NamedTuple):
    """One use of a distribution, as in `y ~ normal(0, 1)` or `normal_lpdf(y | 0, 1)`."""

    statement: Node
    distribution: str
    variate: Node
    arguments: tuple[Node, ...]


def term_of(statement: Node, node: Node) -> Term | None:
    """Read a part of a statement, or the whole of a `~`, as one use of a distribution."""
    if node.kind == "tilde":
        variate, call = node.children[:2]
        return Term(statement, call.name, variate, call.children[1:])
    if node.kind == "call" and node.name.endswith(DENSITIES) and len(node.children) > 1:
        return Term(statement, node.name.rpartition("_")[0], node.children[1], node.children[2:])
    return None


def terms_in(statement: Node) -> list[Term]:
    nodes = [statement] if statement.kind == "tilde" else statement.find("call")
    return [term for node in nodes if (term := term_of(statement, node))]


def assigned_by(statement: Node) -> str | None:
    """Name the variable to which a statement gives a value, if there is one."""
    if statement.kind == "declared":
        return statement.name if len(statement.children) > 1 else None
    return subject_of(statement.children[0]) if statement.kind == "assignment" else None


def adds_to_density(statement: Node) -> bool:
    if statement.kind == "tilde" or assigned_by(statement) in _TOTALS:
        return True
    return any(call.name.endswith(("_lp", "_jacobian")) for call in statement.find("call"))


class Flow:
    """The statements that run up to the end of one block, and what goes into each.

    The model block and the generated quantities cannot see each other, and may use the same name
    for different things, so a flow has only one of the two. The order of statements is ignored.
    """

    def __init__(self, code: str, outcomes: Collection[str], last: str = "model") -> None:
        found = blocks(code)
        names = ("transformed data", "transformed parameters", last)
        self._blocks = [found[name] for name in names if name in found]
        self.outcomes = {*outcomes}
        self.types = declared_types(code)
        self.parameters = parameters(code)
        kinds = ("tilde", "assignment", "declared", "call_statement")
        statements = [node for block in self._blocks for node in block.find(*kinds)]
        self.assignments: dict[str, list[Node]] = {}
        for statement in statements:
            if (name := assigned_by(statement)) and name not in _TOTALS:
                self.assignments.setdefault(name, []).append(statement)
        additions = [node for node in statements if adds_to_density(node)]
        used = {*additions, *self.assignments_behind(additions)}
        self.statements = [node for node in statements if node in used]
        """The statements that add to the density, and the assignments that go into them."""
        self.terms = [term for node in self.statements for term in terms_in(node)]
        self.densities = [node for node in self.statements if node in additions or terms_in(node)]
        """The statements that add to the density, or work out a term that is added later."""

    def sources(self, *nodes: Node) -> list[str]:
        """Name all variables whose values go into these nodes, the nearest first."""
        found = list(dict.fromkeys(name for node in nodes for name in variables_in(node)))
        for name in found:
            for assignment in self.assignments.get(name, ()):
                found += sorted({*variables_in(assignment.children[-1])} - {*found})
        return found

    def assignments_behind(self, nodes: Iterable[Node]) -> list[Node]:
        """List the assignments whose values go into these nodes, the nearest first."""
        return [node for name in self.sources(*nodes) for node in self.assignments.get(name, ())]

    def involves(self, node: Node, names: Collection[str]) -> bool:
        """Tell whether any of these variables goes into a node, however indirectly."""
        read = node.children[-1] if node.kind in ("assignment", "declared") else node
        return any(name in names for name in self.sources(read))

    def around(self, statement: Node, *kinds: str) -> list[Node]:
        """List the loops or branches of these kinds that hold a statement."""
        found = (node for block in self._blocks for node in block.find(*kinds))
        return [node for node in found if node.start <= statement.start < node.end]

    def is_prior(self, term: Term) -> bool:
        """Tell whether a term puts its distribution on parameters, and not on data."""
        variate = term.variate
        if subject_of(variate) in self.parameters:
            return True
        return self.involves(variate, self.parameters) and not self.involves(variate, self.outcomes)

    def priors(self, names: Collection[str]) -> list[Term]:
        """List the terms that put a distribution on these parameters, or on a function of them."""
        return [t for t in self.terms if self.is_prior(t) and self.involves(t.variate, names)]

    def likelihood(self) -> list[Node]:
        """List the statements that model data, first those that name a distribution."""
        named = [term.statement for term in self.terms if not self.is_prior(term)]
        with_terms = {term.statement for term in self.terms}
        others = [node for node in self.densities if node not in with_terms]
        return list(dict.fromkeys([*named, *filter(self._reads_outcomes, others)]))

    def _reads_outcomes(self, statement: Node) -> bool:
        """Tell whether an outcome goes into a statement, if only as an index: `log(p[y[n]])`."""
        nodes = [statement, *self.assignments_behind([statement])]
        return any(used.name in self.outcomes for node in nodes for used in node.find("variable"))

    def written_out(self, names: Collection[str]) -> list[Node]:
        """List what adds a function of these parameters to the density, but for distributions.

        Such a statement, like `target += -log(sigma)`, may be a prior or a Jacobian adjustment.
        """
        likelihood = self.likelihood()
        return [
            node
            for node in self.densities
            if node.kind != "tilde" and node not in likelihood and self._outside_terms(node, names)
        ]

    def _outside_terms(self, statement: Node, names: Collection[str]) -> bool:
        reached = [statement]
        for node in reached:
            if node.kind == "variable":
                if node.name in names:
                    return True
                reached += [a for a in self.assignments.get(node.name, ()) if a not in reached]
            elif not (node.kind == "call" and node.name.endswith((*DENSITIES, "_lcdf", "_lccdf"))):
                reached += node.children
        return False
