"""A NumPyro model as JAX's functions, which take the dataset as an argument."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer import init_to_uniform
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy, unconstrain_fn
from numpyro.primitives import Messenger

from sbcflow.config.settings import Settings
from sbcflow.core.errors import UserError
from sbcflow.core.variables import Floats
from sbcflow.models.embedded.compiled import Fit, Given, Terms
from sbcflow.models.embedded.outline import Observed, split, usable_name
from sbcflow.models.model import Values
from sbcflow.models.numpyro import methods
from sbcflow.models.numpyro.sites import Site, Sites

type Function = Callable[[Values], None]

_ROWS_AT_ONCE = 128  # JAX compiles for each number of rows, so there is only this one, and 1


def in_double_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Ranks need doubles. JAX's own default is left alone, for the sake of a user's notebook."""

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*arguments, **options)

    return wrapped


def _side_by_side(arrays: Iterable[Any]) -> Any:
    return jnp.concatenate([jnp.ravel(each).astype(float) for each in arrays])


def _trace_anywhere(model: Function, inputs: Values, seed: Any) -> dict[str, Site]:
    """Run the model at a random point, which needs no draw from any prior."""
    seeded = handlers.substitute(
        handlers.seed(model, jax.random.key(seed)), substitute_fn=init_to_uniform
    )
    return handlers.trace(seeded).get_trace(inputs)


def sites_of(model: Function, inputs: Values, file: object) -> Sites:
    sites = Sites()

    def read(inputs: Values) -> None:
        for site in _trace_anywhere(model, inputs, 0).values():
            sites.add(site, file)

    jax.eval_shape(read, inputs)
    if not sites.unconstrained:
        raise UserError(f"{file}: the model has no parameters.")
    return sites


class _Unobserve(Messenger):  # type: ignore[misc]
    """This has some observed sites drawn anew, each in the shape of its observed value."""

    def __init__(self, model: Function, names: Iterable[str]) -> None:
        super().__init__(model)
        self._names = names

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["name"] in self._names:
            distribution, shape = msg["fn"], jnp.shape(msg["value"])
            batch = shape[: len(shape) - len(distribution.event_shape)]
            msg["fn"] = distribution.expand(jnp.broadcast_shapes(batch, distribution.batch_shape))
            msg["value"], msg["is_observed"] = None, False


