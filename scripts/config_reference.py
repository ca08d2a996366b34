"""Write the config's JSON schema and its reference page from its typed definition."""

import json
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from sbcflow.algorithms import BUILT_IN, METHODS
from sbcflow.algorithms.method import Settings
from sbcflow.config.fields import Section
from sbcflow.config.read import MAX_DEPTH, MAX_REPEATED
from sbcflow.config.resources import Resources
from sbcflow.config.study import MAX_CELLS, MAX_FITS, Block, ModelEntry, Study
from sbcflow.core.values import file_rules
from sbcflow.models.stan.cmdstan.laplace import Optimizer
from sbcflow.study.batches import MAX_JOBS

_OPENING = f"""\
# Config reference

<!-- Generated: ./run python -m sbcflow.workflow.reference -->

A study is one YAML file; [config/quick.yaml](../config/quick.yaml) is a small one. It is checked
before any work, and inherits nothing from the paper study. Paths are relative to the working
folder. Where a list is expected, a single value will do. `--config seed=2` overrides a key.

The limits are {MAX_FITS:,} fits, {MAX_CELLS:,} cells and {MAX_JOBS:,} jobs in a study, and
9,999 for `rank_draws`. Names have up to 60 letters, digits, `_`, `-` and `.`. Two models, or two
algorithms, cannot have names that differ only in case.

A config can be nested {MAX_DEPTH} levels deep, and its aliases can repeat {MAX_REPEATED:,} \
characters. A variable
in a data file can be nested {file_rules.MAX_DEPTH} levels deep, and the ranges and zeros of an R \
dump can make
{file_rules.MAX_NUMBERS:,} numbers.

## How values are read

The file is YAML 1.2 in UTF-8, so `1e-3` is a number and a repeated key is an error. In `options`
and in a Python method's settings, quotes always make text.

| With no quotes | Is read as |
|---|---|
| a key, a name or a path, such as `no` or `007` | the text as typed |
| `true`, `yes`, `on`, `false`, `no`, `off`, in any case | a boolean, which is refused where a \
number is wanted |
| `y`, `n`, `2024-01-31` | text |
| `1,000`, `1 000`, `1.000`, `0,01`, `010` | an error: write `1000`, `0.01` or `10` |
| `[100, 1,500]` | an error: write `1500`, or put a space after every comma |
| `None` | an error: write `null` |
"""


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, {}) or isinstance(field.default, Section):
        return ""
    return f"`{json.dumps(field.default)}`".replace('"', "")


def _choices(annotation: Any) -> list[str]:
    arguments = get_args(annotation)
    return [c for a in arguments for c in ([a] if isinstance(a, str) else _choices(a))]


def _table(title: str, section: type[Section], beyond: type[Section] = Section) -> str:
    lines = [f"\n{title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in section.model_fields.items():
        inherited = beyond.model_fields.get(name)
        if not inherited or inherited.default != field.default:
            choices = _choices(field.annotation)
            one_of = f" One of `{'`, `'.join(choices)}`." * (len(choices) > 1)
            lines.append(f"| `{name}` | {_default(field)} | {field.description}{one_of} |")
    return "\n".join(lines) + "\n" if len(lines) > 3 else ""


def _page() -> str:
    built_in = ", ".join(f"`{name}`" for name in BUILT_IN)
    parts = [
        _OPENING,
        _table("## The study", Study),
        _table("## A model", ModelEntry),
        _table("## A block of the grid", Block),
        _table("## Resources\n\nSee [Running on a cluster](cluster.md).", Resources),
        f"\n## An algorithm\n\nThese need no entry: {built_in}. An entry under one of those names\n"
        "changes its settings. Where no default is shown, Stan's own holds. Stan's settings go by\n"
        "CmdStanPy's names; sbcflow itself sets seeds, output files and precision.\n",
        _table("### Every method", Settings),
        *(_table(f"### `method: {n}`", m.settings, Settings) for n, m in METHODS.items()),
        _table("### `opt_args` of `laplace`", Optimizer),
    ]
    return "".join(parts)


def _schema() -> dict[str, Any]:
    schema = Study.model_json_schema()
    entries = []
    for name, method in METHODS.items():
        entries.append(entry := method.settings.model_json_schema())
        entry["properties"]["method"] = {"const": name}
        schema["$defs"] |= entry.pop("$defs", {})
    schema["properties"]["algorithms"]["additionalProperties"] = {"anyOf": entries}
    return schema


def files() -> dict[str, str]:
    schema = json.dumps(_schema(), indent=1, ensure_ascii=False)
    return {"docs/config.md": _page(), "workflow/config.schema.json": schema + "\n"}


if __name__ == "__main__":
    for name, text in files().items():
        Path(name).write_text(text, encoding="utf-8")
