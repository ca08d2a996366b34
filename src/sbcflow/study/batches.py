"""Share a cell's simulations among jobs, in batches. No result depends on how."""

import itertools
import math
from collections.abc import Iterable, Iterator

MAX_JOBS = 100_000
# With `stop_early`, these edges cut a cell into waves, and each wave waits for those before it.
# That bounds the wasted fits in whichever order jobs run. An error that has not shown by the last
# edge is too faint to be worth more waiting.
WAVE_EDGES = (50, 200, 800, 3_200, 12_800)
# With `simulations: auto`, a cell may stop at these edges, and beyond them at each doubling. Every
# edge takes a share of `alpha`, so they are close only where a tolerance near 0.05 gets settled.
_AUTO_EDGES = (100, 200, 500, 1_000, 2_000, 3_000, 5_000, *(10_000 * 2**i for i in range(10)))

# What one job carries at most, and at least where there are many cores, in ADVI fits.
_MOST, _LEAST = 2000, 20
_FEW_CORES = 8
_JOBS_IN_A_CELL = 500  # jobs grow longer beyond this, since Snakemake takes 2 ms to plan each


def batch_name(sims: range) -> str:
    """Name a batch for its files, as `<first>-<last>`: `range(20)` is `0-19`."""
    return f"{sims[0]}-{sims[-1]}"


def parse_batch(name: str) -> range:
    """Read the batch from a file's name, which starts `<first>-<last>`."""
    first, last = name.partition(".")[0].split("-")
    return range(int(first), int(last) + 1)


def auto_size(simulations: int, slots: int, cost: float) -> int:
    """Choose a batch size that gives every slot equal work, in jobs that are worth starting.

    `slots` is how many jobs can run at once, and `cost` is the time of one fit, in ADVI fits.
    """
    rounds = math.ceil(min(simulations * cost / _MOST, _JOBS_IN_A_CELL) / slots)
    least = min(_LEAST / cost, simulations / _FEW_CORES) if slots > _FEW_CORES else 1
    return math.ceil(max(simulations / (slots * rounds), least))


def split(sims: range, size: int) -> list[range]:
    return [sims[start : start + size] for start in range(0, len(sims), size)]


def auto_edges(cap: int) -> list[int]:
    """List the numbers of simulations at which a cell with `auto` may end, its cap included."""
    return [*(edge for edge in _AUTO_EDGES if edge < cap), cap]


def waves(simulations: int, edges: Iterable[int] = WAVE_EDGES) -> list[range]:
    stops = [0, *(edge for edge in edges if edge < simulations), simulations]
    return list(itertools.starmap(range, itertools.pairwise(stops)))


def cover(sims: range, finished: Iterable[range]) -> Iterator[tuple[range, bool]]:
    """Cover `sims` with finished batches (true) where they fit, and the gaps between (false).

    So a study keeps its finished batches when the cores, `batch_size` or `simulations` change.
    """
    position = sims.start
    for batch in sorted(finished, key=lambda batch: (batch.start, -batch.stop)):
        if batch.start >= position and batch.stop <= sims.stop:
            if batch.start > position:
                yield range(position, batch.start), False
            yield batch, True
            position = batch.stop
    if position < sims.stop:
        yield range(position, sims.stop), False
