"""Stan's automatic differentiation variational inference (Kucukelbir et al. 2017)."""

from sbcflow.config.stan_settings import AdviSettings
from sbcflow.models.draws import Draws
from sbcflow.models.stan.cmdstan.arguments import options
from sbcflow.models.stan.cmdstan.csv_files import Output
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.methods import advi_trouble


def arguments(settings: AdviSettings, draws: int) -> list[str]:
    kept = {"algorithm", "iter", "grad_samples", "elbo_samples", "eta", "tol_rel_obj", "eval_elbo"}
    method = options(
        method="variational", **settings.model_dump(include=kept), output_samples=draws
    )
    return [*method, "adapt", *options(engaged=settings.adapt_engaged, iter=settings.adapt_iter)]


def start(stan: Session, settings: AdviSettings, draws: int, seed: int) -> Output:
    return stan.run(arguments(settings, draws), stan.new_path("advi.csv"), seed, settings.inits)


def fit(stan: Session, settings: AdviSettings, draws: int, seed: int) -> Draws:
    output = start(stan, settings, draws, seed)
    trouble = advi_trouble(settings, output.console())
    table = output.table()
    table = table._replace(rows=table.rows[1:])  # the first row is the mean
    log_p, log_q = table.column("log_p__"), table.column("log_g__")
    return Draws(*table.variables(), trouble, find_log_ratios=lambda: log_p - log_q)
