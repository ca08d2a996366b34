"""What a Stan program's text says, beyond what stanc reports.

Nothing here raises for a program that cannot be parsed, since CmdStan may still run it. Each
function then gives the answer that assumes least.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from sbcflow.models.stan.syntax.declarations import declared_types, type_in
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.tree import Node, blocks, parse

DENSITIES = ("_lpdf", "_lpmf", "_lupdf", "_lupmf")
MEASURES = ("size", "num_elements", "rows", "cols", "dims")


def _may_have(code: str, kind: str, test: Callable[[Node], bool] = bool) -> bool:
    try:
        return any(test(node) for node in parse(code).find(kind))
    except CannotRewrite:
        return True


def drops_constants(code: str) -> bool:
    """Tell whether the program has a `~`, `_lupdf` or `_lupmf`, which leave out constant terms."""
    return _may_have(code, "tilde") or _may_have(
        code, "NAME", lambda name: name.text.endswith(("_lupdf", "_lupmf"))
    )


def draws_random_numbers(code: str) -> bool:
    """Tell whether the program calls an `_rng` function."""
    return _may_have(code, "call", lambda call: call.name.endswith("_rng"))


def may_never_end(code: str) -> bool:
    """Tell whether the program has a `while` loop."""
    return _may_have(code, "while")


def declarations(code: str) -> dict[str, str]:
    """Give the text that declares each variable, such as `real<lower=0> tau`."""
    try:
        return {name: f"{kind.node.text} {name}" for name, kind in declared_types(code).items()}
    except CannotRewrite:
        return {}


def parameters(code: str) -> list[str]:
    """List the names that the block `parameters` declares."""
    with suppress(CannotRewrite):
        if block := blocks(code).get("parameters"):
            return [variable.name for variable in block.find("declared")]
    return []


def may_be_positive(declaration: str) -> bool:
    """Tell whether a declaration's text gives its variable a floor and no ceiling."""
    if not (declared := type_in(declaration)):
        return False
    return set(declared.bounds) == {"lower"} or declared.kind == "positive_ordered"


def variables_in(node: Node) -> Iterator[str]:
    """Yield the variables whose values go into an expression. Indices and sizes do not count."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.kind == "variable":
            yield node.name
        elif node.kind == "indexed":
            waiting.append(node.children[0])
        elif not (node.kind == "call" and node.name in MEASURES):
            waiting += node.children


def subject_of(node: Node) -> str | None:
    """Name the one variable that an expression stands for, as `y[n]` and `log(y)` do for `y`."""
    while node.kind in ("indexed", "slot", "transposed", "parentheses", "call"):
        if node.kind == "call" and len(node.children) != 2:
            return None
        node = node.children[1 if node.kind == "call" else 0]
    return node.name if node.kind == "variable" else None


def _variates(program: Node) -> set[str]:
    """Name the variables that stand left of a `~`, or before the bar in the call of a density."""
    found = [tilde.children[0] for tilde in program.find("tilde")]
    for call in program.find("call"):
        found += call.children[1:2] if call.name.endswith(DENSITIES) else ()
    return {name for variate in found if (name := subject_of(variate))}


def _computed_from(block: Node, name: str) -> set[str]:
    """Name a variable, and all whose values go into it by assignments, however indirectly."""
    inputs: dict[str | None, set[str]] = {}
    for node in block.find("assignment", "declared"):
        target = node.name if node.kind == "declared" else subject_of(node.children[0])
        inputs.setdefault(target, set()).update(variables_in(node.children[-1]))
    found = [name]
    for variable in found:
        found += inputs.get(variable, set()) - {*found}
    return {*found}


def outcomes(code: str, data_names: Collection[str]) -> list[str]:
    """List the data that the program models.

    A variate such as `log_y` stands for the data that it is made from, if that is one variable.
    """
    found: set[str] = set()
    with suppress(CannotRewrite):
        found = _variates(parse(code))
        if transformations := blocks(code).get("transformed data"):
            types = declared_types(code)
            sizes = {k for k, v in types.items() if v.kind == "int" and not v.dimensions}
            for variate in found - {*data_names}:
                used = _computed_from(transformations, variate) & {*data_names} - sizes
                found |= used if len(used) == 1 else set()
    return [name for name in data_names if name in found]
