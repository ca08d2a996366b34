"""Stan's No-U-Turn sampler, in this process."""

from ctypes import byref
from dataclasses import replace
from typing import Any

import numpy as np
import stanli

from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import EngineFailed
from sbcflow.core.variables import Floats
from sbcflow.models.draws import Draws
from sbcflow.models.stan import methods
from sbcflow.models.stan.stanli.binding import Binding, address
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.library import ChainReport, MetricOptions, SampleOptions
from sbcflow.models.stan.stanli.starts import Start, start_of
from sbcflow.models.stan.stanli.watchdog import SIGN_OF_LIFE

LOSES_A_DRAW = "it loses a whole draw when the generated quantities raise an error"
_METRICS = ("unit_e", "diag_e", "dense_e")


def _for_each(chains: range, values: object) -> Floats | None:
    return None if values is None else np.array([values] * len(chains), dtype=float)


def _inverse_metric(settings: NutsSettings, metric: str, size: int) -> object:
    """stanli would read past the end of a matrix of the wrong shape."""
    given = methods.inverse_metric(settings)
    shape = {"diag_e": (size,), "dense_e": (size, size)}.get(metric)
    if given is not None and np.array(given, dtype=object).shape != shape:
        raise EngineFailed("`inv_metric` does not have the shape that it needs")
    return given


def _sample(
    binding: Binding,
    settings: NutsSettings,
    options: SampleOptions,
    start: Start,
    chains: range,
    rows: int,
) -> tuple[Floats, Floats, float, dict[str, Any]]:
    """Run some chains at once.

    This gives their draws and statistics, the longest's seconds, and a single chain's tuning.
    """
    metric = methods.metric(settings) or "diag_e"
    starts = None
    if start.point is not None:
        starts = np.broadcast_to(start.point, (settings.chains, binding.size))[chains]
    inverses = _for_each(chains, _inverse_metric(settings, metric, binding.size))
    options.chain_id, options.init = chains.start + 1, address(starts)
    options.chains = options.num_threads = len(chains)
    step, diagonal = np.empty(1), np.empty(binding.size)
    reports_tuning = settings.chains == 1 and metric == "diag_e"
    tuning = MetricOptions(
        metric=_METRICS.index(metric),
        inv_metric=address(inverses),
        step_size=settings.step_size,
        adapt_engaged=settings.adapt_engaged,
        adapted_step_size=address(step if reports_tuning else None),
        adapted_inv_metric=address(diagonal if reports_tuning else None),
    )
    widths = (binding.size, len(stanli.SAMPLER_COLUMNS), len(binding.names))
    _, statistics, values = written = [np.empty((len(chains), rows, width)) for width in widths]
    reports = (ChainReport * len(chains))()
    with binding.watched(len(chains) * 2 ** min(options.max_depth, 30)):
        binding.call(
            "sample_multi_metric",
            *(byref(options), byref(tuning), 0, *map(address, written)),
            *(None, None, SIGN_OF_LIFE, None, None, reports),
        )
    seconds = max(report.warmup_seconds + report.sampling_seconds for report in reports)
    tuned = {"step_size": step.item(), "inv_metric": diagonal.tolist()} if reports_tuning else {}
    return values, statistics, seconds, tuned


def fit(
    bindings: Bindings, settings: NutsSettings, draws: int, seed: int, start: Start | None = None
) -> Draws:
    """A `start` takes the place of the setting `inits`."""
    binding, start = bindings.of(Form.AS_WRITTEN, seed), start or start_of(bindings, settings, seed)
    options = SampleOptions(
        seed=methods.stan_seed(seed),
        warmup=settings.iter_warmup,
        samples=methods.sampling_iterations(settings, draws),
        thin=settings.thin,
        delta=settings.adapt_delta,
        max_depth=settings.max_treedepth,
        save_warmup=True,  # as in CmdStan, to count its gradients
        init_radius=start.radius,
    )
    warm_up, kept = (-(-count // settings.thin) for count in (options.warmup, options.samples))
    values = np.empty((settings.chains, kept, len(binding.names)))
    statistics = np.empty((settings.chains, warm_up + kept, len(stanli.SAMPLER_COLUMNS)))
    longest, at_once = 0.0, settings.chains_at_once()
    for first in range(0, settings.chains, at_once):
        chains = range(settings.chains)[first : first + at_once]
        rows, statistics[chains], seconds, tuning = _sample(
            binding, settings, options, start, chains, warm_up + kept
        )
        values[chains], longest = rows[:, warm_up:], max(longest, seconds)
    if np.isnan(values[..., 0]).any():  # CmdStan would keep that draw's parameters
        raise EngineFailed(LOSES_A_DRAW)

    def column(name: str) -> Floats:
        return statistics[:, warm_up:, stanli.SAMPLER_COLUMNS.index(name)]

    steps = statistics[..., stanli.SAMPLER_COLUMNS.index("n_leapfrog__")].sum()
    found = methods.nuts_draws(settings, (binding.names, values), column, steps, longest)
    return replace(found, find_log_density=lambda: column("lp__"), tuning=tuning)
