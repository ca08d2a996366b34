"""PyMC's and pymc-extras' own algorithms, each compiled once.

`pm.sample`, `pm.fit`, `fit_laplace` and `fit_pathfinder` compile the model in every call. So each
function here compiles what one of those would, and returns the rest of that call.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
from pymc.blocking import DictToArrayBijection
from pymc.exceptions import SamplingError
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import reseed_rngs
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt, QuadPotentialFullAdapt
from pytensor.tensor.random.type import RandomType

from sbcflow.config.pymc_settings import (
    AdviSettings,
    LaplaceSettings,
    NutsSettings,
    PathfinderSettings,
)
from sbcflow.config.settings import Lbfgs
from sbcflow.core.errors import FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.embedded.compiled import Starts
from sbcflow.models.embedded.results import NO_MODE, laplace_draws, normal_draws, nuts_draws
from sbcflow.models.pymc.graph import interpreted

if TYPE_CHECKING:
    from sbcflow.models.pymc.compiled import CompiledPymc

type Run = Callable[[int, Starts | None, np.random.Generator], Draws]
"""It takes the number of draws, and starts of the user's choice if there are any."""

_JITTER_TRIES, _WEIGHT_OF_THE_FIRST_METRIC = 11, 10  # as in `pm.init_nuts`
_STATISTICS = ("model_logp", "diverging", "energy", "reached_max_treedepth")


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**30))


def _pymcs_start(compiled: "CompiledPymc", *, has_jitter: bool = False) -> Callable[..., Floats]:
    """Make the function that gives PyMC's initial point."""
    model, logp_dlogp = compiled.model, compiled.logp_dlogp
    jittered = set(model.free_RVs if has_jitter else [])
    with interpreted():
        initial_point = make_initial_point_fn(model=model, jitter_rvs=jittered)

    def start(rng: np.random.Generator) -> Floats:
        for _ in range(_JITTER_TRIES if has_jitter else 1):
            point = DictToArrayBijection.map(initial_point(_seed(rng))).data
            if np.isfinite(logp_dlogp([point])[0]):
                return point
        raise FitFailed(
            "Initialization failed: the log density at the initial point is not finite."
        )

    return start


def nuts(compiled: "CompiledPymc", settings: NutsSettings) -> Run:
    start = _pymcs_start(compiled, has_jitter="jitter" in settings.init)
    size, layout = compiled.size, DictToArrayBijection.map(compiled.initial_point)

    def run(draws: int, starts: Starts | None, rng: np.random.Generator) -> Draws:
        chains, length = settings.chains, math.ceil(draws / settings.chains)
        firsts = starts(chains) if starts else np.array([start(rng) for _ in range(chains)])
        is_full = "full" in settings.init
        metric = (QuadPotentialFullAdapt if is_full else QuadPotentialDiagAdapt)(
            size,
            firsts.mean(axis=0),
            np.eye(size) if is_full else np.ones(size),
            _WEIGHT_OF_THE_FIRST_METRIC,
            rng=_seed(rng),
        )
        step = pm.NUTS(
            model=compiled.model,
            potential=metric,
            rng=_seed(rng),
            initial_point=compiled.initial_point,
            logp_dlogp_func=compiled.logp_dlogp,
            target_accept=settings.target_accept,
            max_treedepth=settings.max_treedepth,
        )
        points, gradients = np.empty((chains, length, size)), 0.0
        statistics = np.empty((chains, length, len(_STATISTICS)))
        for chain, first in enumerate(firsts):
            step.setup_chain(np.random.default_rng(_seed(rng)), settings.tune, length)
            step.reset_tuning()
            position = layout._replace(data=first)
            for draw in range(-settings.tune, length):
                if draw == 0:
                    step.stop_tuning()
                try:
                    position, (found,) = step.astep(position)
                except (SamplingError, ValueError) as error:
                    raise FitFailed(
                        f"PyMC's NUTS failed: {' '.join(str(error).split())[:300]}"
                    ) from None
                gradients += found["tree_size"] + 1
                if draw >= 0:
                    points[chain, draw] = position.data
                    statistics[chain, draw] = [found[name] for name in _STATISTICS]
        return nuts_draws(points, statistics, gradients)

    return run


