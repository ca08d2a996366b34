"""Stan's automatic differentiation variational inference (Kucukelbir et al. 2017)."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from sbcflow.algorithms.method import ApproximationSettings, Method, Posterior, Problem
from sbcflow.errors import FitFailed
from sbcflow.stan.arguments import options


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


def arguments(settings: AdviSettings, draws: int) -> list[str]:
    kept = {"algorithm", "iter", "grad_samples", "elbo_samples", "eta", "tol_rel_obj", "eval_elbo"}
    own = options(method="variational", **settings.model_dump(include=kept), output_samples=draws)
    return [*own, "adapt", *options(engaged=settings.adapt_engaged, iter=settings.adapt_iter)]


def fit(problem: Problem, settings: AdviSettings, seed: int) -> Posterior:
    stan, method = problem.stan, arguments(settings, problem.draws)
    output = stan.run(method, stan.new_path("advi.csv"), seed, settings.inits)
    is_capped = "The maximum number of iterations is reached" in output.console()
    trouble = "ADVI reached its cap on iterations." if is_capped else ""
    if trouble and settings.require_converged:
        raise FitFailed(trouble)
    table = output.table()
    table = table._replace(rows=table.rows[1:])  # the first row is the mean
    log_p, log_q = table.column("log_p__"), table.column("log_g__")
    return Posterior(*table.variables(), trouble, log_ratios=lambda: log_p - log_q)


METHOD = Method(AdviSettings, fit, version=2)
