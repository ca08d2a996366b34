"""Write the program that draws the parameters from their prior, each after those that it needs.

Stan does not renormalise a prior for a declared constraint. So the exact way to keep to the
constraints is to draw everything again when any is broken. One element is drawn again on its own
only where the chance of that does not depend on any parameter.
"""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from sbcflow.models.stan.derive.density import Density, Summand
from sbcflow.models.stan.derive.dependence import FIXED, MODEL, TRANSFORMED
from sbcflow.models.stan.derive.families import POSITIVE, SYMMETRIC
from sbcflow.models.stan.derive.slices import Lines, Replacement, Slice, braced, for_each_element
from sbcflow.models.stan.derive.statements import Use, comment_on
from sbcflow.models.stan.derive.variates import is_scalar, variate_of
from sbcflow.models.stan.derive.writing import GENERATED, written
from sbcflow.models.stan.syntax.edits import PREFIX
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.expressions import evaluate

_PURPOSE = (
    "Derived by sbcflow. This draws the parameters from their prior. If a draw breaks a declared "
    "constraint, Stan refuses it, and sbcflow draws all the parameters again."
)
_ANY_DISTRIBUTION = ("real", "vector", "row_vector", "matrix", "ordered", "positive_ordered")
# The other types lie on a surface, on which only these distributions are densities.
_DISTRIBUTIONS_ON = {
    "simplex": ("dirichlet",),
    "corr_matrix": ("lkj_corr",),
    "cholesky_factor_corr": ("lkj_corr_cholesky",),
    "cov_matrix": ("wishart", "inv_wishart"),
    "cholesky_factor_cov": ("wishart_cholesky", "inv_wishart_cholesky"),
}
_UNIFORM_ON = {
    "simplex": "dirichlet_rng(rep_vector(1, {0}))",
    "corr_matrix": "multiply_lower_tri_self_transpose(sbcflow__lkj_rng({0}, 1))",
    "unit_vector": "unit_vector_constrain(to_vector(normal_rng(rep_vector(0, {0}), 1)))",
}


