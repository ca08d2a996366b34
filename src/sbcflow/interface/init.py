"""`sbcflow init`: a study to start from."""

import json
import keyword
import os
import re
from pathlib import Path

from sbcflow.core.bundled import ROOT
from sbcflow.core.errors import UserError
from sbcflow.models.opening import open_program

_STARTER = Path(__file__).parent / "starter"
_EXAMPLES = (
    "config/*.yaml",
    "data/**/*.json",
    "stan/**/*.stan",
    "scripts/simulators/*.py",
    "scripts/methods/*.py",
)

_SKELETON = '''\
"""Replace each `...`, following the Stan program's priors and likelihood. `rng` is NumPy's."""


def simulate(rng{size}):
    # The true values: draw each from its prior.
{parameters}

    # The data: fix the sizes and covariates, and draw the outcomes given the true values.
{inputs}

    truth = {truth}
    data = {data}
    return truth, data


# Without this, data that the program ignores would go unnoticed. Each array in `params` has a
# leading draws axis; return one value for each draw.
# def log_likelihood(params, data):
#     return ...
'''


def _skeleton(program: Path) -> tuple[str, bool]:
    """Write a simulator with a line for each declaration, and say if the program has a size N."""
    model = open_program(program)
    model.install()

    def python(name: str) -> str:
        return f"{name}_" if keyword.iskeyword(name) or name in ("rng", "truth", "data") else name

    def lines(names: list[str]) -> str:
        written = []
        for name in names:
            text = model.declaration(name)
            comment = f"  # {text}" if text else ""
            written.append(f"    {python(name)} = ...{comment}")
        return "\n".join(written)

    def as_dict(names: list[str]) -> str:
        return "{" + ", ".join(f'"{name}": {python(name)}' for name in names) + "}"

    parameters, inputs = list(model.parameters), list(model.data_names)
    has_size = "N" in inputs and model.is_scalar("N") and model.declaration("N").startswith("int")
    text = _SKELETON.format(
        size=", N" if has_size else "",
        parameters=lines(parameters),
        inputs=lines([name for name in inputs if not (name == "N" and has_size)]),
        truth=as_dict(parameters),
        data=as_dict(inputs),
    )
    return text, has_size


def _files(folder: Path, stan: Path | None) -> dict[str, str]:
    files = {path.name.removesuffix(".txt"): path.read_text() for path in _STARTER.glob("*.txt")}
    if stan:
        if not stan.is_file():
            raise UserError(f"no file '{stan}'.")
        files["simulator.py"], has_size = _skeleton(stan)
        del files["model.stan"]
        place = json.dumps(os.path.relpath(stan, folder), ensure_ascii=False)
        config = files["study.yaml"].replace("model.stan", place)
        files["study.yaml"] = config if has_size else re.sub(r" +N: .*\n", "", config)
    return files


def init(folder: Path, stan: Path | None, *, examples: bool) -> str:
    """Write the files, unless any exists, and say what to do next."""
    if examples:
        paths = [path for pattern in _EXAMPLES for path in ROOT.glob(pattern)]
        files = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    else:
        files = _files(folder, stan)
    for name in files:
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and nothing was written. Use another folder.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    steps = ["sbcflow run config/quick.yaml"] if examples else ["sbcflow run study.yaml"]
    if stan:
        steps = ["(fill in simulator.py)", "sbcflow check study.yaml", *steps]
    written = ", ".join(sorted({name.partition("/")[0] for name in files}))
    return "\n  ".join([f"Wrote {written} in {folder}/. Next, in that folder:", *steps])
