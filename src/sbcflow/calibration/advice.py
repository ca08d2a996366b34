"""Give each failing cell its next step, with the config for it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import pandas as pd

from sbcflow.algorithms import resolve
from sbcflow.calibration.remedies import REMEDIES, STANS_DEFAULTS, Entry, Remedy, Symptoms
from sbcflow.calibration.stored import HELPED
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell
from sbcflow.core.errors import listed
from sbcflow.models.model import Model
from sbcflow.study.plan import Plan

_LONGEST_STEM = 45  # a name has up to 60 characters
_ONLY_OF_COST = ("threads", "tries", "parallel_chains", "num_threads")
_NUTS = Remedy("No setting of this method is left to suggest, so try NUTS", "", {"method": "nuts"})
_NO_REMEDY = "The diagnostics point to no setting to try."


class Advice(NamedTuple):
    advice: str
    """The whole advice, which ends in its config if it has any."""
    advice_config: str | None = None
    """One line of YAML, for the config's `algorithms`."""


def _as_yaml(value: Any) -> str:
    """Write a value on one line, with quotes around any text that YAML might take otherwise."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_yaml(k)}: {_as_yaml(v)}" for k, v in value.items()) + "}"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.-]*", value)
    is_plain = is_word and not re.fullmatch(r"(?i)true|false|yes|no|on|off|null|none", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _essence(entry: Entry, model: Model, rank_draws: int) -> Entry:
    """Leave out the settings that repeat a default, or that change only what a fit costs."""
    defaults = STANS_DEFAULTS.get(entry["method"], {})
    settings = resolve("", entry, rank_draws, model).as_entry().items()
    return {k: v for k, v in settings if defaults.get(k) != v and k not in _ONLY_OF_COST}


def _new_name(old: str, remedy: Remedy, taken: Collection[str]) -> str:
    stem = f"{old[:_LONGEST_STEM]}_{remedy.label}" if remedy.label else remedy.entry["method"]
    names = (f"{stem}{number or ''}" for number in range(len(taken) + 1))
    return next(name for name in names if name not in taken)


@dataclass(frozen=True)
class Options:
    """What a failing cell could do next. The choice waits for its neighbours' verdicts."""

    cell: Cell
    instead: str
    """The advice, if that is not to change the algorithm."""
    remedies: list[Remedy]
    repair: str
    """What there is to say of recalibration, which opens the advice."""

    @classmethod
    def of(cls, calibration: Calibration, repairs: pd.DataFrame, plan: Plan | None) -> Self:
        """`repairs` are its rows of `recalibration.csv`. Bare ranks have no `plan`."""
        cell = calibration.ranked.cell
        remedies = list(_remedies(calibration, plan)) if plan else []
        repair = _repair(cell, repairs, plan) or ("" if remedies else _promise(repairs))
        return cls(cell, _instead(calibration), remedies, repair)

    def choose(self, plan: Plan | None, failed: Mapping[str, bool]) -> Advice:
        """Take the first remedy that has not failed. `failed` has each algorithm of the group."""
        if self.instead or not plan:
            return Advice(self.instead or self.repair.strip() or _NO_REMEDY)
        model = self.cell.model
        essence = partial(_essence, model=plan.models[model], rank_draws=plan.study.rank_draws)
        tried = {name: essence(plan.algorithm_on(model, name).as_entry()) for name in failed}
        for remedy in self.remedies:
            same = [name for name in tried if tried[name] == essence(remedy.entry)]
            if not same:
                name = _new_name(self.cell.algorithm, remedy, plan.algorithms)
                config = f"{_as_yaml(name)}: {_as_yaml(remedy.entry)}"
                where = "Add this to `algorithms`, and its name to the grid"
                return Advice(f"{self.repair}{remedy.reason}. {where}: {config}", config)
            if not any(failed[name] for name in same):
                return Advice(f"{self.repair}{remedy.reason}. The study has that as {same[0]}.")
        return Advice(f"{self.repair}{_NO_REMEDY} `sbcflow inspect` shows the worst fit.")


def _instead(calibration: Calibration) -> str:
    if calibration.of_model.fault:
        return "Mend the model first: no algorithm can pass until the model check does."
    if calibration.within_tolerance == "yes":
        return "Nothing needs changing, since the error is within the tolerance."
    accuracy, ranked = calibration.accuracy, calibration.ranked
    may_be_within = accuracy.widest_gap < calibration.study.tolerance and not calibration.doubts
    if may_be_within and not ranked.terms.is_auto:
        return "The error may be within the tolerance. To find out, set `simulations: auto`."
    return ""


def _remedies(calibration: Calibration, plan: Plan) -> Iterator[Remedy]:
    cell = calibration.ranked.cell
    algorithm = plan.algorithm_on(cell.model, cell.algorithm)
    if of_method := REMEDIES.get(algorithm.method_name):
        yield from of_method(Symptoms(calibration, algorithm))
    if plan.models[cell.model].has_program:
        yield _NUTS


def _promise(repairs: pd.DataFrame) -> str:
    """Name the quantities whose error recalibration halved, although that may have been luck."""
    halved = repairs["quantity"][repairs["error_after"] < repairs["error_before"] / 2]
    if halved.empty:
        return ""
    return f"Recalibration may help {listed(halved, 3)}: set a larger `simulations` to find out. "


def _repair(cell: Cell, repairs: pd.DataFrame, plan: Plan | None) -> str:
    """Offer the recalibration where it was shown to help, in a sentence that ends in a space."""
    helped = repairs["quantity"][repairs["outcome"].isin(HELPED)]
    if helped.empty:
        return ""
    sentence = f"Recalibration was shown to help {listed(helped, 3)}"
    if not (plan and plan.study.models[cell.model].observed):
        return f"{sentence}: see recalibration.csv. "
    size = "" if cell.N is None else f", N={cell.N}"
    call = f'recalibrated("{cell.model}", "{cell.algorithm}"{size})'
    return f"{sentence}: `sbcflow.load(...).{call}` applies it to the fit to the observed data. "
