"""Write out the statements that stanc adds for a truncation such as `T[L, U]`.

A variate outside the bounds has no density. Otherwise each element's density is divided by the
probability of the interval, which includes a discrete lower bound.
"""

from sbcflow.models.stan.syntax.declarations import type_of
from sbcflow.models.stan.syntax.distributions import DISCRETE
from sbcflow.models.stan.syntax.edits import PREFIX
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.tree import Node, functions

# How many of the first arguments are integers, in those of Stan's distributions that have any.
INTEGER_ARGUMENTS = {"binomial": 1, "binomial_logit": 1, "beta_binomial": 1, "discrete_range": 2}
_ELEMENTS, _INDEX = f"{PREFIX}elements", f"{PREFIX}n"
_TERMS, _REPEATS = f"{PREFIX}terms", f"{PREFIX}repeats"


def _kinds(call: Node, cumulative: str) -> list[str]:
    """Say of the variate, and then of each argument, whether it is `int` or `real`."""
    signatures = set()
    for function in functions(call.code, cumulative):
        types = [type_of(argument) for argument in function.parts("argument")]
        signatures.add(tuple("array" if given.dimensions else given.kind for given in types))
    if not signatures:
        integers = (call.name in DISCRETE) + INTEGER_ARGUMENTS.get(call.name, 0)
        return ["int" if place < integers else "real" for place in range(len(call.children))]
    kinds = signatures.pop()
    if signatures or len(kinds) != len(call.children) or not {*kinds[1:]} <= {"int", "real"}:
        form = f"a truncation by `{cumulative}`, which is overloaded or takes containers"
        raise CannotRewrite(call.line, form)
    return list(kinds)


def log_probability_between(name: str, above: str, upto: str, arguments: list[str]) -> str:
    """Write the log probability of a distribution's values in a range. Either end may be empty."""

    def at(function: str, bound: str) -> str:
        return f"{name}_{function}({bound} | {', '.join(arguments)})"

    if above and upto:
        return f"log_diff_exp({at('lcdf', upto)}, {at('lcdf', above)})"
    return at("lcdf", upto) if upto else at("lccdf", above)


def _normalising(variate: Node, call: Node, lower: str, upper: str) -> tuple[list[str], str]:
    """Write some declarations, and the statement that divides by the interval's probability."""
    cumulative = f"{call.name}_lcdf" if upper else f"{call.name}_lccdf"
    variate_kind, *kinds = _kinds(call, cumulative)
    below = f"({lower}) - 1" if lower and variate_kind == "int" else lower
    arguments = call.children[1:]
    varying = [argument for argument in arguments if argument.kind != "number"]

    # Containers among the arguments give a term for each element. Without any, one is repeated.
    terms = "1"
    for argument in varying:
        terms = f"(size({argument.text}) != 1 ? size({argument.text}) : {terms})"
    declarations = [
        f"int {_TERMS} = {terms};",
        f"int {_REPEATS} = {_TERMS} == 1 ? size({variate.text}) : 1;",
    ]
    if not (lower and upper):
        term = log_probability_between(call.name, below, upper, [each.text for each in arguments])
        return declarations, f"target += -{term} * {_REPEATS};"

    elements = []
    for place, (argument, kind) in enumerate(zip(arguments, kinds, strict=True), 1):
        if argument in varying:
            name, text = f"{PREFIX}argument_{place}", argument.text
            declarations.append(f"array[size({text})] {kind} {name} = {_ELEMENTS}({text});")
            declarations.append(f"int {name}_step = size({text}) != 1;")
            elements.append(f"{name}[1 + ({_INDEX} - 1) * {name}_step]")
        else:
            elements.append(argument.text)
    term = log_probability_between(call.name, below, upper, elements)
    return declarations, f"for ({_INDEX} in 1 : {_TERMS}) target += -{term} * {_REPEATS};"


def truncating(variate: Node, call: Node, truncation: Node) -> str:
    """Write what must follow the untruncated density. It calls the library's `elements`."""
    bounds = [bound.text for bound in truncation.children[1:]]
    if not any(bounds):
        return ""
    if len(bounds) != 2:
        raise CannotRewrite(truncation.line, f"`{truncation.text}`, which is not a truncation")
    lower, upper = bounds
    values = f"{_ELEMENTS}({variate.text})"
    outside = [f"min({values}) < ({lower})"] if lower else []
    outside += [f"max({values}) > ({upper})"] if upper else []
    refusals = [f"if ({test}) target += negative_infinity(); else" for test in outside]
    # The sizes come first, since stanli cannot find them inside a branch that a parameter decides.
    declarations, normalising = _normalising(variate, call, lower, upper)
    return " ".join([*declarations, *refusals, normalising])
