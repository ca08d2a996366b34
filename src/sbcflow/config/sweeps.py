"""Expand each `sweep` of settings into named algorithms, which are all that later steps see."""

import itertools
import json
import math
import re
from collections.abc import Callable
from typing import Any

from sbcflow.config.fields import is_safe_name
from sbcflow.config.resources import Request
from sbcflow.config.study import Study
from sbcflow.core.errors import UserError, listed
from sbcflow.core.records import fingerprint

type Entry = dict[str, Any]  # what the config says about one algorithm

MAX_SWEPT = 100  # algorithms from one sweep
# With more letters than this in the sweep's name and its settings, the values might not fit.
_MOST_LETTERS_IN_FULL = 36


def _as_words(value: Any) -> str:
    """Write a value in characters that a folder's name can have."""
    text = json.dumps(value, ensure_ascii=False).replace("e+", "e")
    return "_".join(re.findall(r"[\w.-]+", text)) or "empty"


def _initials(setting: str) -> str:
    return "".join(word[:1] for word in setting.split("_")) if "_" in setting else setting


def _member_name(name: str, chosen: Entry) -> str:
    """Name one combination of values, such as `tuned-tol_rel_obj_0.01-grad_samples_10`.

    The name does not depend on the other values in the lists, so it stays when they grow.
    """
    is_long = len(name + "".join(chosen)) > _MOST_LETTERS_IN_FULL
    labels = map(_initials, chosen) if is_long else chosen
    parts = (f"{_as_words(k)}_{_as_words(v)}" for k, v in zip(labels, chosen.values(), strict=True))
    whole = "-".join([name, *parts])
    return whole if is_safe_name(whole) else f"{whole[:45]}-{fingerprint(name, chosen)[:8]}"


def _check_values(where: str, values: Any) -> None:
    if not isinstance(values, list):
        raise UserError(
            f"{where}: should be a list of the values to try, but is {values!r:.60}. "
            "A setting with one value goes beside `sweep`."
        )
    if not values:
        raise UserError(f"{where}: the list is empty. Give it the values to try.")
    for first, second in itertools.combinations(values[: MAX_SWEPT + 1], 2):
        if first == second and isinstance(first, bool) == isinstance(second, bool):
            raise UserError(f"{where}: {second!r:.60} is in the list twice. Remove one of the two.")


def _combinations(name: str, sweep: Any, fixed: Entry) -> list[Entry]:
    """Check a sweep, and list each way to choose one value for each of its settings."""
    where = f"algorithms.{name}.sweep"
    if not isinstance(sweep, dict) or not sweep:
        raise UserError(
            f"{where}: should be settings with lists of values, such as "
            f"{{draws: [1000, 4000]}}, but is {sweep!r:.60}."
        )
    for setting, values in sweep.items():
        if setting == "sweep":
            raise UserError(f"{where}: a sweep cannot hold another. List all its settings in one.")
        if setting in fixed:
            raise UserError(f"{where}.{setting}: it is also set beside `sweep`. Keep only one.")
        _check_values(f"{where}.{setting}", values)
    if (count := math.prod(map(len, sweep.values()))) > MAX_SWEPT:
        raise UserError(
            f"{where}: it makes {count:,} algorithms, and the limit is {MAX_SWEPT}. "
            "Try fewer values, or fewer settings at once."
        )
    return [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]


def _requests(given: dict[str, Request], members: dict[str, list[str]]) -> dict[str, Request]:
    """Give a sweep's resources to each of its algorithms, except for keys that one sets itself."""
    requests = {name: request for name, request in given.items() if name not in members}
    for name in filter(members.__contains__, given):
        for member in members[name]:
            set_apart = requests.get(member, Request()).model_dump(exclude_none=True)
            requests[member] = given[name].model_copy(update=set_apart)
    return requests


def with_sweeps_expanded(study: Study, completed: Callable[[str, Entry], Entry]) -> Study:
    """Put the algorithms of each sweep in its place, wherever the study names it.

    `completed` adds to an entry the settings that its name stands for, as `fullrank` does.
    """
    algorithms: dict[str, Entry] = {}
    members: dict[str, list[str]] = {}
    for name, entry in study.algorithms.items():
        fixed = {key: value for key, value in entry.items() if key != "sweep"}
        if entry.get("sweep") is None:
            algorithms[name] = fixed
            continue
        for chosen in _combinations(name, entry["sweep"], fixed):
            member = _member_name(name, chosen)
            if member in algorithms or member in study.algorithms:
                raise UserError(
                    f"algorithms.{name}.sweep: it would make '{member}', but another algorithm has "
                    "that name. Rename that one, or give this combination an entry of its own."
                )
            algorithms[member] = completed(name, fixed | chosen)
            members.setdefault(name, []).append(member)

    for model, model_entry in study.models.items():
        if isinstance(reference := model_entry.reference, str) and reference in members:
            raise UserError(
                f"models.{model}.reference: '{reference}' is a sweep, and a reference is a single "
                f"algorithm. Name one of {listed(members[reference], 4)}."
            )
    grid = []
    for block in study.grid:
        names = [member for name in block.algorithms for member in members.get(name, [name])]
        grid.append(block.model_copy(update={"algorithms": names}))
    requests = {"algorithms": _requests(study.resources.algorithms, members)}
    resources = study.resources.model_copy(update=requests)
    return study.model_copy(update={"algorithms": algorithms, "grid": grid, "resources": resources})
