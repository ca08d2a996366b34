"""What happens before a run's first job, and after its last."""

import fcntl
import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from sbcflow.errors import RESUME
from sbcflow.records import write_text
from sbcflow.workflow.layout import OBSERVED_FILES, Layout
from sbcflow.workflow.plan import Plan
from sbcflow.workflow.progress import Progress
from sbcflow.workflow.start import socket_beside
from sbcflow.workflow.warm import warm_process

_WITHOUT_FITS = {"programs", "datasets", "observed"}  # these targets have no fits to count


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
    _prune(layout.folder / "figures", "*/N[-0-9]*/", set(map(layout.figures, plan.groups)))
    observed = plan.observed
    _prune(layout.folder / "observed", "*/*/", {layout.observed_fit(*p) for p in observed.pairs})
    _prune(work / "references", "*/*", set(map(layout.reference, observed.models)))
    for name in ("observed", *OBSERVED_FILES) * (not observed.pairs):
        _remove(layout.folder / name)
    _prune(work / "stamps", "*", set(products))
    _prune(work / "programs", "*", {path.parent for path in layout.programs()})
    _prune(work / "ranks", "*/*/*/*", set(map(layout.ranks_folder, plan.cells)))
    datasets = (layout.datasets(*group, range(plan.simulations(*group))) for group in plan.groups)
    checks = filter(None, (layout.density_check(*group) for group in plan.groups))
    _prune(work / "datasets", "*/*/*/*", {*checks, *(path for paths in datasets for path in paths)})
    for path in (layout.progress, *layout.folder.rglob(".*.draft")):
        _remove(path)


def _modules(plan: Plan) -> list[str]:
    """What the study's jobs will import, in the order in which they need it."""
    own = [
        "workflow.drawers",
        "workflow.fit_job",
        "stan.dataset",
        "stats.chains",
        "workflow.results",
    ]
    own += ["workflow.observed_job"] * bool(plan.observed.pairs)
    own += ["stats.sequential", "figures.algorithms", "figures.study", "report.page"]
    methods = [module for a in plan.algorithms.values() for module in a.method.imports]
    backends = [f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf")]
    return [*(f"sbcflow.{name}" for name in own), *methods, *backends]


class Run:
    def __init__(self, layout: Layout, workflow: Any) -> None:
        self._layout, self._workflow = layout, workflow
        self._lock: IO[str] | None = None
        self._progress: Progress | None = None
        self._stack = ExitStack()
        self._config, self._folder = layout.config, layout.folder

    def _take_lock(self) -> None:
        """Unlike Snakemake's own lock, this one ends with the process, however that ends."""
        self._config.parent.mkdir(parents=True, exist_ok=True)
        self._lock = self._config.with_name("lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(
                f"Error: {self._folder} is in use by a run that is still going on. Wait for it, or "
                "stop it. The target `partial` gives its results so far."
            )

    def start(self) -> None:
        layout, targets = self._layout, self._workflow.dag_settings.targets
        if "partial" in targets:  # it only reads the study's files, so it can go beside a run
            if len(targets) > 1:
                sys.exit("Error: ask for the target `partial` on its own.")
            self._config, self._folder = layout.partial_config, layout.partial
        self._take_lock()
        for path in (layout.errors(self._config), layout.partial):
            _remove(path)
        write_text(self._config, json.dumps(layout.plan.resolved_config()))
        if "partial" not in targets:
            remove_outdated(layout)
            layout.plan.inputs.begin_generations()
            _remove(Path(socket_beside(str(self._config))))
            if self._workflow.local_exec:
                self._stack.enter_context(warm_process(self._config, _modules(layout.plan)))
            if not targets or set(targets) - _WITHOUT_FITS:
                self._progress = Progress(layout)
                self._progress.start()

    def _show_results(self) -> None:
        self._stack.close()
        if self._progress:
            self._progress.stop()
            _remove(self._layout.progress)
        for name in ("summary.txt", "observed/summary.txt"):
            if (self._folder / name).exists():
                print(f"\n{(self._folder / name).read_text(encoding='utf-8')}", end="", flush=True)
        places = {"report.html": "Report", "observed/index.html": "Observed"}
        places |= {"figures": "Figures", "summary.csv": "Table"}
        found = [(label, self._folder / name) for name, label in places.items()]
        if lines := [f"{label + ':':10}{path}" for label, path in found if path.exists()]:
            print("", *lines, sep="\n", flush=True)

    def succeed(self) -> None:
        if self._progress:
            _remove(self._layout.partial)
        self._show_results()

    def fail(self) -> None:
        self._show_results()
        paths = sorted(self._layout.errors(self._config).glob("*.txt"), key=os.path.getmtime)
        # Many jobs may meet one fault, each in a simulation of its own.
        messages = [path.read_text(encoding="utf-8") for path in paths[-2:]]
        if shutil.disk_usage(self._layout.folder).free < 1_000_000:
            messages.append(f"the disk that holds {self._layout.folder} is full. {RESUME}")
        for message in messages or [f"a job ended with no message; see above. {RESUME}"]:
            print(f"\nError: {message}", file=sys.stderr)
