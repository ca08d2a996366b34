"""Invertible maps for a normalizing flow. Each is the identity while its weights are at the start.

A layer takes its weights and draws × size. It returns the mapped draws, the log determinant of its
Jacobian at each, and a way back. That turns the objective's gradient by the mapped draws into its
gradients by the draws and by the weights, with those of the summed log determinants added.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sbcflow.core.variables import Floats

type Back = Callable[[Floats], tuple[Floats, list[Floats]]]

_TYPICAL_UNIT = 1.6  # at the start; features that are centred are learnt sooner


class Layer(NamedTuple):
    start: list[Floats]
    apply: Callable[[list[Floats], Floats], tuple[Floats, Floats, Back]]


def sinh_arcsinh(size: int) -> Layer:
    """Give each coordinate a skew and a weight of tails (Jones and Pewsey 2009)."""

    def apply(weights: list[Floats], x: Floats) -> tuple[Floats, Floats, Back]:
        skew, log_tails = weights
        tails, root = np.exp(log_tails), np.hypot(1, x)
        stretched = tails * np.arcsinh(x)
        y, cosh = np.sinh(stretched + skew), np.cosh(stretched + skew)

        def back(by_y: Floats) -> tuple[Floats, list[Floats]]:
            inner = by_y * cosh + y / cosh
            by_x = (inner * tails - x / root) / root
            return by_x, [inner.sum(axis=0), (inner * stretched).sum(axis=0) + len(x)]

        return y, np.log(cosh * tails / root).sum(axis=1), back

    return Layer([np.zeros(size), np.zeros(size)], apply)


def autoregressive(order: Floats, hidden: int, rng: np.random.Generator) -> Layer:
    """Shift and scale each coordinate by a network of those before it (Kingma et al. 2016).

    `order` is each coordinate's place, from 0. Masks keep to it, as in Germain et al. (2015).
    """
    size = len(order)
    reach = np.linspace(0, max(size - 1, 1), hidden, endpoint=False).astype(int)
    sees = 1.0 * (order[:, None] <= reach)
    # The features are the hidden units, the draws themselves and a constant.
    feeds = 1.0 * (np.concatenate([reach, order, [-1]])[:, None] < np.tile(order, 2))
    # So that a step of the same size in every weight has an effect that does not grow with width.
    sees /= np.sqrt(sees.sum(axis=0))
    feeds /= np.sqrt(feeds.sum(axis=0))

    def apply(weights: list[Floats], x: Floats) -> tuple[Floats, Floats, Back]:
        first, bias, second = weights[0] * sees, weights[1], weights[2] * feeds
        inputs = x @ first + bias
        units = np.hypot(1, inputs)  # a smooth |x|, which unlike tanh goes on bending in the tails
        features = np.concatenate([units - _TYPICAL_UNIT, x, np.ones((len(x), 1))], axis=1)
        outputs = features @ second
        scale = np.exp(outputs[:, size:])
        scaled = x * scale

        def back(by_y: Floats) -> tuple[Floats, list[Floats]]:
            by_outputs = np.concatenate([by_y, by_y * scaled + 1], axis=1)
            by_features = by_outputs @ second.T
            inner = by_features[:, :hidden] * inputs / units
            by_x = by_y * scale + by_features[:, hidden:-1] + inner @ first.T
            return by_x, [x.T @ inner * sees, inner.sum(axis=0), features.T @ by_outputs * feeds]

        return outputs[:, :size] + scaled, outputs[:, size:].sum(axis=1), back

    start = [rng.normal(size=sees.shape), rng.normal(size=hidden), np.zeros(feeds.shape)]
    return Layer(start, apply)


class Flow:
    """A flow applies layers one after another, and keeps all their weights in one vector."""

    def __init__(self, layers: list[Layer]) -> None:
        self._layers = layers
        self.start = np.concatenate([w.ravel() for layer in layers for w in layer.start])
        self._weights, end = self.start.copy(), 0
        self._views = [
            [self._weights[end : (end := end + w.size)].reshape(w.shape) for w in layer.start]
            for layer in layers
        ]

    def __call__(
        self, weights: Floats, x: Floats
    ) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        """Map draws as a layer does, except that the way back gives only the weights' gradient."""
        self._weights[:] = weights
        total, backs = np.zeros(len(x)), []
        for layer, layer_weights in zip(self._layers, self._views, strict=True):
            x, log_determinant, step_back = layer.apply(layer_weights, x)
            total += log_determinant
            backs.append(step_back)

        def back(by_x: Floats) -> Floats:
            gradients: list[Floats] = []
            for step_back in reversed(backs):
                by_x, by_weights = step_back(by_x)
                gradients[:0] = by_weights
            return np.concatenate([gradient.ravel() for gradient in gradients])

        return x, total, back
