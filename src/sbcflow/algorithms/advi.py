"""Stan's automatic differentiation variational inference (Kucukelbir et al. 2017)."""

from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from sbcflow.algorithms.method import ApproximationSettings, Method, Posterior, Problem
from sbcflow.errors import FitFailed


class AdviSettings(ApproximationSettings):
    algorithm: Literal["meanfield", "fullrank"] = "meanfield"
    """Independent normals, or one multivariate normal."""
    iter: PositiveInt | None = None
    """The cap on iterations."""
    grad_samples: PositiveInt | None = None
    """Draws for each estimate of the gradient."""
    elbo_samples: PositiveInt | None = None
    """Draws for each estimate of the ELBO."""
    eta: PositiveFloat | None = None
    """The scale of the step size; Stan uses it only with `adapt_engaged: false`."""
    adapt_engaged: bool = True
    """Search for `eta`."""
    adapt_iter: PositiveInt | None = None
    """Iterations for each candidate `eta`."""
    tol_rel_obj: PositiveFloat | None = None
    """Stop when the ELBO's relative change is below this."""
    eval_elbo: PositiveInt | None = None
    """Iterations between estimates of the ELBO."""
    require_converged: bool = False
    """Count a fit that reaches `iter` as failed, where it would be ranked as not converged."""


def fit(problem: Problem, settings: AdviSettings, seed: int) -> Posterior:
    stan = problem.stan
    given: dict[str, Any] = settings.for_cmdstanpy() | {
        "draws": problem.draws,
        "require_converged": False,
    }
    with stan.program.running():
        result = stan.program.variational(**stan.arguments(seed), **given)
        # CmdStanPy's own accessor fails with adapt_engaged: false. The first row is the mean.
        draws = stan.read_csv(result.csv_file)[1:]

    console = Path(str(result.stdout_file)).read_text(errors="replace")
    trouble = "ADVI reached its cap on iterations." if "may not have converged" in console else ""
    if trouble and settings.require_converged:
        raise FitFailed(trouble)
    log_p, log_q = (draws[:, result.column_names.index(name)] for name in ("log_p__", "log_g__"))
    return Posterior(
        *stan.variables(result.column_names, draws), trouble, log_ratios=lambda: log_p - log_q
    )


METHOD = Method(AdviSettings, fit, version=1)
