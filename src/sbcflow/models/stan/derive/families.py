"""Stan's distributions: how each is drawn from, and which arguments go element by element."""

from typing import Literal, NamedTuple

from sbcflow.models.stan.derive.dependence import Dependence
from sbcflow.models.stan.derive.variates import expression
from sbcflow.models.stan.syntax.distributions import DISCRETE, density_named
from sbcflow.models.stan.syntax.flow import Term
from sbcflow.models.stan.syntax.tree import Node, functions

SYMMETRIC = {"normal": 0, "cauchy": 0, "double_exponential": 0, "logistic": 0, "student_t": 1}
"""These are symmetric about the argument in this place."""
POSITIVE = {"lognormal", "chi_square", "inv_chi_square", "scaled_inv_chi_square", "exponential"}
POSITIVE |= {"gamma", "inv_gamma", "weibull", "frechet", "rayleigh", "loglogistic", "pareto"}
_ON_NUMBERS = {*SYMMETRIC, *POSITIVE, "std_normal", "gumbel", "skew_normal", "exp_mod_normal"}
_ON_NUMBERS |= {"skew_double_exponential", "pareto_type_2", "beta", "beta_proportion", "uniform"}
_ON_NUMBERS |= {"von_mises", "bernoulli", "bernoulli_logit", "binomial", "binomial_logit"}
_ON_NUMBERS |= {"beta_binomial", "neg_binomial", "neg_binomial_2", "neg_binomial_2_log", "poisson"}
_ON_NUMBERS |= {
    "poisson_log",
    "discrete_range",
    "beta_neg_binomial",
    "yule_simon",
    "hypergeometric",
}
# For these, only the arguments in the listed places may have a value for each element.
_ON_CATEGORIES = {"categorical": (), "categorical_logit": ()}
_ON_ORDERED_CATEGORIES = {"ordered_logistic": (0,), "ordered_probit": (0,)}
_ON_VECTORS = {
    "multi_normal": 0,
    "multi_normal_cholesky": 0,
    "multi_normal_prec": 0,
    "dirichlet": 0,
}
_ON_VECTORS |= {"multi_student_t": 1, "multi_student_t_cholesky": 1}
_ON_WHOLES = {"wishart", "inv_wishart", "wishart_cholesky", "inv_wishart_cholesky"}
# Stan or stanli has no `_rng` for these, or one with other arguments. Counts keep their total.
# No `_rng` may be an argument of a function here, since stanli draws it again at each use.
_DRAWS = {
    "binomial_logit": "binomial_rng({0}, inv_logit({1}))",
    "neg_binomial": "neg_binomial_2_rng(({0}) * inv({1}), {0})",
    "beta_proportion": "beta_rng(({0}) * ({1}), (1 - ({0})) * ({1}))",
    "ordered_logistic": "sbcflow__ordered_rng({0}, {1}, 0)",
    "ordered_probit": "sbcflow__ordered_rng({0}, {1}, 1)",
    "lkj_corr": "multiply_lower_tri_self_transpose(sbcflow__lkj_rng(rows({variate}), {0}))",
    "lkj_corr_cholesky": "sbcflow__lkj_rng(rows({variate}), {0})",
    "multinomial": "multinomial_rng({0}, sum({variate}))",
    "multinomial_logit": "multinomial_logit_rng({0}, sum({variate}))",
    "dirichlet_multinomial": "dirichlet_multinomial_rng({0}, sum({variate}))",
}
_LINEAR = "{1} + {0} * {2}"
_REGRESSIONS = {
    "normal_id_glm": ("normal", _LINEAR, "{3}"),
    "bernoulli_logit_glm": ("bernoulli_logit", _LINEAR),
    "poisson_log_glm": ("poisson_log", _LINEAR),
    "neg_binomial_2_log_glm": ("neg_binomial_2_log", _LINEAR, "{3}"),
    "binomial_logit_glm": ("binomial_logit", "{0}", "{2} + {1} * {3}"),
    "ordered_logistic_glm": ("ordered_logistic", "{0} * {1}", "{2}"),
    "categorical_logit_glm": ("categorical_logit", "{1} + ({0}[min({i}, rows({0}))] * {2})'"),
}


class Distribution(NamedTuple):
    """A distribution with its arguments. A `_glm` has become the one that it is built on."""

    name: str
    arguments: tuple[Node, ...]
    unit: Literal["number", "vector", "whole"]
    """What one draw gives. A variate that holds several of those has a draw for each."""
    varying: tuple[int, ...]
    """The places of the arguments that may differ between those draws."""
    density: str
    can_be_drawn: bool

    @property
    def is_discrete(self) -> bool:
        return self.name in DISCRETE or self.density.endswith("_lpmf")

    def draw(self, variate: str, arguments: list[str]) -> str:
        if self.name in _DRAWS:
            return _DRAWS[self.name].format(*arguments, variate=variate)
        return f"{self.name}_rng({', '.join(arguments)})"


def _bracketed(node: Node) -> str:
    return node.text if node.kind in ("variable", "indexed", "call", "number") else f"({node.text})"


def distribution_of(program: Dependence, term: Term) -> Distribution:
    name, arguments = term.distribution, term.arguments
    density = density_named(program.code, name, term.statement.line)
    if functions(program.code, density):
        has_draw = bool(functions(program.code, f"{name}_rng"))
        return Distribution(name, arguments, "whole", (), density, has_draw)
    if name in _REGRESSIONS:
        name, *forms = _REGRESSIONS[name]
        texts, element = list(map(_bracketed, arguments)), program.fresh("element")
        arguments = tuple(expression(form.format(*texts, i=element)) for form in forms)
        density = density_named(program.code, name, term.statement.line)
    categories: dict[str, tuple[int, ...]] = {**_ON_CATEGORIES, **_ON_ORDERED_CATEGORIES}
    if name in _ON_NUMBERS or name in categories:
        varying = categories.get(name, tuple(range(len(arguments))))
        return Distribution(name, arguments, "number", varying, density, True)
    if name in _ON_VECTORS:
        return Distribution(name, arguments, "vector", (_ON_VECTORS[name],), density, True)
    return Distribution(name, arguments, "whole", (), density, name in (*_ON_WHOLES, *_DRAWS))
