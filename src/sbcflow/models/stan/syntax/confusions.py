"""Distributions whose arguments are easily taken for something else, such as a rate for a scale.

The facts are those of the Stan functions reference and of NumPy's `Generator`.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from sbcflow.models.stan.syntax.expressions import evaluate
from sbcflow.models.stan.syntax.flow import Flow, Term
from sbcflow.models.stan.syntax.queries import subject_of
from sbcflow.models.stan.syntax.tree import Node


class Confusion(NamedTuple):
    """What to look for, what Stan's distribution takes, and what NumPy's takes if that differs."""

    mistake: str
    stan: str
    numpy: str = ""
    likely: bool = True


_RATE = Confusion("a scale used as a rate", "a rate", "a scale")
_SD = Confusion("a variance used as an sd", "an sd")
_LOG = Confusion("arguments on the wrong scale", "the mean and sd of the log", likely=False)
_FACTOR = Confusion("a covariance used as its factor", "a Cholesky factor", "a covariance")
_COUNTS = {
    "neg_binomial": "a shape and a rate",
    "neg_binomial_2": "a mean and a precision",
    "neg_binomial_2_log": "a log mean and a precision",
}
_VARIANCE_NAME = re.compile(r"(?i)(^|_)(var|variance|prec|precision)($|_)|(sigma|tau)_?(2|sq)")


def _has(flow: Flow, argument: Node, signs: Collection[str]) -> bool:
    """Tell whether an argument, or the assignment that defines it, uses any of `signs`."""
    nodes = [argument, *flow.assignments.get(subject_of(argument) or "", ())]
    found = [part for node in nodes for part in node.find("binary", "call")]
    return any((n.name if n.kind == "call" else n.children[1].text) in signs for n in found)


def confusion_in(flow: Flow, term: Term, names: Collection[str], drift: int) -> Confusion | None:
    """Find the confusion that could make one term draw these parameters in this direction."""
    is_own_prior = subject_of(term.variate) in names
    if not (is_own_prior or any(flow.involves(part, names) for part in term.arguments)):
        return None
    last = term.arguments[-1] if term.arguments else None
    match term.distribution:
        case "gamma" | "exponential" if last and not _has(flow, last, ("/", "./", "inv")):
            rate = evaluate(last, {})
            # A scale above 1, read as a rate, makes the prior too small, and one below 1 too large.
            return None if rate == 1 or (is_own_prior and (rate - 1) * drift > 0) else _RATE
        case "normal" | "lognormal" if last and last.kind != "call" and flow.involves(last, names):
            name = subject_of(last)
            if name and not _has(flow, last, ("sqrt", "inv_sqrt", "^", "pow")):
                return _SD._replace(likely=bool(_VARIANCE_NAME.search(name)))
        case "lognormal" if last and not _has(flow, term.arguments[0], ("log",)):
            return _LOG
        case "multi_normal_cholesky" if last and (kind := flow.types.get(last.text)):
            return _FACTOR if kind.kind in ("cov_matrix", "corr_matrix") else None
        case distribution if distribution in _COUNTS:
            return Confusion("another parameterization", _COUNTS[distribution], "n and p")
    return None
