"""Find a step size and a metric for the model check's chain, from the data and never the truth.

The check is valid under any such tuning, but a chain that mixes better shows smaller errors.
"""

import math

import numpy as np

from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import EngineFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel, Values
from sbcflow.models.stan.stanli import nuts
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.starts import Start

_DEPTH = 6
# The first finds only a step size. Stan needs the second to estimate the metric too, which is
# worth its cost where every trajectory of the first was cut short.
_WARM_UPS = (20, 150)
# The iterations and the tree depth of each round. None is long enough for Stan to adapt the metric.
_ROUNDS = ((20, 3), (15, 5), (20, _DEPTH), (50, _DEPTH))
_DRAWS = 6
_ALIKE = 10  # variances within this factor of each other need no metric
_ONE_CHAIN = NutsSettings(chains=1)
_FIXED = NutsSettings(chains=1, iter_warmup=0, adapt_engaged=False, max_treedepth=_DEPTH)


def _warm_up(iterations: int, depth: int, inits: Values, metric: object = None) -> NutsSettings:
    lengths = {"iter_warmup": iterations, "max_treedepth": depth}
    return _ONE_CHAIN.model_copy(update={**lengths, "inits": inits or None, "inv_metric": metric})


def _as_tuned(draws: Draws) -> NutsSettings:
    """Give the settings of a chain that keeps what the warm-up of these draws arrived at."""
    return _FIXED.model_copy(update=draws.tuning)


def by_warm_up(bound: BoundModel, inits: Values, seed: int) -> NutsSettings:
    """Leave the tuning to Stan's own warm-up, which takes at most two processes in CmdStan."""
    for iterations in _WARM_UPS:
        draws = bound.run("nuts", _warm_up(iterations, _DEPTH, inits), _DRAWS, seed)
        if not draws.sampler["reached_max_treedepth"].all():
            break
    return _as_tuned(draws)


def _has_settled(draws: Draws, size: int) -> bool:
    """Tell whether most trajectories turned by themselves, and the density has stopped rising."""
    # In a normal posterior, the log density has a variance of half the number of parameters.
    is_level = np.ptp(draws.sampler["lp"]) <= 4 + 3 * math.sqrt(size)
    return bool(is_level and draws.sampler["reached_max_treedepth"].mean() <= 0.5)


def _restart(bindings: Bindings, draws: Draws, seed: int) -> tuple[Start, Floats] | None:
    """Give the last of some draws as a start, and the variances that the draws suggest, if any.

    For independent normals, the gradient is -(x - mean) / variance. So the spread of some points,
    over that of their gradients, is the variance, even if they are few and far from the posterior.
    """
    try:
        points = bindings.points_of(Form.AS_WRITTEN, draws.names, draws.rows, seed)
    except EngineFailed:  # a draw has rounded to a bound
        return None
    slopes = np.full(points.shape, np.nan)
    densities = bindings.of(Form.AS_WRITTEN, seed).densities(points, slopes)
    with np.errstate(all="ignore"):
        variances = points.std(axis=0) / slopes.std(axis=0)
        is_usable = np.isfinite(densities).all() and np.isfinite(np.log(variances)).all()
    return (Start(point=points[-1]), variances) if is_usable else None


def by_gradients(bound: BoundModel, bindings: Bindings, inits: Values, seed: int) -> NutsSettings:
    """Tune in short rounds in stanli. Each goes on from the last, with a metric from its draws."""
    start, metric = None, None
    for number, (iterations, depth) in enumerate(_ROUNDS):
        settings = _warm_up(iterations, depth, inits, metric)
        if start:
            draws = nuts.fit(bindings, settings, _DRAWS, seed + number, start)
        else:
            draws = bound.run("nuts", settings, _DRAWS, seed + number)
        size = bindings.of(Form.AS_WRITTEN, seed).size
        has_settled = _has_settled(draws, size)
        if has_settled and (metric or size == 1):
            break
        if restart := _restart(bindings, draws, seed):
            start, variances = restart
            # With no metric, trajectories can turn while the widest parameter has hardly moved.
            if has_settled and variances.max() < _ALIKE * variances.min():
                break
            metric = variances.tolist()
    return _as_tuned(draws)
