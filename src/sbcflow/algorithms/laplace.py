"""A normal approximation at the mode, from Stan's optimiser and its Hessian."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from sbcflow.algorithms.method import ApproximationSettings, Bfgs, Method, Posterior, Problem
from sbcflow.errors import FitFailed
from sbcflow.stan.arguments import options
from sbcflow.variables import Floats

if TYPE_CHECKING:
    from sbcflow.stan.dataset import Dataset

_NEWTON_TOLERANCE = 1e-8  # Stan's


class Optimizer(Bfgs):
    algorithm: Literal["lbfgs", "bfgs", "newton"] | None = None
    """The optimiser."""
    iter: PositiveInt | None = None
    """The cap on iterations."""
    require_converged: bool = True
    """Count a search that does not converge as a failed try."""

    @model_validator(mode="after")
    def _settings_suit_the_algorithm(self) -> Self:
        unused = {"newton": list(Bfgs.model_fields), "bfgs": ["history_size"]}
        for name in unused.get(str(self.algorithm), []):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is not a setting of {self.algorithm}.")
        return self


class LaplaceSettings(ApproximationSettings):
    jacobian: bool = True
    """Take the mode on the unconstrained scale. Without it, this is rstan's `optimizing`."""
    opt_args: Optimizer = Optimizer()
    """The optimiser's settings."""


def _hessian_objection(path: Path) -> str:
    """Stan does not check the Hessian that it wrote, and would go on to draw finite nonsense."""
    try:
        hessian = np.array(json.loads(path.read_bytes())["Hessian"], dtype=float)
    except ValueError:  # Stan writes an infinity as `Inf`, which is not JSON
        hessian = np.array(np.nan)
    if np.isfinite(hessian).all() and (not hessian.size or np.linalg.eigvalsh(hessian).max() < 0):
        return ""
    return "The Hessian at the optimiser's result is not negative definite."


def _has_converged(console: str) -> bool:
    """CmdStan before 2.39 says this only on its console."""
    if improvements := re.findall(r"(?m)^Iteration .* Improved by (\S+)\.$", console):
        return abs(float(improvements[-1])) <= _NEWTON_TOLERANCE
    return "Maximum number of iterations hit" not in console


def search_arguments(settings: LaplaceSettings) -> list[str]:
    search = settings.opt_args
    own = options(method="optimize", jacobian=settings.jacobian, iter=search.iter)
    tuning = search.model_dump(include=set(Bfgs.model_fields))
    return own + options(algorithm=search.algorithm or "lbfgs", **tuning)


def draw_arguments(settings: LaplaceSettings, mode: Path, draws: int) -> list[str]:
    # Without the Jacobian, Stan's density at the draws would be of no use.
    flags = {"jacobian": settings.jacobian, "calculate_lp": settings.jacobian}
    return options(method="laplace", mode=mode, draws=draws, **flags)


def _search(stan: "Dataset", settings: LaplaceSettings, mode: Path, seed: int) -> str:
    """Write the mode, and say why the search did not converge if it did not."""
    is_required = settings.opt_args.require_converged
    try:
        output = stan.run(search_arguments(settings), mode, seed, settings.inits, refresh=1)
        if _has_converged(output.console()):
            return ""
    except FitFailed as failure:
        if is_required or "Line search failed" not in str(failure):
            raise
    trouble = "The optimiser did not converge."
    if is_required:
        raise FitFailed(trouble)
    return trouble


def fit(problem: Problem, settings: LaplaceSettings, seed: int) -> Posterior:
    stan = problem.stan
    mode, draws, hessian = map(stan.new_path, ("mode.csv", "laplace.csv", "hessian.json"))
    trouble = _search(stan, settings, mode, seed)
    try:
        method = draw_arguments(settings, mode, problem.draws)
        table = stan.run(method, draws, seed, diagnostic_file=hessian).table()
    except FitFailed as failure:
        if not hessian.exists() or not hessian.stat().st_size:
            raise FitFailed(f"Stan could not find the Hessian at the mode. {failure}") from None
        cause = _hessian_objection(hessian) or f"Stan stopped at one of the draws. {failure}"
        raise FitFailed(cause) from None
    if objection := _hessian_objection(hessian):
        raise FitFailed(objection)

    names, values = table.variables()
    log_p, log_q = table.column("log_p__"), table.column("log_q__")

    def log_ratios() -> Floats:
        if settings.jacobian:
            return log_p - log_q
        # The draws are on the unconstrained scale, so their weights need the Jacobian.
        densities = stan.log_density(names, values, seed, past_refusals=True)
        return np.where(np.isnan(densities), -np.inf, densities) - log_q

    return Posterior(names, values, trouble, log_ratios=log_ratios)


METHOD = Method(LaplaceSettings, fit, version=2)
