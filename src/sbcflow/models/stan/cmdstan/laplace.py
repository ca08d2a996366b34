"""A normal approximation at the mode, from Stan's optimiser and its Hessian."""

import json
import re
from pathlib import Path

import numpy as np

from sbcflow.config.stan_settings import Bfgs, LaplaceSettings
from sbcflow.core.errors import FitFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.console import LineSearchFailed
from sbcflow.models.stan.cmdstan.csv_files import Output
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.methods import hessian_trouble, search_trouble

_NEWTON_TOLERANCE = 1e-8  # Stan's Newton optimiser stops at this improvement


def _hessian_trouble(path: Path) -> str:
    try:
        hessian = np.array(json.loads(path.read_bytes())["Hessian"], dtype=float)
    except ValueError:  # Stan writes an infinity as `Inf`, which is not JSON
        hessian = np.array(np.nan)
    return hessian_trouble(hessian)


def _has_converged(console: str) -> bool:
    """Tell whether the optimiser converged. CmdStan before 2.39 says so only on its console."""
    if improvements := re.findall(r"(?m)^Iteration .* Improved by (\S+)\.$", console):
        return abs(float(improvements[-1])) <= _NEWTON_TOLERANCE
    return "Maximum number of iterations hit" not in console


def search_arguments(settings: LaplaceSettings) -> list[str]:
    search = settings.opt_args
    method = options(method="optimize", jacobian=settings.jacobian, iter=search.iter)
    tuning = search.model_dump(include=set(Bfgs.model_fields))
    return method + options(algorithm=search.algorithm or "lbfgs", **tuning)


def draw_arguments(settings: LaplaceSettings, mode: Path, draws: int) -> list[str]:
    # Without the Jacobian, Stan's density at the draws would be of no use.
    flags = {"jacobian": settings.jacobian, "calculate_lp": settings.jacobian}
    return options(method="laplace", mode=mode, draws=draws, **flags)


def _search(stan: Session, settings: LaplaceSettings, mode: Path, seed: int) -> Output:
    return stan.run(search_arguments(settings), mode, seed, settings.inits, refresh=1)


def _readable(stan: Session, mode: Path) -> Path:
    """CmdStan refuses its own file if any variable in it is subnormal. It does read JSON."""
    names, rows = Output(mode, mode.with_suffix(".txt")).table().variables()
    if not ((rows != 0) & (np.abs(rows) < np.finfo(float).tiny)).any():
        return mode
    parameters = shaped(names, rows, stan.program.declarations["parameters"])
    return stan.write_json("mode", one_draw(parameters, 0))


def start(stan: Session, settings: LaplaceSettings, draws: int, seed: int) -> Output:
    """Run the search and then the draws, with none of the checks that `fit` makes."""
    _search(stan, settings, mode := stan.new_path("mode.csv"), seed)
    return stan.run(draw_arguments(settings, mode, draws), stan.new_path("laplace.csv"), seed)


def fit(stan: Session, settings: LaplaceSettings, draws: int, seed: int) -> Draws:
    mode, output, hessian = map(stan.new_path, ("mode.csv", "laplace.csv", "hessian.json"))
    try:
        has_converged = _has_converged(_search(stan, settings, mode, seed).console())
    except LineSearchFailed:
        if settings.opt_args.require_converged:
            raise
        has_converged = False
    trouble = search_trouble(settings, has_converged)
    try:
        method = draw_arguments(settings, _readable(stan, mode), draws)
        table = stan.run(method, output, seed, diagnostic_file=hessian).table()
    except FitFailed as failure:
        if not hessian.exists() or not hessian.stat().st_size:
            raise FitFailed(f"Stan could not find the Hessian at the mode. {failure}") from None
        cause = _hessian_trouble(hessian) or f"Stan stopped at one of the draws. {failure}"
        raise FitFailed(cause) from None
    if cause := _hessian_trouble(hessian):
        raise FitFailed(cause)

    names, values = table.variables()
    log_p, log_q = table.column("log_p__"), table.column("log_q__")

    def log_ratios() -> Floats:
        if settings.jacobian:
            return log_p - log_q
        # The draws are on the unconstrained scale, so their weights need the Jacobian.
        densities = stan.log_density(names, values, seed, past_refusals=True)
        return np.where(np.isnan(densities), -np.inf, densities) - log_q

    return Draws(names, values, trouble, find_log_ratios=log_ratios)
