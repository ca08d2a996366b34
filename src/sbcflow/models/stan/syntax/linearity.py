"""Tell whether a distribution on an expression needs a Jacobian adjustment."""

from collections.abc import Collection

from sbcflow.models.stan.syntax.flow import Flow, Term
from sbcflow.models.stan.syntax.tree import Node

_LINEAR = {"sum", "mean", "cumulative_sum", "add", "subtract", "minus", "transpose", "reverse"}
_LINEAR |= {"head", "tail", "segment", "block", "row", "col", "sub_row", "sub_col", "diagonal"}
_LINEAR_FAMILIES = ("to_", "rep_", "append_")
_PRODUCTS = ("dot_product", "multiply")


def _bends(flow: Flow, node: Node) -> bool:
    """Tell whether a node's own operation is nonlinear in the parameters."""
    if node.kind == "call" and node.name.endswith(_PRODUCTS):
        operands, sign = node.children[1:], "*"
    elif node.kind == "call":
        return node.name not in _LINEAR and not node.name.startswith(_LINEAR_FAMILIES)
    elif node.kind in ("binary", "assignment") and len(node.children) == 3:
        operands, sign = node.children[::2], node.children[1].text.strip(".=")
    else:
        return False
    varies = (flow.involves(operand, flow.parameters) for operand in reversed(operands))
    return sign == "^" or (sign == "*" and all(varies)) or (sign == "/" and next(varies))


def _is_nonlinear(flow: Flow, expression: Node, names: Collection[str]) -> bool:
    """Tell whether an expression's slope in these parameters may depend on any parameter."""
    return any(
        _bends(flow, node) and flow.involves(node, names)
        for whole in (expression, *flow.assignments_behind([expression]))
        for node in whole.find("call", "binary", "assignment")
    )


def needs_jacobian(flow: Flow, term: Term, names: Collection[str]) -> bool:
    """Tell whether a term's variate is a function of these parameters that needs an adjustment.

    `log(sigma)` and `y / sigma` do. `2 * theta[1]`, `log(y)` and `y - exp(mu)` do not.
    """
    if flow.is_prior(term):
        return _is_nonlinear(flow, term.variate, names)
    return any(
        flow.involves(one, flow.outcomes) and flow.involves(other, names)
        for node in term.variate.find("binary")
        if node.children[1].text.endswith(("*", "/"))
        for one, other in (node.children[::2], node.children[::-2])
    )
