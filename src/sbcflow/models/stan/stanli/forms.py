"""Decide from the config alone whether stanli can run an algorithm, and on which rewrite."""

from enum import StrEnum

from sbcflow.config.settings import Settings
from sbcflow.config.stan_settings import (
    AdviSettings,
    LaplaceSettings,
    NutsSettings,
    PathfinderSettings,
)
from sbcflow.config.study import ModelEntry

# stanli has these lengths of NUTS's warm-up phases built in.
_PHASES = {"adapt_init_phase": 75, "adapt_metric_window": 25, "adapt_step_size": 50}


class Form(StrEnum):
    """stanli always drops constants and adds the Jacobian. Other densities need other programs."""

    AS_WRITTEN = "as-written"
    WITH_CONSTANTS = "with-constants"
    WITHOUT_JACOBIAN = "without-jacobian"

    @property
    def has_jacobian(self) -> bool:
        return self is not Form.WITHOUT_JACOBIAN

    @property
    def with_jacobian(self) -> "Form":
        """The form that gives the ranked log density and the importance weights."""
        return self if self.has_jacobian else Form.AS_WRITTEN


def form_for(settings: Settings) -> Form:
    """Choose the form that has the density which CmdStan would give this algorithm."""
    if isinstance(settings, AdviSettings):  # it stops on the ELBO's relative change
        return Form.WITH_CONSTANTS
    if isinstance(settings, LaplaceSettings) and not settings.jacobian:
        return Form.WITHOUT_JACOBIAN
    return Form.AS_WRITTEN


def _lack_in_nuts(settings: NutsSettings) -> str:
    for name, length in _PHASES.items():
        if getattr(settings, name) not in (None, length):
            return f"it has no setting `{name}`"
    return "it has no `threads_per_chain`" if settings.threads_per_chain > 1 else ""


def what_stanli_lacks(entry: ModelEntry, settings: Settings) -> str:
    """Say why stanli would not run this model as CmdStan does with these settings, if so."""
    if entry.user_header:
        return "it cannot run the C++ of `user_header`"
    if device := next(filter(entry.cpp_options.get, ("STAN_OPENCL", "STAN_MPI")), None):
        return f"it has no `{device}`"
    if isinstance(settings, NutsSettings):
        return _lack_in_nuts(settings)
    if isinstance(settings, LaplaceSettings) and settings.opt_args.algorithm not in (None, "lbfgs"):
        return f"its only optimiser is lbfgs, and not {settings.opt_args.algorithm}"
    if isinstance(settings, PathfinderSettings):
        if settings.num_paths > 1:
            return "its Pathfinder has only `num_paths: 1`"
    elif not isinstance(settings, AdviSettings | LaplaceSettings):
        return ""
    is_threaded = settings.cores() > 1 and entry.cpp_options.get("STAN_THREADS")
    return "it does not share one fit among threads" if is_threaded else ""
