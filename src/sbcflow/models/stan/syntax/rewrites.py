"""Rewrite a Stan program as another, so that stanli computes what CmdStan would.

Each function takes a whole program and gives one, so they can be applied in any order. The user's
statements stay on their lines. A form that cannot be rewritten raises `CannotRewrite`.
"""

from collections.abc import Collection, Iterator

from sbcflow.models.stan.syntax import floors, parameters, transforms, tree
from sbcflow.models.stan.syntax.distributions import costly_constant, density_named
from sbcflow.models.stan.syntax.edits import PREFIX, Edit, drop, edited, insert, replace
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.library import with_library
from sbcflow.models.stan.syntax.tree import Node, parse
from sbcflow.models.stan.syntax.truncation import truncating

UNCONSTRAINED_PREFIX = parameters.RENAMED
"""This starts the name of each parameter that a rewrite puts in place of one of the user's."""

_LACKED_BY_STANLI = ("hmm_marginal", "hmm_hidden_state_prob", "hmm_latent_rng")


def _as_increment(tilde: Node) -> Iterator[Edit]:
    """Make `y ~ normal(0, 1);` into `target += normal_lpdf(y | 0, 1);`."""
    variate, call, *truncation = tilde.children
    if not truncation and (constant := costly_constant(variate, call)):
        yield insert(tilde.start, "{ ")
        yield insert(tilde.end, f" target += {constant}; }}")
        return
    arguments = call.children[1:]
    opening = f"target += {density_named(call.code, call.name, call.line)}("
    yield insert(tilde.start, f"{{ {opening}" if truncation else opening)
    yield Edit(variate.end, arguments[0].start if arguments else call.end - 1, " | ")
    if truncation:
        yield Edit(call.end, tilde.end, f"; {truncating(variate, call, *truncation)} }}")


def with_constants(code: str) -> str:
    """Keep every constant of the density, as CmdStan does with `propto=false`."""
    unnormalised = (n for n in parse(code).find("NAME") if n.text.endswith(("_lupdf", "_lupmf")))
    code = edited(code, (replace(n, f"{n.text[:-4]}{n.text[-3:]}") for n in unnormalised))
    edits = [edit for tilde in parse(code).find("tilde") for edit in _as_increment(tilde)]
    return with_library(edited(code, edits)) if edits else code


def with_truncations_written_out(code: str) -> str:
    """Put statements in place of each `T[,]`, some of which stanli would otherwise get wrong."""
    edits = []
    for tilde in parse(code).find("tilde"):
        variate, call, *truncation = tilde.children
        if truncation:
            rest = truncating(variate, call, *truncation)
            edits += [insert(tilde.start, "{ "), Edit(call.end, tilde.end, f"; {rest} }}")]
    return with_library(edited(code, edits)) if edits else code


def _rename_built_in(call: Node, name: str) -> Edit:
    if tree.functions(call.code, call.name):
        form = f"a call of `{call.name}`, which both Stan and the program define"
        raise CannotRewrite(call.line, form)
    return replace(call.children[0], name)


def _dropping_adjustments(code: str) -> Iterator[Edit]:
    for node in parse(code).find("assignment", "call"):
        if node.kind == "assignment":
            if node.children[0].text == "jacobian":
                yield drop(node)
        elif node.name.endswith("_jacobian"):
            function = node.name.removesuffix("_jacobian")
            if function in transforms.FUNCTIONS:
                yield _rename_built_in(node, f"{function}_constrain")


def without_jacobian(code: str) -> str:
    """Give the program whose density with the Jacobian is this one's with `jacobian=0`.

    The unconstrained vector is the same. `real<lower=0> tau` becomes a parameter with no bound,
    named with `UNCONSTRAINED_PREFIX`, and `tau` is computed from it as a transformed parameter.
    """
    return edited(code, [*parameters.unconstraining(code), *_dropping_adjustments(code)])


def with_floors(code: str) -> str:
    """Keep simplexes, and `exp` of a vector of parameters, above zero as CmdStan's arithmetic does.

    This matters only where an element is below 1e-308. ADVI goes there while it tries large step
    sizes, and each point that it refuses uses up random numbers, so the whole fit depends on it.
    As in `without_jacobian`, a simplex is renamed and its own name is computed from it.
    """
    return edited(code, [*floors.of_simplexes(code), *floors.of_exponentials(code)])


def with_definitions(code: str) -> str:
    """Define in Stan those built-in functions that the program calls and stanli lacks."""
    lacking = [call for call in parse(code).find("call") if call.name in _LACKED_BY_STANLI]
    edits = [_rename_built_in(call, PREFIX + call.name) for call in lacking]
    return with_library(edited(code, edits)) if edits else code


def without_printing(code: str) -> str:
    """Drop the `print` statements."""
    calls = parse(code).find("call_statement")
    return edited(code, (drop(node) for node in calls if node.children[0].name == "print"))


def up_to(code: str, blocks: Collection[str]) -> str:
    """Cut the program before the first of these blocks, such as `generated quantities`."""
    starts = (block.start for name, block in tree.blocks(code).items() if name in blocks)
    return code[: min(starts, default=None)]
