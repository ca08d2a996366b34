"""`sbcflow init`: a study to start from."""

import json
import keyword
import os
import re
from pathlib import Path

import jinja2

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


def _skeleton(program: Path) -> tuple[str, bool]:
    """Write a simulator with a line for each declaration, and say if the program has a size N."""
    model = open_program(program)
    model.install()

    def python(name: str) -> str:
        return f"{name}_" if keyword.iskeyword(name) or name in ("rng", "truth", "data") else name

    is_whole_number = model.is_scalar("N") and model.declaration("N").startswith("int")
    has_size = "N" in model.data_names and is_whole_number
    template = jinja2.Template((_STARTER / "skeleton.jinja").read_text())
    return template.render(model=model, python=python, has_size=has_size) + "\n", has_size


def _files(folder: Path, program: Path | None) -> dict[str, str]:
    files = {path.name.removesuffix(".txt"): path.read_text() for path in _STARTER.glob("*.txt")}
    if program:
        if not program.is_file():
            raise UserError(f"no file '{program}'.")
        files["simulator.py"], has_size = _skeleton(program)
        del files["model.stan"]
        place = json.dumps(os.path.relpath(program, folder), ensure_ascii=False)
        config = files["study.yaml"].replace("model.stan", place)
        files["study.yaml"] = config if has_size else re.sub(r" +N: .*\n", "", config)
    return files


def init(folder: Path, program: Path | None, *, examples: bool) -> str:
    """Write the files, unless any exists, and say what to do next."""
    if examples:
        paths = [path for pattern in _EXAMPLES for path in ROOT.glob(pattern)]
        files = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    else:
        files = _files(folder, program)
    for name in files:
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and nothing was written. Use another folder.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    steps = ["sbcflow run config/quick.yaml"] if examples else ["sbcflow run study.yaml"]
    if program:
        steps = ["(fill in simulator.py)", "sbcflow check study.yaml", *steps]
    written = ", ".join(sorted({name.partition("/")[0] for name in files}))
    return "\n  ".join([f"Wrote {written} in {folder}/. Next, in that folder:", *steps])
