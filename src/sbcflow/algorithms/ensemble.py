"""Optima from many starts, taken as draws (Lakshminarayanan, Pritzel and Blundell 2017)."""

from pydantic import PositiveFloat, PositiveInt

from sbcflow.algorithms.shared.lbfgs import maximise
from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import SettingsWithInits
from sbcflow.models.draws import Draws


class EnsembleSettings(SettingsWithInits):
    draws: PositiveInt | None = None
    """Starts, each of which gives a draw: by default 100, or `rank_draws` if that is more."""
    iter: PositiveInt = 1000
    """The cap on each start's steps."""
    tol_obj: PositiveFloat = 1e-5
    """A search ends when it expects the log density to rise by less than this."""

    def default_draws(self) -> int:
        return 100


def find(target: Target, settings: EnsembleSettings) -> Draws:
    points, unfinished = maximise(
        target.density.gradients_at, target.starts(target.draws), settings.iter, settings.tol_obj
    )
    trouble = f"{unfinished} of {len(points)} searches found no optimum." if unfinished else ""
    return Draws((), points, trouble)


METHOD = on_density(
    EnsembleSettings,
    find,
    version=1,
    cost=5,
    gives_a_sample=False,
    stopping_rule="every search found an optimum",
)
