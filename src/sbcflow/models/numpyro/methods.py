"""NumPyro's own algorithms and BlackJAX's Pathfinder, compiled as functions of the dataset."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS, SVI, Trace_ELBO, autoguide, init_to_value

from sbcflow.config.numpyro_settings import (
    AdviSettings,
    LaplaceSettings,
    NutsSettings,
    PathfinderSettings,
)
from sbcflow.config.settings import Lbfgs
from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.embedded.compiled import Fit, Given, Starts
from sbcflow.models.embedded.results import laplace_draws, normal_draws, nuts_draws

if TYPE_CHECKING:
    from sbcflow.models.numpyro.compiled import CompiledNumpyro

type Algorithm = Callable[[Given, Any, Any], Any]
"""It takes the dataset, where to start, and a key."""

_OF_THE_KERNEL = {
    *("target_accept_prob", "max_tree_depth", "dense_mass", "step_size"),
    *("adapt_step_size", "adapt_mass_matrix"),
}


def _compile(algorithm: Algorithm, given: Given, start: Floats) -> Callable[..., list[Floats]]:
    """Compile now, for datasets like `given` and starts like `start`."""

    def seeded(given: Given, start: Any, seed: Any) -> Any:
        return algorithm(given, start, jax.random.key(seed))

    compiled = jax.jit(seeded).lower(given, start, 0).compile()

    def run(given: Given, start: Floats, rng: np.random.Generator) -> list[Floats]:
        return list(map(np.array, compiled(given, start, int(rng.integers(2**31)))))

    return run


def nuts(model: "CompiledNumpyro", given: Given, settings: NutsSettings, draws: int) -> Fit:
    warm_up, length = settings.num_warmup, math.ceil(draws / settings.num_chains)

    def chain(given: Given, start: Any, key: Any) -> Any:
        kernel = NUTS(
            potential_fn=lambda point: -model.log_density(given, point),
            **settings.model_dump(include=_OF_THE_KERNEL),
        )

        def move(state: Any, _: None) -> Any:
            state = kernel.sample(state, (), {})
            is_deepest = state.num_steps >= 2**settings.max_tree_depth - 1
            statistics = [-state.potential_energy, state.diverging, state.energy, is_deepest]
            return state, (state.z, jnp.array(statistics, dtype=float), state.num_steps)

        first = kernel.init(key, warm_up, start)
        points, statistics, steps = jax.lax.scan(move, first, length=warm_up + length)[1]
        return points[warm_up:], statistics[warm_up:], steps.sum()

    run = _compile(chain, given, np.zeros(model.size))

    def fit(given: Given, starts: Starts, rng: np.random.Generator) -> Draws:
        chains = [run(given, start, rng) for start in starts(settings.num_chains)]
        points, statistics, steps = map(np.array, zip(*chains, strict=True))
        return nuts_draws(points, statistics, float(steps.sum()))

    return fit


def _fitted_guide(
    model: "CompiledNumpyro", guide_for: Callable[..., Any], optimiser: Any, loss: Any, steps: int
) -> Algorithm:
    """Run SVI, and give the guide's mean and scale. These guides see a model as one vector."""

    def algorithm(given: Given, start: Any, key: Any) -> Any:
        def of_one_vector() -> None:
            anywhere = dist.ImproperUniform(dist.constraints.real_vector, (), (model.size,))
            numpyro.factor("density", model.log_density(given, numpyro.sample("point", anywhere)))

        guide = guide_for(of_one_vector, init_loc_fn=init_to_value(values={"point": start}))
        result = SVI(of_one_vector, guide, optimiser, loss).run(key, steps, progress_bar=False)
        normal = guide.get_posterior(result.params)
        return normal.loc, normal.scale if isinstance(normal, dist.Normal) else normal.scale_tril

    return algorithm


def advi(model: "CompiledNumpyro", given: Given, settings: AdviSettings, draws: int) -> Fit:
    is_full = settings.algorithm == "fullrank"
    guide = autoguide.AutoMultivariateNormal if is_full else autoguide.AutoDiagonalNormal
    algorithm = _fitted_guide(
        model,
        partial(guide, init_scale=settings.init_scale),
        numpyro.optim.Adam(settings.step_size),
        Trace_ELBO(settings.num_particles),
        settings.num_steps,
    )
    run = _compile(algorithm, given, np.zeros(model.size))

    def fit(given: Given, starts: Starts, rng: np.random.Generator) -> Draws:
        mean, scale = run(given, starts(1)[0], rng)
        if not (np.isfinite(mean).all() and np.isfinite(scale).all()):
            raise FitFailed("NaN occurred in the optimisation.")
        found = normal_draws(mean, scale, draws, rng)
        found.diagnostics["gradients"] = settings.num_steps * settings.num_particles
        return found

    return fit


def laplace(model: "CompiledNumpyro", given: Given, settings: LaplaceSettings, draws: int) -> Fit:
    guide, optimiser = autoguide.AutoLaplaceApproximation, numpyro.optim.Minimize()
    algorithm = _fitted_guide(model, guide, optimiser, Trace_ELBO(), settings.num_steps)
    run = _compile(algorithm, given, np.zeros(model.size))

    def fit(given: Given, starts: Starts, rng: np.random.Generator) -> Draws:
        mode, factor = run(given, starts(1)[0], rng)
        return laplace_draws(mode, factor, model.gradient(given)(mode)[1], draws, rng)

    return fit


def pathfinder(
    model: "CompiledNumpyro", given: Given, settings: PathfinderSettings, draws: int
) -> Fit:
    import blackjax  # importing it starts JAX, so it must wait until the job has forked

    lbfgs = settings.model_dump(include={*Lbfgs.model_fields}, exclude_none=True)

    def algorithm(given: Given, starts: Any, key: Any) -> Any:
        paths = blackjax.multipathfinder(partial(model.log_density, given))
        first, second = jax.random.split(key)
        state, _ = paths.init(first, starts, settings.num_samples, **lbfgs)
        return paths.sample(second, state, draws), jnp.ravel(state.logp - state.logq)

    run = _compile(algorithm, given, np.zeros((settings.num_paths, model.size)))

    def fit(given: Given, starts: Starts, rng: np.random.Generator) -> Draws:
        points, log_ratios = run(given, starts(settings.num_paths), rng)
        if np.isnan(log_ratios).any():  # BlackJAX would go on to resample by weights that are NaN
            raise FitFailed("One of Pathfinder's paths failed.")
        return Draws((), points, find_log_ratios=lambda: log_ratios, is_resampled=True)

    return fit


COMPILERS: dict[str, Callable[["CompiledNumpyro", Given, Any, int], Fit]] = {
    "nuts": nuts,
    "advi": advi,
    "laplace": laplace,
    "pathfinder": pathfinder,
}