class CompiledNumpyro:
    def __init__(self, model: Function, inputs: Values, file: object, is_joined: bool) -> None:
        self._model, self._is_joined = model, is_joined
        self.sites = sites = sites_of(model, inputs, file)
        self.outline = sites.outline
        self.size = sum(map(math.prod, sites.unconstrained.values()))
        self._functions: dict[Any, Any] = {}
        names = list(sites.observed)

        def observe(inputs: Values, seed: Any) -> Values:
            trace = _trace_anywhere(model, inputs, seed)
            return {name: trace[name]["value"] for name in names}

        self._observe = jax.jit(observe)
        one, other = self._observe(inputs, 0), self._observe(inputs, 1)
        for name in names:
            if not np.array_equal(one[name], other[name], equal_nan=True):
                sites.add_factor(name, f"the site '{name}', whose `obs` depends on parameters")

    def observed(self, inputs: Values) -> Observed:
        values = {name: np.array(value) for name, value in self._observe(inputs, 0).items()}
        return {
            usable_name(name): values[name].astype(kind if (values[name] % 1 == 0).all() else float)
            for name, kind in self.sites.observed.items()
        }

    def _conditioned(self, observed: Observed) -> Function:
        data = {name: observed[usable_name(name)] for name in self.sites.observed}
        return handlers.condition(self._model, data)

    def _whole_model(self, inputs: Values, observed: Observed, new: Observed) -> None:
        with handlers.trace() as trace:
            self._conditioned(observed)(inputs)
        if self._is_joined:
            parameters = {name: trace[name]["value"] for name in self.sites.unconstrained}
            with handlers.block():
                terms, _ = compute_log_probs(self._conditioned(new), (inputs,), {}, parameters)
            numpyro.factor("sbcflow's new outcomes", sum(terms[k] for k in self.sites.observed))

    def _by_site(self, point: Any) -> Values:
        shapes = self.sites.unconstrained
        return dict(zip(shapes, split(point, shapes), strict=True))

    def _parameters(self, row: Any) -> Values:
        return dict(zip(self.sites.unconstrained, split(row, self.outline.parameters), strict=True))

    def log_density(self, given: Given, point: Any) -> Any:
        """The log density with the Jacobian, as a function that JAX can trace."""
        with handlers.block():  # or SVI's handlers would count the sites a second time
            return -potential_energy(self._whole_model, tuple(given), {}, self._by_site(point))

    def _with_gradient(self, given: Given, point: Any) -> Any:
        return _side_by_side(jax.value_and_grad(self.log_density, 1)(given, point))

    def _variables(self, given: Given, point: Any) -> Values:
        model, at = self._conditioned(given.observed), self._by_site(point)
        return constrain_fn(model, (given.inputs,), {}, at, return_deterministic=True)

    def _constrain(self, given: Given, point: Any) -> Any:
        values, sites = self._variables(given, point), self.sites
        return _side_by_side(values[name] for name in [*sites.unconstrained, *sites.deterministics])

    def _unconstrain(self, given: Given, row: Any) -> Any:
        model = self._conditioned(given.observed)
        values = unconstrain_fn(model, (given.inputs,), {}, self._parameters(row))
        return _side_by_side(values[name] for name in self.sites.unconstrained)

    def _terms(self, given: Given, point: Any) -> Any:
        sites, values = self.sites, self._variables(given, point)
        parameters = {name: values[name] for name in sites.unconstrained}
        model = self._conditioned(given.observed)
        terms, _ = compute_log_probs(model, (given.inputs,), {}, parameters, sum_log_prob=False)
        sums = (sum(jnp.sum(terms[k]) for k in names) for names in (parameters, sites.factors))
        return _side_by_side([*sums, *(terms[name] for name in sites.observed)])

    def _prior(self, given: Given, seed: Any) -> Any:
        trace = handlers.trace(handlers.seed(self._model, jax.random.key(seed))).get_trace(
            given.inputs
        )
        return _side_by_side(trace[name]["value"] for name in self.sites.unconstrained)

    def _replicate(self, given: Given, row: Any, seed: Any) -> Values:
        model = handlers.substitute(self._model, self._parameters(row))
        model = handlers.seed(_Unobserve(model, self.sites.observed), jax.random.key(seed))
        trace = handlers.trace(model).get_trace(given.inputs)
        return {name: trace[name]["value"] for name in self.sites.observed}

    def _jit(self, function: Callable[..., Any], *, is_for_rows: bool = False) -> Any:
        if (key := (function.__name__, is_for_rows)) not in self._functions:
            mapped = jax.vmap(function, (None, 0)) if is_for_rows else function
            self._functions[key] = in_double_precision(jax.jit(mapped))
        return self._functions[key]

    def _at_each(self, function: Callable[..., Any], given: Given, rows: Floats) -> Floats:
        if len(rows) == 1:
            return np.array(self._jit(function)(given, rows[0]))[None]
        padded = np.resize(
            rows, (math.ceil(len(rows) / _ROWS_AT_ONCE), _ROWS_AT_ONCE, rows.shape[1])
        )
        at_rows = self._jit(function, is_for_rows=True)
        return np.concatenate([at_rows(given, block) for block in padded])[: len(rows)]

    @in_double_precision
    def gradient(self, given: Given) -> Callable[[Floats], tuple[float, Floats]]:
        function, on_device = self._jit(self._with_gradient), jax.device_put(given)

        def at(point: Floats) -> tuple[float, Floats]:
            both = np.asarray(function(on_device, point))
            return both.item(0), both[1:]

        return at

    def densities(self, given: Given, points: Floats) -> Floats:
        return self._at_each(self.log_density, given, points)

    def terms(self, given: Given, points: Floats) -> Terms:
        values = self._at_each(self._terms, given, points)
        return Terms(values[:, 0], values[:, 1], values[:, 2:])

    def constrain(self, given: Given, points: Floats) -> Floats:
        return self._at_each(self._constrain, given, points)

    def unconstrain(self, given: Given, rows: Floats) -> Floats:
        return self._at_each(self._unconstrain, given, rows)

    def _draw(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._jit(function)(*arguments)
        except UserError as error:
            if isinstance(error.__cause__, NotImplementedError):
                raise NotImplementedError("it has no method `sample`") from None
            raise

    def draw_parameters(self, given: Given, seed: int) -> Floats:
        return np.array(self._draw(self._prior, given, seed))

    def replicate(self, given: Given, row: Floats, seed: int) -> Observed:
        drawn = self._draw(self._replicate, given, row, seed)
        return {usable_name(k): np.array(drawn[k], kind) for k, kind in self.sites.observed.items()}

    @in_double_precision
    def algorithm(self, given: Given, method: str, settings: Settings, draws: int) -> Fit:
        key = repr((method, settings.model_dump(exclude={"inits"}), draws))
        if key not in self._functions:
            fit = methods.COMPILERS[method](self, given, settings, draws)
            self._functions[key] = in_double_precision(fit)
        return self._functions[key]
