"""Find and remove the files in a results folder that belong to an earlier form of the study."""

from pathlib import Path

from sbcflow.core.records import DRAFTS, remove
from sbcflow.study.layout import Layout
from sbcflow.study.names import (
    CHOICE_FIGURE_FILES,
    CHOICE_FILES,
    DERIVED_NOTE,
    MODEL_CHECK_FILES,
    OBSERVED_FILES,
    STUDY_FIGURE_FILES,
)


def _prune(root: Path, pattern: str, keep: set[Path]) -> None:
    """Remove what matches `pattern` and is not kept, and the folders that this leaves empty."""
    for path in set(root.glob(pattern)) - keep:
        remove(path)
        for parent in path.parents:
            if parent == root or any(parent.iterdir()):
                break
            parent.rmdir()


def outdated_outputs(layout: Layout) -> list[Path]:
    """List the tables, figures and pages that the study, as it now is, would not give."""
    stamped = layout.outputs_by_stamp()
    outputs = [output for stamp in stamped if not stamp.exists() for output in stamped[stamp]]
    if not layout.plan.observed_pairs:
        outputs += [layout.folder / name for name in (*OBSERVED_FILES, "observed")]
    if not layout.plan.model_checks:
        outputs += [layout.folder / name for name in MODEL_CHECK_FILES]
    optional = {*CHOICE_FILES, *CHOICE_FIGURE_FILES, *STUDY_FIGURE_FILES}
    outputs += [layout.folder / name for name in optional - {*layout.tables, *layout.study_figures}]
    return [output for output in outputs if output.exists()]


def remove_outdated(layout: Layout) -> None:
    """Leave no outdated result to be seen, even if this run fails. The store is never touched."""
    plan, work = layout.plan, layout.work
    for output in outdated_outputs(layout):
        remove(output)
    _prune(layout.folder / "figures", "*/N[-0-9]*/", set(map(layout.figures, plan.groups)))
    pages = {layout.observed_fit(*pair) for pair in layout.fingerprints.observed_pages}
    _prune(layout.folder / "observed", "*/*/", pages)
    written = {note.parent for note in layout.folder.glob(f"derived/*/{DERIVED_NOTE}")}
    others = set(layout.folder.glob("derived/*/")) - written
    _prune(layout.folder / "derived", "*/", {*map(layout.derived, plan.derived_models), *others})
    _prune(work / "references", "*/*", set(map(layout.reference, plan.observed_models)))
    _prune(work / "evidences", "*/*/*", {layout.observed_evidence(*p) for p in plan.weighed_pairs})
    _prune(work / "stamps", "*", set(layout.outputs_by_stamp()))
    _prune(work / "programs", "*", {path.parent for path in plan.builds})
    _prune(work / "ranks", "*/*/*/*", set(map(layout.ranks_folder, plan.batched)))
    datasets = (layout.datasets(*group) for group in plan.dataset_groups)
    densities = (layout.density_check(*group) for group in plan.dataset_groups)
    of_cells = [*map(layout.engine_check, plan.batched), *map(layout.unused, plan.model_checks)]
    checks = filter(None, [*densities, *of_cells])
    _prune(work / "datasets", "*/*/*/*", {*checks, *(path for paths in datasets for path in paths)})
    # A number that was cut short looks whole, and jobs find each early stop again in the ranks.
    stops = work.glob("ranks/*/*/*/*/stopped-after")
    for path in (layout.progress, *stops, *layout.folder.rglob(DRAFTS)):
        remove(path)
