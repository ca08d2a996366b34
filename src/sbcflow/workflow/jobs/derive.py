"""The job that derives a model's simulator, and writes its programs for the user to read."""

from pathlib import Path

from sbcflow.core.errors import blaming
from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.models.derivation import PARTS
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.names import DERIVED_NOTE

_TAKING_OVER = (
    "Each run writes these programs anew. To change one, copy it out of the results, and list the "
    "copy as the model's `taken_over`."
)
_OF_PYTHON = "The model's library does this work itself, so these files only describe it."


def derive(layout: Layout, watch: Watch, model: str, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.derived[model])
    derivation, folder = layout.plan.models[model].derivation, layout.derived(model)
    assert derivation is not None
    notes = [_OF_PYTHON if layout.plan.models[model].is_python else _TAKING_OVER]
    with blaming(f"models.{model}"), watch.calling(f"deriving the simulator of {model}"):
        for part in PARTS:
            if refusal := derivation.refusal(part):
                notes.append(str(refusal))
            else:
                write_text(folder / derivation.file_name(part), derivation.code(part))
        notes += layout.plan.models[model].assumptions()
    write_text(folder / DERIVED_NOTE, "\n\n".join(notes) + "\n")
