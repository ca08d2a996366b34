"""`sbcflow init`: a study to start from."""

import json
import keyword
import os
import re
from pathlib import Path

import jinja2

from sbcflow.core.bundled import ROOT
from sbcflow.core.errors import UserError
from sbcflow.interface.derived_study import DerivedStudy, GridBlock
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
    if model.is_python:
        raise UserError(f"{program} is a {model.library} model. Give it to `sbcflow compare`.")
    model.install()

    def python(name: str) -> str:
        return f"{name}_" if keyword.iskeyword(name) or name in ("rng", "truth", "data") else name

    is_whole_number = model.is_scalar("N") and model.declaration("N").startswith("int")
    has_size = "N" in model.data_names and is_whole_number
    template = jinja2.Template((_STARTER / "skeleton.jinja").read_text())
    return template.render(model=model, python=python, has_size=has_size) + "\n", has_size


def _starter(folder: Path, program: Path | None, data: Path | None) -> dict[str, str]:
    files = {path.name.removesuffix(".txt"): path.read_text() for path in _STARTER.glob("*.txt")}

    def place(file: Path) -> str:
        return json.dumps(os.path.relpath(file, folder), ensure_ascii=False)

    if program:
        if not program.is_file():
            raise UserError(f"no file '{program}'.")
        files["simulator.py"], has_size = _skeleton(program)
        del files["model.stan"]
        observed = f"\n    observed: {place(data)}" if data else ""
        config = files["study.yaml"].replace("model.stan", place(program) + observed)
        files["study.yaml"] = config if has_size else re.sub(r" +N: .*\n", "", config)
    return files


def _derived(folder: Path, study: DerivedStudy) -> dict[str, str]:
    """Give the study whose simulator is derived, or nothing if neither kind of SBC is possible."""
    against = {True: study.against_posterior_sbc, False: study.against_prior_sbc}
    for is_posterior, reason in against.items():
        if not reason:
            study.blocks.append(GridBlock(is_posterior))
        elif not study.refusal("replicate") or is_posterior:
            study.notes.append(
                f"There is no {'posterior' if is_posterior else 'prior'} SBC: {reason}"
            )
    return {"study.yaml": study.text("study", folder)} if study.blocks else {}


def init(folder: Path, program: Path | None, data: Path | None = None, *, examples: bool) -> str:
    """Write the files, unless any exists, and say what to do next."""
    if data and not program:
        raise UserError("--data needs --stan, the program that they are for.")
    files, notes = {}, []
    if examples:
        paths = [path for pattern in _EXAMPLES for path in ROOT.glob(pattern)]
        files = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    elif program and data:
        files = _derived(folder, study := DerivedStudy(program, data, ["nuts", "meanfield"]))
        refusal = None if files else study.refusal("replicate", "joined")
        notes = [f"No simulator can be derived: {refusal.cause}."] if refusal else study.notes
    files = files or _starter(folder, program, data)
    for name in files:
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and nothing was written. Use another folder.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    steps = ["sbcflow run config/quick.yaml"] if examples else ["sbcflow run study.yaml"]
    if program and "simulator.py" in files:
        steps = ["(fill in simulator.py)", "sbcflow check study.yaml", *steps]
    written = ", ".join(sorted({name.partition("/")[0] for name in files}))
    closing = "\n  ".join([f"Wrote {written} in {folder}/. Next, in that folder:", *steps])
    return "\n".join([*notes, closing])
