"""Variational inference with a normalizing flow (Rezende and Mohamed 2015)."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from sbcflow.algorithms.shared.ascent import ascend
from sbcflow.algorithms.shared.integrals import by_own_ratios
from sbcflow.algorithms.shared.layers import Flow, autoregressive, sinh_arcsinh
from sbcflow.algorithms.shared.normal import locate
from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import ApproximationSettings
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws


class FlowSettings(ApproximationSettings):
    layers: PositiveInt = 2
    """Inverse autoregressive layers, in alternating order, after one that skews each margin."""
    hidden: PositiveInt = 16
    """Hidden units in each of those layers."""
    iter: PositiveInt = 600
    """Iterations of Adam."""
    grad_samples: PositiveInt = 32
    """Draws for each estimate of the gradient."""
    learning_rate: PositiveFloat = 0.05
    """Adam's first step."""


def find(target: Target, settings: FlowSettings) -> Draws:
    rough, size, rng = locate(target), target.density.size, target.rng
    orders = (np.arange(float(size))[:: (-1) ** layer] for layer in range(settings.layers))
    flow = Flow([sinh_arcsinh(size), *(autoregressive(o, settings.hidden, rng) for o in orders)])

    def gradient(weights: Floats) -> Floats:
        mapped, _, back = flow(weights, rng.normal(size=(settings.grad_samples, size)))
        values, slopes = target.density.gradients_at(rough.place(mapped))
        slopes = slopes @ rough.factor
        # The ELBO has no gradient where the model has no density. Such a draw is pulled inwards.
        refused = np.isinf(values)
        slopes[refused] = -mapped[refused]
        return back(slopes) / settings.grad_samples

    weights = ascend(gradient, flow.start, settings.iter, settings.learning_rate)
    standard = rng.normal(size=(target.draws, size))
    mapped, log_determinant, _ = flow(weights, standard)
    return Draws((), rough.place(mapped), log_q=rough.log_density(standard) - log_determinant)


METHOD = on_density(FlowSettings, find, version=2, integrate=by_own_ratios, cost=15)
