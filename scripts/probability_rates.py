"""Measure how often the tests of stated probabilities fail right ones, and catch wrong ones.

    ./run python scripts/probability_rates.py [choices] [binary]

Every study is of normal data whose mean is 0 under one model, and has a normal prior under the
others. The evidences are exact unless a row spoils them, and go through the pipeline's own tests.
"""

import sys
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcflow.calibration.accuracy import Accuracy
from sbcflow.calibration.choice import Evidences, probabilities_of
from sbcflow.calibration.ranked import Ranked
from sbcflow.config.grid import Cell
from sbcflow.config.study import Study
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import Floats
from sbcflow.stats import uniformity
from sbcflow.stats.ranks import rank

ALPHA, DRAWS = 0.05, 99
STUDY = Study.model_construct(alpha=ALPHA, tolerance=0.05, grid=[])


class Design(NamedTuple):
    name: str
    simulations: int = 200
    studies: int = 2000
    N: int = 10
    prior_sds: tuple[float, ...] = (0, 1)
    spoil: Callable[[Floats], Floats] = lambda log_evidences: log_evidences
    refused_over: float = np.inf
    """A dataset is refused if the size of its mean is over this."""
    fails_over: float = np.inf
    """A fit fails if the dataset's mean is over this."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, Floats, Floats]:
        """Give each dataset's model, its mean, and the log evidences that are stated for it."""
        sds = np.sqrt(np.square(self.prior_sds) + 1 / self.N)
        models = rng.integers(len(sds), size=count)
        means = rng.normal(0, sds[models])
        return models, means, self.spoil(-((means[:, None] / sds) ** 2) / 2 - np.log(sds))

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(int(fingerprint(self.name, self.simulations), 16))


def lacking_log_2(log_evidences: Floats) -> Floats:
    return log_evidences - [0, np.log(2)]


SPOILED = [
    Design("one evidence is halved", studies=500, spoil=lacking_log_2),
    Design("the log evidences are doubled", studies=500, spoil=lambda exact: 2 * exact),
    Design("the log evidences are halved", studies=500, spoil=lambda exact: exact / 2),
]
CHOICES = [
    *(Design("exact", simulations) for simulations in (100, 200, 1000)),
    Design("exact, N = 1", N=1),
    Design("exact, N = 1,000", N=1000),
    Design("exact, three models", prior_sds=(0, 1, 3)),
    Design("exact, means beyond 1 in size refused", refused_over=1),
    Design("exact, fits fail for means over 1.2", fails_over=1.2),
    Design("the prior odds, whatever the data", spoil=np.zeros_like),
    *SPOILED,
]
BINARY = [Design("exact", 100), Design("exact", 500), *SPOILED]


def verdict_on_a_choice(design: Design, rng: np.random.Generator) -> str:
    models, means, log_evidences = design.draw(rng, 3 * design.simulations)
    is_refused = np.abs(means) > design.refused_over
    kept = np.flatnonzero(~is_refused)[: design.simulations]
    log_evidences[means > design.fails_over] = np.nan
    refused = models[: kept[-1]][is_refused[: kept[-1]]]
    evidences = Evidences(log_evidences[kept], models[kept], refused)
    if evidences.p_value < ALPHA:
        return "fail"
    return "inconclusive" if evidences.doubts(ALPHA) else "pass"


def indicator(design: Design, rng: np.random.Generator) -> tuple[bool, bool]:
    """Say whether a cell with one inclusion indicator fails, and whether its ranks alone would."""
    models, _, log_evidences = design.draw(rng, design.simulations)
    draws = (rng.random((DRAWS, len(models))) < probabilities_of(log_evidences)[:, 1]).astype(float)
    ranks = rank(models.astype(float), draws, lambda _: rng)
    arrays = (models, ranks.rank, draws.mean(axis=0), draws.std(axis=0, ddof=1), *ranks[1:])
    truth, place, mean, sd, ties, nan_draws = (np.asarray(a, float)[:, None] for a in arrays)
    columns = (truth, place, mean, sd, ties, nan_draws)
    fits = pd.DataFrame({"status": ["ok"] * len(models)})
    cell, is_parameter = Cell("m", "a", design.N), np.array([True])
    ranked = Ranked(cell, len(models), DRAWS, fits, ["included"], is_parameter, *columns)
    accuracy, of_ranks = Accuracy(ranked, STUDY), uniformity.p_value(ranked.counts[0])
    is_rejected = of_ranks < ALPHA * accuracy.share_of_all_ranks
    return bool(is_rejected or accuracy.improbable or accuracy.uneven), of_ranks < ALPHA


def print_row(design: Design, counts: list[int]) -> None:
    shares = " | ".join(f"{count / design.studies:.1%}" for count in counts)
    print(f"| {design.name} | {design.simulations:,} | {design.studies:,} | {shares} |", flush=True)


def choices() -> None:
    print("| Evidences | Simulations | Studies | Failed | Inconclusive | Passed |")
    for design in CHOICES:
        rng = design.rng()
        verdicts = Counter(verdict_on_a_choice(design, rng) for _ in range(design.studies))
        print_row(design, [verdicts[verdict] for verdict in ("fail", "inconclusive", "pass")])


def binary() -> None:
    print("| Evidences | Simulations | Studies | Failed | Ranks alone, with all of `alpha` |")
    for design in BINARY:
        rng = design.rng()
        failed = [indicator(design, rng) for _ in range(design.studies)]
        print_row(design, np.sum(failed, axis=0).tolist())


if __name__ == "__main__":
    parts = {"choices": choices, "binary": binary}
    for name in sys.argv[1:] or parts:
        parts[name]()