def advi(compiled: "CompiledPymc", settings: AdviSettings) -> Run:
    is_full, start = settings.algorithm == "fullrank", _pymcs_start(compiled)
    inference = (pm.FullRankADVI if is_full else pm.ADVI)(model=compiled.model, random_seed=0)
    rate = {"learning_rate": settings.learning_rate} if settings.learning_rate else {}
    step = inference.objective.step_function(
        obj_n_mc=settings.obj_n_mc,
        obj_optimizer=getattr(pm, settings.obj_optimizer)(**rate),
        score=True,
        compile_kwargs={"trust_input": True},
    )
    (group,) = inference.approx.groups
    assert list(group.ordering) == [value.name for value in compiled.model.value_vars]
    with interpreted():
        scale = pytensor.function([], group.L if is_full else group.std)
    updated = [each.variable for each in step.maker.inputs if each.update is not None]
    generators = [each for each in updated if isinstance(each.type, RandomType)]
    fresh = {each: each.get_value() for each in updated if each not in generators}
    step()  # the first call compiles

    def run(draws: int, starts: Starts | None, rng: np.random.Generator) -> Draws:
        for variable, value in fresh.items():
            variable.set_value(value)
        (mean := group.params_dict["mu"]).set_value(starts(1)[0] if starts else start(rng))
        reseed_rngs(generators, _seed(rng))
        if any(math.isnan(step()) for _ in range(settings.n)):
            raise FitFailed("NaN occurred in the optimisation.")
        found = normal_draws(mean.get_value(), scale(), draws, rng)
        found.diagnostics["gradients"] = settings.n * settings.obj_n_mc
        return found

    return run


def laplace(compiled: "CompiledPymc", settings: LaplaceSettings) -> Run:
    from better_optimize import minimize
    from pymc_extras.inference.laplace_approx import scipy_interface
    from pymc_extras.inference.laplace_approx.find_map import _compute_inverse_hessian

    method, model, start = settings.optimize_method, compiled.model, _pymcs_start(compiled)
    _, use_hess, use_hessp = scipy_interface.set_optimizer_function_defaults(
        method, None, None, None
    )
    loss, times_hessian = scipy_interface.scipy_optimize_funcs_from_loss(
        -model.logp(jacobian=settings.jacobian),
        model.value_vars,
        compiled.initial_point,
        use_grad=True,
        use_hess=use_hess,
        use_hessp=use_hessp,
    )
    loss(zero := np.zeros(compiled.size))  # the first call compiles
    if times_hessian:
        times_hessian(zero, zero)
    options = {"maxiter": settings.maxiter} if settings.maxiter else {}

    def run(draws: int, starts: Starts | None, rng: np.random.Generator) -> Draws:
        first = starts(1)[0] if starts else start(rng)
        try:
            result = minimize(
                loss, first, method=method, hessp=times_hessian, progressbar=False, **options
            )
            covariance = _compute_inverse_hessian(
                result, None, loss, times_hessian, use_hess, method
            )
            factor = np.linalg.cholesky(covariance)
        except (np.linalg.LinAlgError, ValueError):
            raise FitFailed(NO_MODE) from None
        return laplace_draws(result.x, factor, loss(result.x)[1], draws, rng)

    return run


def pathfinder(compiled: "CompiledPymc", settings: PathfinderSettings) -> Run:
    from pymc_extras.inference.pathfinder.lbfgs import LBFGSConfig
    from pymc_extras.inference.pathfinder.results import MultiPathfinderResult
    from pymc_extras.inference.pathfinder.single_path import make_single_pathfinder_fn

    lbfgs = settings.model_dump(include={*Lbfgs.model_fields}, exclude_none=True)
    one_path = make_single_pathfinder_fn(
        compiled.model,
        num_draws=settings.num_draws_per_path,
        num_elbo_draws=settings.num_elbo_draws,
        jitter=settings.jitter,
        lbfgs_config=LBFGSConfig(**lbfgs).set_default_maxcor(compiled.size),
    )
    one_path(0)  # the first call compiles
    # The function holds the initial point of the dataset that it was made for.
    cells = dict(zip(one_path.__code__.co_freevars, one_path.__closure__, strict=True))
    centre, start = cells["x_base"].cell_contents, _pymcs_start(compiled)

    def run(draws: int, _: Starts | None, rng: np.random.Generator) -> Draws:
        centre[:] = start(rng)
        paths = MultiPathfinderResult.from_path_results(
            [one_path(_seed(rng)) for _ in range(settings.num_paths)]
        )
        if paths.all_paths_failed:
            raise FitFailed("All of Pathfinder's paths failed.")
        try:
            found = paths.with_importance_sampling(draws, settings.importance_sampling, _seed(rng))
        except ValueError as error:
            raise FitFailed(str(error)) from None
        log_ratios = np.ravel(paths.logP - paths.logQ)
        return Draws((), found.samples, find_log_ratios=lambda: log_ratios, is_resampled=True)

    return run


COMPILERS: dict[str, Callable[["CompiledPymc", Any], Run]] = {
    "nuts": nuts,
    "advi": advi,
    "laplace": laplace,
    "pathfinder": pathfinder,
}
