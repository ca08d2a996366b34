"""Stan's ADVI, Laplace approximation and single-path Pathfinder, in this process."""

import math
import re
import sys
from ctypes import byref, c_int64
from functools import cache

import numpy as np

from sbcflow.config.stan_settings import AdviSettings, Bfgs, LaplaceSettings, PathfinderSettings
from sbcflow.core.errors import EngineFailed, FitFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.model import Columns
from sbcflow.models.stan import methods
from sbcflow.models.stan.cmdstan import stall
from sbcflow.models.stan.cmdstan.console import plain
from sbcflow.models.stan.pathfinder_starts import ONE_PATH
from sbcflow.models.stan.stanli import library, watchdog
from sbcflow.models.stan.stanli.binding import Binding, address
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form, form_for
from sbcflow.models.stan.stanli.starts import Start, start_of

# The ways in which Stan's ADVI gives up. Any other error may be stanli's.
_GAVE_UP = re.compile(r"All proposed step-sizes|number of dropped evaluations|Cannot compute ELBO")
_LINE_SEARCH_FAILED = -1
_STEP = math.cbrt(sys.float_info.epsilon)
_ADVI_SETTINGS = {
    *("iter", "grad_samples", "elbo_samples", "eta", "adapt_engaged", "adapt_iter"),
    *("tol_rel_obj", "eval_elbo"),
}


def _starting(start: Start, seed: int) -> dict[str, object]:
    seed = methods.stan_seed(seed)
    return {"seed": seed, "init_radius": start.radius, "init": address(start.point)}


def _outputs(binding: Binding, draws: int) -> tuple[Floats, Floats, Floats]:
    """Make room for the draws, and for the model's and the approximation's log density at each."""
    return np.empty((draws, len(binding.names))), np.empty(draws), np.empty(draws)


def advi(bindings: Bindings, settings: AdviSettings, draws: int, seed: int) -> Draws:
    binding, start = bindings.of(Form.WITH_CONSTANTS, seed), start_of(bindings, settings, seed)
    options = library.VariationalOptions(
        **_starting(start, seed),
        **{name: getattr(settings, name) for name in _ADVI_SETTINGS},
        algorithm=settings.algorithm == "fullrank",
        output_samples=draws,
    )
    values, log_p, log_q = outputs = _outputs(binding, draws)
    try:
        with binding.watched(1):
            console = binding.serve("variational", byref(options), None, *map(address, outputs))
    except EngineFailed as failure:
        if _GAVE_UP.search(str(failure)):
            raise FitFailed(plain(str(failure))) from None
        raise
    return Draws(
        *binding.variables(values),
        methods.advi_trouble(settings, console),
        find_log_density=lambda: log_p,
        find_log_ratios=lambda: log_p - log_q,
    )


def _search(binding: Binding, options: library.OptimizeOptions) -> tuple[Floats, int]:
    """Give the point at which L-BFGS ends, and its status."""
    outputs = np.empty(binding.size), np.empty(len(binding.names)), np.empty(1)
    with binding.watched(options.iter, stall.LEAST_SECONDS):
        arguments = (byref(options), *map(address, outputs))
        return outputs[0], binding.call("optimize", *arguments, allowing=_LINE_SEARCH_FAILED)


def _mode(bindings: Bindings, settings: LaplaceSettings, seed: int) -> tuple[Floats, str]:
    """Find the mode, and say why the search did not converge if it did not."""
    form, search = form_for(settings), settings.opt_args
    binding, start = bindings.of(form, seed), start_of(bindings, settings, seed)
    tuning = {name: getattr(search, name) for name in (*Bfgs.model_fields, "iter")}
    options = library.OptimizeOptions(**_starting(start, seed), **tuning)
    mode, status = _search(binding, options)
    if status == _LINE_SEARCH_FAILED and search.require_converged:
        raise FitFailed("Line search failed to achieve a sufficient decrease.")
    # stanli does not say why a search ended. One that met its cap goes on under a higher one.
    options.iter += 1
    has_converged = status == 0 and np.array_equal(mode, _search(binding, options)[0])
    trouble = methods.search_trouble(settings, has_converged)
    # CmdStan hands the mode on as constrained values, which may have rounded to a bound.
    as_written = bindings.of(Form.AS_WRITTEN, seed)
    names, values = as_written.parameter_names, as_written.constrain(mode)
    (mode,) = bindings.points_of(form, names, values[None], seed)
    if not np.isfinite(mode).all():
        raise FitFailed("Stan could not find the Hessian at the mode, which lies on a bound.")
    return mode, trouble


