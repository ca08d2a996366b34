"""Find the function that stands behind the name of a distribution after `~`."""

from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.tree import Node, functions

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


def density_of(call: Node) -> str:
    """Name the function behind the right side of a `~`: `poisson_lpmf` for `poisson(rate)`."""
    has_mass = call.name in DISCRETE or functions(call.code, f"{call.name}_lpmf")
    if has_mass and functions(call.code, f"{call.name}_lpdf"):
        raise CannotRewrite(call.line, f"`~ {call.name}`, which has both an `_lpdf` and an `_lpmf`")
    return f"{call.name}_lpmf" if has_mass else f"{call.name}_lpdf"
