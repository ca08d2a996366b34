"""Stan's automatic differentiation variational inference (Kucukelbir et al. 2017)."""

from sbcflow.config.stan_settings import AdviSettings
from sbcflow.core.errors import FitFailed
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.session import Session


def arguments(settings: AdviSettings, draws: int) -> list[str]:
    kept = {"algorithm", "iter", "grad_samples", "elbo_samples", "eta", "tol_rel_obj", "eval_elbo"}
    method = options(
        method="variational", **settings.model_dump(include=kept), output_samples=draws
    )
    return [*method, "adapt", *options(engaged=settings.adapt_engaged, iter=settings.adapt_iter)]


def fit(stan: Session, settings: AdviSettings, draws: int, seed: int) -> Draws:
    method = arguments(settings, draws)
    output = stan.run(method, stan.new_path("advi.csv"), seed, settings.inits)
    is_capped = "The maximum number of iterations is reached" in output.console()
    trouble = "ADVI reached its cap on iterations." if is_capped else ""
    if trouble and settings.require_converged:
        raise FitFailed(trouble)
    table = output.table()
    table = table._replace(rows=table.rows[1:])  # the first row is the mean
    log_p, log_q = table.column("log_p__"), table.column("log_g__")
    return Draws(*table.variables(), trouble, find_log_ratios=lambda: log_p - log_q)