def _hessian(binding: Binding, mode: Floats) -> Floats:
    """Take central differences of the gradient with Stan's steps, since stanli keeps its own."""
    steps = _STEP * np.abs(mode).clip(min=1)
    above, below = np.empty((2, binding.size, binding.size))
    for slopes, points in ((above, mode + np.diag(steps)), (below, mode - np.diag(steps))):
        if np.isnan(binding.densities(points, slopes)).any():
            raise EngineFailed("it refuses a point beside the mode")
    with np.errstate(invalid="ignore", over="ignore"):
        halves = (above - below) / (4 * steps[:, None])
        return halves + halves.T


def laplace(bindings: Bindings, settings: LaplaceSettings, draws: int, seed: int) -> Draws:
    binding = bindings.of(form_for(settings), seed)
    mode, trouble = _mode(bindings, settings, seed)
    if cause := methods.hessian_trouble(_hessian(binding, mode)):
        raise FitFailed(cause)
    as_written = bindings.of(Form.AS_WRITTEN, seed)
    options = library.LaplaceOptions(
        seed=methods.stan_seed(seed), draws=draws, calculate_lp=binding is as_written
    )
    values, log_p, log_q = outputs = _outputs(binding, draws)
    with binding.watched(binding.size**2 / 100):  # it inverts the Hessian in silence
        binding.serve("laplace_sample", byref(options), *map(address, (mode, *outputs)))

    @cache
    def log_density() -> Floats:
        if binding is as_written:
            return log_p
        return as_written.densities(binding.coordinates(values))

    def log_ratios() -> Floats:
        return np.where(np.isnan(log_density()), -np.inf, log_density()) - log_q

    return Draws(
        *binding.variables(values),
        trouble,
        find_log_density=log_density,
        find_log_ratios=log_ratios,
    )


def _path(
    bindings: Bindings, settings: PathfinderSettings, draws: int, seed: int, **more_options: int
) -> tuple[tuple[Floats, Floats, Floats], str]:
    """Run one path, and give its outputs and what it would have written to a console."""
    binding, start = bindings.of(Form.AS_WRITTEN, seed), start_of(bindings, settings, seed)
    given = (*Bfgs.model_fields, "max_lbfgs_iters", "num_elbo_draws", "calculate_lp")
    options = library.PathfinderOptions(
        **_starting(start, seed),
        **{name: getattr(settings, name) for name in given},
        num_draws=methods.draws_of_a_path(settings, draws),
        **more_options,
    )
    outputs = _outputs(binding, options.num_draws)
    gradients = options.max_lbfgs_iters * (options.num_elbo_draws + 1) + options.num_draws
    written = c_int64()
    # An endless line search would go on giving signs of life.
    with binding.watched(gradients, stall.LEAST_SECONDS):
        arguments = (byref(options), *map(address, outputs), None, byref(written))
        console = binding.serve("pathfinder", *arguments, poll=watchdog.NO_SIGN_OF_LIFE)
    if written.value != options.num_draws:
        raise EngineFailed("it gave too few draws")
    return outputs, console


def one_draw_of_a_path(bindings: Bindings, seed: int, path_id: int) -> tuple[Columns, str]:
    """Run a single path to start a chain from, and give its draw and its console."""
    (values, _, _), console = _path(bindings, ONE_PATH, 1, seed, chain_id=path_id, refresh=1)
    return (bindings.of(Form.AS_WRITTEN, seed).names, values), console


def pathfinder(bindings: Bindings, settings: PathfinderSettings, draws: int, seed: int) -> Draws:
    binding = bindings.of(Form.AS_WRITTEN, seed)
    (values, log_p, log_q), _ = _path(bindings, settings, draws, seed)
    if not settings.calculate_lp:
        return Draws(binding.names, values)
    return Draws(
        binding.names, values, find_log_density=lambda: log_p, find_log_ratios=lambda: log_p - log_q
    )
