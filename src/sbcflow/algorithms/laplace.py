"""A normal approximation at the mode, from Stan's optimiser and its Hessian."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from sbcflow.algorithms.method import ApproximationSettings, Bfgs, Method, Posterior, Problem
from sbcflow.errors import FitFailed
from sbcflow.variables import Floats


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


def _is_negative_definite(hessian: Floats) -> bool:
    return bool(np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian).max() < 0)


def fit(problem: Problem, settings: LaplaceSettings, seed: int) -> Posterior:
    stan = problem.stan
    common: dict[str, Any] = stan.arguments(seed) | {"jacobian": settings.jacobian}
    # CmdStanPy refuses L-BFGS's settings unless it is named, though it is the default.
    search: dict[str, Any] = {"algorithm": "lbfgs"} | settings.opt_args.model_dump(
        exclude_none=True
    )
    with stan.program.running(tolerate="Line search failed"):
        mode = stan.program.optimize(
            **common, **search, inits=settings.inits, time_fmt="mode", refresh=1
        )
    try:
        # Without the Jacobian, Stan's density at the draws would be of no use.
        with stan.program.running(f"calculate_lp={int(settings.jacobian)}"):
            result = stan.program.laplace_sample(
                **common, mode=mode, draws=problem.draws, save_diagnostics=True
            )
            draws, hessian = result.draws(), result.hessian
    except FitFailed as failure:
        raise FitFailed(f"Stan could not draw with the Hessian at the mode. {failure}") from None
    # Stan does not check this, and would go on to write finite nonsense.
    if hessian is None or not _is_negative_definite(hessian):
        raise FitFailed("The Hessian at the optimiser's result is not negative definite.")

    names, values = stan.variables(result.column_names, draws)
    log_p, log_q = (draws[:, result.column_names.index(name)] for name in ("log_p__", "log_q__"))

    def log_ratios() -> Floats:
        # The draws are on the unconstrained scale, so their weights need the Jacobian.
        return (log_p if settings.jacobian else stan.log_density(names, values, seed)) - log_q

    trouble = "" if mode.converged else "The optimiser did not converge."
    return Posterior(names, values, trouble, log_ratios=log_ratios)


METHOD = Method(LaplaceSettings, fit, version=1)
