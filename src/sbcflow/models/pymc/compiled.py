"""A PyMC model whose data are shared variables, with the functions that are compiled from it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import compile, find_rng_nodes, join_nonshared_inputs, reseed_rngs, rvs_in_graph
from pytensor.graph.replace import graph_replace

from sbcflow.config.settings import Settings
from sbcflow.core.errors import DrawRefused
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.embedded.compiled import Fit, Given, Starts, Terms
from sbcflow.models.embedded.outline import Observed, Outline, split, usable_name
from sbcflow.models.pymc import methods
from sbcflow.models.pymc.graph import Graph, interpreted

_BAMBIS_OBSERVATIONS = "__obs__"


def _side_by_side(variables: Iterable[Any]) -> Any:
    return pt.concatenate([pt.flatten(each).astype(float) for each in variables])


def _is_flat(variable: Any) -> bool:
    return isinstance(variable.owner.op, pm.Flat | pm.HalfFlat)


def _against_prior(model: Any) -> Iterator[str]:
    for variable in model.free_RVs:
        op, transform = variable.owner.op, model.rvs_to_transforms[variable]
        if _is_flat(variable):
            yield f"a flat prior on '{variable.name}'"
        elif transform and type(transform) is not type(_default_transform(op, variable)):
            yield f"a transform on '{variable.name}', which forward sampling ignores"


class CompiledPymc:
    def __init__(self, model: Any, is_joined: bool) -> None:
        self.model, graph = model, Graph(model)
        reused = [each.name for each in model.observed_RVs if graph.uses_elsewhere(each)]
        self._inputs, observed = graph.make_settable()
        self._observed = dict(
            zip((usable_name(v.name) for v in model.observed_RVs), observed, strict=True)
        )
        self._new: dict[str, Any] = {}
        self._potentials = list(model.potentials)
        self._given: Given | None = None
        self._algorithms: dict[str, methods.Run] = {}
        self.initial_point = model.initial_point(0)
        self.size = sum(self.initial_point[value.name].size for value in model.value_vars)

        # Bambi itself leaves out of a fit the mean of each observation.
        dims = model.named_vars_to_dims
        kept = [d for d in model.deterministics if _BAMBIS_OBSERVATIONS not in dims.get(d.name, ())]
        variables = [*model.free_RVs, *kept]
        at_values = dict(zip(variables, model.replace_rvs_by_values(variables), strict=True))
        self._variables = {k: v for k, v in at_values.items() if not rvs_in_graph(v)}
        values = model.compile_fn(
            list(self._variables.values()),
            inputs=model.value_vars,
            on_unused_input="ignore",
        )(self.initial_point)
        shapes = [
            (usable_name(k.name), np.shape(v)) for k, v in zip(self._variables, values, strict=True)
        ]
        self.outline = Outline(
            parameters=dict(shapes[: len(model.free_RVs)]),
            deterministics=dict(shapes[len(model.free_RVs) :]),
            potentials=[f"the Potential '{each.name}'" for each in model.potentials],
            against_prior=list(_against_prior(model)),
            flat=[each.name for each in model.free_RVs if _is_flat(each)],
            reused=reused,
        )
        if is_joined:
            self._join()

    def _join(self) -> None:
        """Add the likelihood a second time, for new values of the observed variables."""
        for name, shared in self._observed.items():
            self._new[name] = pytensor.shared(shared.get_value(), shape=shared.type.shape)
        swaps = {shared: self._new[name] for name, shared in self._observed.items()}
        likelihood = graph_replace(self.model.logp(self.model.observed_RVs), swaps, strict=False)
        pm.Potential("sbcflow's new outcomes", likelihood, model=self.model)

    def use(self, given: Given) -> None:
        """Put a dataset into the shared variables, which every compiled function reads."""
        if given is self._given:
            return
        for shared, value in zip(self._inputs, given.inputs, strict=True):
            shared.set_value(value)
        for variables, values in ((self._observed, given.observed), (self._new, given.new)):
            for name, shared in variables.items():
                shared.set_value(values[name])
        self._given = given

    def of_a_point(self, outputs: list[Any]) -> tuple[list[Any], Any]:
        """Restate some expressions of the value variables as expressions of one vector."""
        return join_nonshared_inputs(self.initial_point, outputs, self.model.value_vars)

    def _function(self, output: Any) -> Any:
        (output,), point = self.of_a_point([output])
        return compile([point], output, on_unused_input="ignore", trust_input=True)

    def _at_each(self, function: Any, given: Given, rows: Floats) -> Floats:
        self.use(given)
        return np.array([function(row) for row in np.ascontiguousarray(rows, dtype=float)])

    @cached_property
    def logp_dlogp(self) -> Any:
        """This is the function that PyMC's own NUTS compiles."""
        return self.model.logp_dlogp_function(
            ravel_inputs=True, initial_point=self.initial_point, trust_input=True
        )

    def gradient(self, given: Given) -> Callable[[Floats], tuple[float, Floats]]:
        function = self.logp_dlogp._pytensor_function

        def at(point: Floats) -> tuple[float, Floats]:
            self.use(given)
            value, slope = function(np.array(point, dtype=float))
            return float(value), slope

        return at

    def densities(self, given: Given, points: Floats) -> Floats:
        gradient = self.gradient(given)
        return np.array([gradient(point)[0] for point in points])

    @cached_property
    def _terms(self) -> Any:
        model = self.model
        potentials = model.logp(self._potentials) if self._potentials else pt.zeros(())
        log_lik = model.logp(model.observed_RVs, sum=False) if model.observed_RVs else []
        return self._function(_side_by_side([model.logp(model.free_RVs), potentials, *log_lik]))

    def terms(self, given: Given, points: Floats) -> Terms:
        values = self._at_each(self._terms, given, points)
        return Terms(values[:, 0], values[:, 1], values[:, 2:])

    @cached_property
    def _constrain(self) -> Any:
        return self._function(_side_by_side(self._variables.values()))

    def constrain(self, given: Given, points: Floats) -> Floats:
        return self._at_each(self._constrain, given, points)

    def _given_parameters(self, outputs: list[Any], row: Any) -> list[Any]:
        """Restate some of the model's expressions with the parameters taken from a row."""
        pairs = zip(self.model.free_RVs, split(row, self.outline.parameters), strict=True)
        swaps = {each: each.type.filter_variable(part.astype(each.dtype)) for each, part in pairs}
        return graph_replace(outputs, swaps, strict=False)

    @cached_property
    def _unconstrain(self) -> Any:
        model, row, points = self.model, pt.vector(shape=(len(self.outline.names),)), []
        for each in model.free_RVs:
            transform = model.rvs_to_transforms[each]
            points.append(transform.forward(each, *each.owner.inputs) if transform else each)
        observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
        (point,) = self._given_parameters([_side_by_side(points)], row)
        return compile([row], graph_replace(point, observed, strict=False), trust_input=True)

    def unconstrain(self, given: Given, rows: Floats) -> Floats:
        return self._at_each(self._unconstrain, given, rows)

    def _sampler(self, inputs: list[Any], outputs: list[Any]) -> Callable[..., list[Any]]:
        with interpreted():
            function = compile(inputs, outputs, on_unused_input="ignore")
        generators = find_rng_nodes(outputs)

        def sample(given: Given, seed: int, *arguments: Floats) -> list[Any]:
            self.use(given)
            reseed_rngs(generators, seed)
            try:
                with interpreted():
                    return function(*arguments)
            except NotImplementedError as error:
                raise NotImplementedError(str(error).partition("\n")[0]) from None
            except (ValueError, ParameterValueError, np.linalg.LinAlgError) as error:
                raise DrawRefused(str(error).partition("\n")[0]) from None

        return sample

    @cached_property
    def _prior(self) -> Callable[..., list[Any]]:
        return self._sampler([], [_side_by_side(self.model.free_RVs)])

    def draw_parameters(self, given: Given, seed: int) -> Floats:
        return self._prior(given, seed)[0]

    @cached_property
    def _replicate(self) -> Callable[..., list[Any]]:
        row = pt.vector(shape=(len(self.outline.names),))
        return self._sampler([row], self._given_parameters(self.model.observed_RVs, row))

    def replicate(self, given: Given, row: Floats, seed: int) -> Observed:
        drawn = map(np.array, self._replicate(given, seed, row))
        return dict(zip(self._observed, drawn, strict=True))

    def algorithm(self, given: Given, method: str, settings: Settings, draws: int) -> Fit:
        self.use(given)
        key = repr((method, settings.model_dump(exclude={"inits"})))
        if key not in self._algorithms:
            self._algorithms[key] = methods.COMPILERS[method](self, settings)
        run = self._algorithms[key]

        def fit(given: Given, starts: Starts, rng: np.random.Generator) -> Draws:
            self.use(given)
            return run(draws, None if getattr(settings, "inits", None) is None else starts, rng)

        return fit
