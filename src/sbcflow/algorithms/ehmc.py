"""Empirical Hamiltonian Monte Carlo (Wu, Stoehr and Robert 2018).

Warm-up tunes the step size and the metric, and then records how many steps paths take to turn
back. Sampling draws each path's length from that set, which no longer changes.
"""

import math
from collections import deque

import numpy as np
from pydantic import Field, PositiveInt

from sbcflow.algorithms.shared.unconstrained import Target, on_density
from sbcflow.config.settings import DEFAULT_DRAWS, SettingsWithInits
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.hamiltonian import Chain, StepSize

# Shares of the tuning, after each of which the metric is estimated; the rest tunes the step alone.
_WINDOWS = (0.03, 0.04, 0.08, 0.15, 0.5)
_RECENT = 10


class EhmcSettings(SettingsWithInits):
    chains: int = Field(default=4, ge=1, le=1024)
    """The number of chains."""
    iter_warmup: int = Field(default=400, ge=100)
    """Iterations in each chain that tune the step size and a diagonal metric."""
    iter_lengths: PositiveInt = 100
    """Further iterations in each chain that record the lengths of paths."""
    iter_sampling: int | None = Field(default=None, ge=8)
    """Iterations after those: by default 1,000. Once this is set, chains are never lengthened."""
    adapt_delta: float = Field(default=0.8, gt=0, lt=1)
    """The acceptance rate to aim for. Raise it against divergences."""
    max_steps: PositiveInt = 1023
    """The limit on a path's leapfrog steps."""
    step_size_jitter: float = Field(default=0.2, ge=0, lt=1)
    """Each path's step size is changed at random by up to this share, against periodic orbits."""

    def default_draws(self) -> int:
        return self.chains * DEFAULT_DRAWS

    def fixed_draws(self) -> int | None:
        return self.iter_sampling and self.chains * self.iter_sampling


def _warm_up(
    chain: Chain, settings: EhmcSettings, rng: np.random.Generator
) -> tuple[float, list[int]]:
    """Tune the chain's metric, and give its step size and the recorded lengths of paths."""
    recent = deque([1], maxlen=_RECENT)

    def explore(step_size: float) -> float:
        moved = chain.move(step_size, recent[int(rng.random() * len(recent))], settings.max_steps)
        recent.append(moved.steps_to_u_turn)
        return moved.acceptance

    step_size = 1.0
    for share in (*_WINDOWS, 1 - sum(_WINDOWS)):
        tuner, visited = StepSize(chain, step_size, settings.adapt_delta), []
        for _ in range(round(share * settings.iter_warmup)):
            tuner.learn(explore(tuner.current))
            visited.append((chain.point, chain.slope))
        step_size = tuner.averaged
        if share in _WINDOWS:
            chain.estimate_scales(visited, by_slopes=share != _WINDOWS[-1])

    lengths = []
    for _ in range(settings.iter_lengths):
        explore(step_size)
        lengths.append(recent[-1])
    return step_size, lengths


def _run_chain(target: Target, settings: EhmcSettings, start: Floats) -> tuple[Floats, Floats]:
    """Run one chain, and give its draws with a row of the sampler's statistics for each."""
    rng, count = target.rng, math.ceil(target.draws / settings.chains)
    chain = Chain(target.density, start, rng)
    step_size, lengths = _warm_up(chain, settings, rng)
    sizes = step_size * (1 + settings.step_size_jitter * rng.uniform(-1, 1, count))
    points, rows = [], []
    for size, steps in zip(sizes.tolist(), rng.choice(lengths, count).tolist(), strict=True):
        moved = chain.move(size, steps)
        points.append(chain.point)
        rows.append((chain.value, moved.diverged, moved.energy, steps == settings.max_steps))
    return np.array(points), np.array(rows)


def find(target: Target, settings: EhmcSettings) -> Draws:
    chains = [_run_chain(target, settings, start) for start in target.starts(settings.chains)]
    points, rows = map(np.array, zip(*chains, strict=True))
    names = ("lp", "diverging", "energy", "reached_max_treedepth")
    return Draws((), points, sampler=dict(zip(names, np.moveaxis(rows, -1, 0), strict=True)))


METHOD = on_density(EhmcSettings, find, version=1, cost=20)
