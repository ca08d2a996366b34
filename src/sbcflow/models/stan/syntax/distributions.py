"""Find what stands behind the name of a distribution after `~`: its function and its constant."""

from sbcflow.models.stan.syntax.declarations import declared_types
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.queries import variables_in
from sbcflow.models.stan.syntax.tree import Node, blocks, functions

_POISSONS = ("poisson", "poisson_log", "poisson_log_glm")

# Those of Stan's own distributions that have an `_lpmf`. All others have an `_lpdf`.
DISCRETE = frozenset(
    {
        "bernoulli",
        "bernoulli_logit",
        "bernoulli_logit_glm",
        "beta_binomial",
        "beta_neg_binomial",
        "binomial",
        "binomial_logit",
        "binomial_logit_glm",
        "categorical",
        "categorical_logit",
        "categorical_logit_glm",
        "dirichlet_multinomial",
        "discrete_range",
        "hypergeometric",
        "laplace_marginal_bernoulli_logit",
        "laplace_marginal_neg_binomial_2_log",
        "laplace_marginal_poisson_log",
        "laplace_marginal_tol_bernoulli_logit",
        "laplace_marginal_tol_neg_binomial_2_log",
        "laplace_marginal_tol_poisson_log",
        "multinomial",
        "multinomial_logit",
        "neg_binomial",
        "neg_binomial_2",
        "neg_binomial_2_log",
        "neg_binomial_2_log_glm",
        "ordered_logistic",
        "ordered_logistic_glm",
        "ordered_probit",
        "poisson",
        "poisson_log",
        "poisson_log_glm",
        "yule_simon",
    }
)


def density_named(code: str, distribution: str, line: int) -> str:
    """Name the function behind a distribution: `poisson_lpmf` for `poisson`."""
    has_mass = distribution in DISCRETE or functions(code, f"{distribution}_lpmf")
    if has_mass and functions(code, f"{distribution}_lpdf"):
        raise CannotRewrite(line, f"`~ {distribution}`, which has both an `_lpdf` and an `_lpmf`")
    return f"{distribution}_lpmf" if has_mass else f"{distribution}_lpdf"


def costly_constant(variate: Node, call: Node) -> str | None:
    """Write what `y ~ poisson(rate)` leaves out, if it is certain to be the log factorials of `y`.

    As a term of its own, stanli computes that once. Inside an `_lpmf` it would do so at every
    point, which takes longer than the rest of the density.
    """
    if call.name not in _POISSONS or functions(call.code, f"{call.name}_lpmf"):
        return None
    found = blocks(call.code)
    if "model" not in found or call.start < found["model"].start or variate.kind != "variable":
        return None
    # With no parameter among its arguments, the statement would leave out everything.
    unknown = (found[name] for name in ("parameters", "transformed parameters") if name in found)
    declarations = (node for block in unknown for node in block.parts("declaration"))
    parameters = {variable.name for node in declarations for variable in node.parts("declared")}
    counts = declared_types(call.code).get(variate.name)
    if counts and len(counts.dimensions) == 1 and parameters.intersection(variables_in(call)):
        return f"-sum(lgamma(to_vector({variate.name}) + 1))"
    return None