class Prior:
    """It raises `CannotRewrite` unless every summand is a distribution on one parameter."""

    def __init__(self, density: Density) -> None:
        self._density, self._program = density, density.program
        self.uses = [self._use(summand) for summand in density.prior]
        self._uses_of: defaultdict[str, list[Use]] = defaultdict(list)
        for use in self.uses:
            self._uses_of[use.variate.variable].append(use)

    def _use(self, summand: Summand) -> Use:
        density, program = self._density, self._program
        if not (term := summand.term):
            raise summand.refusal("a term of the prior that is not one distribution")
        if outcomes := density.sources(summand) & {*density.outcomes}:
            raise summand.refusal(f"a prior that depends on the outcome `{min(outcomes)}`")
        variate = variate_of(program, term.variate, program.parameters)
        if not variate or not variate.is_affine:
            form = f"a prior on `{term.variate.text[:60]}`, which is not a parameter as it stands"
            raise summand.refusal(form)
        if density.has_parameters(*program.conditions(summand.statement)):
            raise summand.refusal("a prior in a branch that depends on the parameters")
        if term.distribution == "von_mises":
            raise summand.refusal("a prior that repeats itself around the circle")
        kind = program.types[variate.variable].kind
        is_on_a_surface = any(term.distribution in each for each in _DISTRIBUTIONS_ON.values())
        is_free = kind in _ANY_DISTRIBUTION and not is_on_a_surface
        if not is_free and term.distribution not in _DISTRIBUTIONS_ON.get(kind, ()):
            raise summand.refusal(f"the prior `{term.distribution}` on a {kind}")
        return Use(program, term, variate)

    def _constant_bounds(self, name: str) -> dict[str, str]:
        declared = self._program.types[name]
        if declared.kind == "positive_ordered":
            return {"<": "0"}
        return {
            sign: bound.text
            for sign, side in (("<", "lower"), (">", "upper"))
            if (bound := declared.bounds.get(side))
            and is_scalar(self._program, bound)
            and not self._density.has_parameters(bound)
        }

    def is_uniform_by_default(self, name: str) -> bool:
        """Tell whether those of a parameter's elements that have no prior can be drawn."""
        kind = self._program.types[name].kind
        return kind in _UNIFORM_ON or len(self._constant_bounds(name)) == 2

    def lack_of_a_prior(self, name: str, elements: str) -> CannotRewrite:
        """Refuse a parameter, some of whose elements have no distribution and are not uniform."""
        declared = self._program.types[name]
        is_bounded = {"lower", "upper"} <= declared.bounds.keys()
        is_proper = is_bounded or "stochastic" in declared.kind or declared.kind.endswith("_corr")
        how = "flat in a way that cannot be drawn" if is_proper else "improper"
        form = f"the parameter `{elements}`, which has no distribution, so its prior is {how}"
        return CannotRewrite(self._program.line_of(name), form)

    def _needs(self, use: Use) -> set[str]:
        """Name the parameters that must be drawn before this one."""
        return self._program.sources(*use.inputs) & {*self._program.parameters}

    def _drawing(self, use: Use) -> Lines:
        variate, arguments, family = use.variate, use.term.arguments, use.term.distribution
        declared = self._program.types[variate.variable]
        if variate.variable in self._needs(use):
            return use.drawing(in_turn=True)
        if variate.is_transformed or use.distribution.unit != "number":
            return use.drawing()
        bounds = self._constant_bounds(variate.variable)
        # Sorting is exact if all elements have one distribution, whatever its arguments depend on.
        is_whole_vector = variate.axes == "v" and ":" not in variate.indices
        is_alike = all(is_scalar(self._program, argument) for argument in arguments)
        is_alike &= variate.indices.count(",") + variate.indices.count("[") == len(
            declared.dimensions
        )
        is_sorted = declared.kind.endswith("ordered") and is_whole_vector and is_alike
        whole = "sort_asc({})" if is_sorted else "{}"
        is_only_positive = bounds.keys() == {"<"} and bounds["<"].strip("0.") == ""
        is_centred = family in SYMMETRIC and evaluate(arguments[SYMMETRIC[family]], {}) == 0
        if is_only_positive and (is_centred or family == "std_normal") and not use.is_truncated:
            return use.drawing(each="abs({})", whole=whole)
        if self._needs(use) or (is_only_positive and family in POSITIVE):
            return use.drawing(whole=whole)
        return use.drawing(bounds.items(), whole=whole)

    def _uniformly(self, name: str) -> Lines:
        declared = self._program.types[name]
        sizes = [size.text for size in declared.dimensions + declared.sizes]
        if declared.kind in _UNIFORM_ON:
            value = _UNIFORM_ON[declared.kind].format(sizes.pop())
        else:
            value = f"uniform_rng({', '.join(self._constant_bounds(name).values())})"
        lines = for_each_element(sizes, f"{PREFIX}index", lambda at: [f"{name}{at} = {value};"])
        line = self._program.line_of(name)
        return [f"// Line {line}: where {name} has no other prior, it is uniform.", *lines]

    def _stage(self, uses: list[Use]) -> Lines:
        program, statements = self._program, (use.term.statement for use in uses)
        drawing = [
            Replacement(statement, [comment_on(statement), *self._drawing(use)])
            for statement, use in zip(statements, uses, strict=True)
        ]
        shared = {*program.data, *program.parameters, *program.declared_in(FIXED)}
        kept = Slice(program, drawing, shared).refuse_side_effects()
        lines = kept.lines(TRANSFORMED, MODEL)
        return braced("", lines) if kept.computed else lines

    def _draws_of(self, name: str) -> Lines:
        uses, lines = self._uses_of[name], []
        recursive = [use for use in uses if name in self._needs(use)]
        conditions = self._program.conditions
        is_covered = any(not (u.variate.indices or conditions(u.term.statement)) for u in uses)
        if self.is_uniform_by_default(name) and not is_covered:
            if recursive:
                form = f"a prior that makes the bounded `{name}` depend on itself"
                raise CannotRewrite(recursive[0].term.statement.line, form)
            lines = self._uniformly(name)
        return [
            *lines,
            *self._stage([u for u in uses if u not in recursive]),
            *self._stage(recursive),
        ]

    def _in_order(self) -> list[str]:
        needs = {
            name: sorted({other for u in self._uses_of[name] for other in self._needs(u)} - {name})
            for name in self._program.parameters
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            first, second = error.args[1][:2]
            form = f"a prior for `{first}` that depends on `{second}`, and the other way round"
            raise CannotRewrite(self._uses_of[first][0].term.statement.line, form) from None

    def program(self) -> str:
        program = self._program
        declared = [f"{program.types[name].node.text} {name};" for name in program.parameters]
        draws = [line for name in self._in_order() for line in self._draws_of(name)]
        return written(program, _PURPOSE, {GENERATED: [*declared, *draws]})
