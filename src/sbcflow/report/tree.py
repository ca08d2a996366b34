"""A fit as an ArviZ DataTree, and the quantities in it that most deserve a look."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import from_dict
from arviz_stats import summary
from numpy.typing import NDArray
from scipy import stats

from sbcflow.core.coordinates import Axis, Coordinates
from sbcflow.core.shapes import real_arrays, shaped
from sbcflow.core.variables import Floats, variable_of
from sbcflow.fit.health import Health
from sbcflow.models.draws import Draws

_FLAGS = ("diverging", "reached_max_treedepth")


def _arrays(values: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return dict(pair for name, value in values.items() for pair in real_arrays(name, value))


def _by_chain(draws: Draws) -> Floats:
    return draws.values if draws.has_chains else draws.values[None]


def _sample_stats(draws: Draws) -> dict[str, Any]:
    values = {k: v.astype(bool) if k in _FLAGS else v for k, v in draws.sampler.items()}
    return values | ({} if draws.log_ratios is None else {"log_ratio": draws.log_ratios[None]})


def free(name: str) -> str:
    """A variable's name, with `_` for a label's `/`, or added if ArviZ has such a dimension."""
    return f"{name}_" if name in ("chain", "draw") else name.replace("/", "_")


def tree_of(
    groups: dict[str, dict[str, Any]], coordinates: Coordinates | None = None
) -> xr.DataTree:
    """A DataTree of the groups that are not empty. Elements with no label count from 1."""
    filled = {name: {free(k): group[k] for k in group} for name, group in groups.items() if group}
    shapes = [(name, np.shape(array)) for group in filled.values() for name, array in group.items()]
    axes = {free(name): each for name, each in (coordinates or {}).items()}
    taken = {name for name, _ in shapes} | {"chain", "draw"}
    for name, shape in shapes:  # the data may have a variable of the same name, and another shape
        sizes = tuple(len(axis.labels) for axis in axes.get(name, ()))
        if shape[len(shape) - len(sizes) :] != sizes:
            del axes[name]

    def dimension(axis: Axis) -> str:
        return f"{axis.name}_" if axis.name in taken else axis.name

    return from_dict(
        filled,
        dims={name: list(map(dimension, each)) for name, each in axes.items()},
        coords={dimension(axis): np.array(axis.labels) for each in axes.values() for axis in each},
        index_origin=1,
        check_conventions=False,
    )


def full_tree(
    draws: Draws,
    data: dict[str, Any],
    truth: dict[str, Any],
    outcomes: list[str],
    drawn: dict[str, dict[str, Any]],
    coordinates: Coordinates,
) -> xr.DataTree:
    """The tree of a whole fit. `drawn` holds more groups, of arrays with a leading draws axis."""
    lead = _by_chain(draws).shape[:2]

    def split(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(*(lead if len(array) == draws.count else (1, -1)), *array.shape[1:])

    def by_chain(values: dict[str, Any]) -> dict[str, Any]:
        return {name: split(array) for name, array in _arrays(values).items() if array.size}

    posterior = shaped(draws.names, draws.rows)
    if "log_lik" in posterior:
        drawn = {"log_likelihood": {"log_lik": posterior.pop("log_lik")}} | drawn
    groups = {"posterior": by_chain(posterior), "sample_stats": _sample_stats(draws)}
    groups |= {name: by_chain(group) for name, group in drawn.items()}
    groups["observed_data"] = _arrays({name: data[name] for name in outcomes})
    groups["constant_data"] = _arrays({k: v for k, v in data.items() if k not in outcomes})
    tree = tree_of(groups, coordinates)
    if truth:
        of_truth = tree_of({"constant_data": _arrays(truth)}, coordinates)
        tree["truth"] = of_truth["constant_data"].to_dataset()
    return tree


def scalar_tree(draws: Draws, columns: dict[str, Floats]) -> xr.DataTree:
    """A tree for ArviZ's plots, in which each label has one value for each draw."""
    lead = _by_chain(draws).shape[:2]
    posterior = {label: values.reshape(lead) for label, values in columns.items()}
    return tree_of({"posterior": posterior, "sample_stats": _sample_stats(draws)})


def _mixing(health: Health, measure: str) -> "pd.Series[float]":
    values = getattr(health.mixing, measure) if health.varying else []
    return pd.Series(values, index=health.varying, dtype=float)


def most_telling(health: Health, truth: dict[str, float], first: str | None) -> list[str]:
    """The quantities, the most suspect first, with the variables taking turns.

    If there are divergences, a quantity is suspect when they gather at one end of it. Otherwise it
    is suspect when it is far from the truth or, with no truth, when it is slow to mix.
    """
    draws = health.draws
    rows, diverging = draws.rows, draws.sampler.get("diverging", np.zeros(1)).ravel() > 0
    with np.errstate(all="ignore"):
        if diverging.any():
            places = stats.rankdata(rows, axis=0)[diverging] / len(rows)
            suspicion = np.abs(places.mean(axis=0) - 0.5)
        elif truth:
            true = np.array([truth.get(name, np.nan) for name in draws.names])
            suspicion = np.abs(rows.mean(axis=0) - true) / rows.std(axis=0)
        elif draws.has_chains:
            suspicion = 1 / _mixing(health, "ess_bulk").reindex(draws.names).to_numpy(float)
        else:
            suspicion = np.zeros(len(draws.names))
    by_variable = defaultdict(list)
    for column in np.argsort(-np.nan_to_num(suspicion, nan=-1), kind="stable"):
        by_variable[variable_of(draws.names[column])].append(draws.names[column])
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_variable.values()))
    return list(dict.fromkeys(filter(None, [first if first in draws.names else None, *turns])))


def summary_table(health: Health, quantities: list[str]) -> pd.DataFrame:
    """ArviZ's summary. Independent draws have no R-hat, and their MCSE is sd / √effective draws."""
    draws, wanted = health.draws, set(quantities)
    columns = {name: draws.rows[:, i] for i, name in enumerate(draws.names) if name in wanted}
    # ArviZ takes draws that span less than 1e-15 for a constant, so it gets them in other units.
    units = {name: _power_of_two_near(values) for name, values in columns.items()}
    with np.errstate(all="ignore"):
        table = summary(
            scalar_tree(draws, {name: values / units[name] for name, values in columns.items()}),
            kind="all" if draws.has_chains else "stats",
            ci_prob=0.9,
            ci_kind="eti",
            round_to="none",
        ).set_axis(list(columns))
    table = pd.DataFrame(table)
    with_units = table.columns.difference(["ess_bulk", "ess_tail", "r_hat"])
    table[with_units] = table[with_units].mul(pd.Series(units), axis=0)
    if draws.has_chains:  # ArviZ gives no R-hat of one chain
        return table.assign(r_hat=_mixing(health, "rhat"))
    if not health.method.gives_a_sample:
        return table
    return table.assign(mcse_mean=table["sd"] / health.effective_draws**0.5)


def _power_of_two_near(draws: Floats) -> float:
    """A unit of the draws' own size, by which they can be divided without rounding."""
    largest = np.abs(draws[np.isfinite(draws)]).max(initial=0)
    return float(np.ldexp(0.5, np.frexp(largest)[1]))
