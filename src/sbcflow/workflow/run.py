"""What happens before a run's first job, and after its last."""

import fcntl
import json
import shutil
import sys
from pathlib import Path
from typing import IO

from sbcflow.records import write_text
from sbcflow.workflow.layout import Layout
from sbcflow.workflow.progress import Progress


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _prune(root: Path, pattern: str, keep: set[Path]) -> None:
    """Remove what matches `pattern` and is not kept, and the folders that this leaves empty."""
    for path in set(root.glob(pattern)) - keep:
        _remove(path)
        for parent in path.parents:
            if parent == root or any(parent.iterdir()):
                break
            parent.rmdir()


def remove_outdated(layout: Layout) -> None:
    """So that no stale result can be seen, even if this run fails. The store is never touched."""
    plan, work, products = layout.plan, layout.work, layout.products()
    for stamp, outputs in products.items():
        for output in outputs * (not stamp.exists()):
            _remove(output)
    _prune(layout.folder / "figures", "*/N[0-9]*/", set(map(layout.figures, plan.groups)))
    _prune(work / "stamps", "*", set(products))
    _prune(work / "programs", "*", {path.parent for path in layout.programs()})
    _prune(work / "ranks", "*/*/*/*", set(map(layout.ranks_folder, plan.cells)))
    datasets = (layout.datasets(*group, range(plan.simulations(*group))) for group in plan.groups)
    _prune(work / "datasets", "*/*/*/*", {path for paths in datasets for path in paths})
    for path in (layout.errors, layout.progress, *layout.folder.rglob(".*.draft")):
        _remove(path)


class Run:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lock: IO[str] | None = None
        self._progress: Progress | None = None

    def start(self) -> None:
        layout = self._layout
        layout.work.mkdir(parents=True, exist_ok=True)
        # Unlike Snakemake's own lock, this one ends with the process, however that ends.
        self._lock = (layout.work / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"Error: {layout.folder} is in use by a run that is still going on.")
        remove_outdated(layout)
        write_text(layout.config, json.dumps(layout.plan.resolved_config()))
        self._progress = Progress(layout)
        self._progress.start()

    def finish(self) -> None:
        layout = self._layout
        if self._progress:
            self._progress.stop()
        if (summary := layout.folder / "summary.txt").exists():
            print(f"\n{summary.read_text(encoding='utf-8')}", flush=True)
            places = {"report.html": "Report", "figures": "Figures", "summary.csv": "Table"}
            for name, label in places.items():
                if (layout.folder / name).exists():
                    print(f"{label + ':':9}{layout.folder / name}", flush=True)
        # Jobs that meet the same fault report it once each.
        for path in sorted(layout.errors.glob("*.txt"), key=lambda path: path.stat().st_mtime)[:2]:
            print(f"\nError: {path.read_text(encoding='utf-8')}", file=sys.stderr)
        _remove(layout.progress)
