"""Measure how often the decisions are wrong: recommendations, intervals, halves and repairs.

    ./run python scripts/decision_rates.py [recommend] [intervals] [halves] [recalibrate]

Each study is of a normal mean under a normal prior, whose posterior a method spoils in a known way.
Its ranks go through the pipeline's own stopping rules, tests and recommendation.
"""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from sbcflow.calibration.accuracy import Accuracy
from sbcflow.calibration.ranked import Ranked
from sbcflow.calibration.recalibration import judge_adjustment
from sbcflow.calibration.recommendation import recommend
from sbcflow.calibration.settling import is_settled
from sbcflow.calibration.summary import decision
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.grid import Cell, Terms
from sbcflow.config.study import Block, Study
from sbcflow.core.records import fingerprint
from sbcflow.core.variables import Floats
from sbcflow.stats.uniformity import holm
from sbcflow.study.batches import auto_edges, waves

DRAWS = 99
STUDY = Study.model_construct(alpha=0.05, tolerance=0.05, grid=[])
CAP = Block(models=["m"], algorithms=["a"], simulations="auto").most_simulations


class Method(NamedTuple):
    bias: float = 0.0
    scale: float = 1.0
    cancelling: float = 0.0
    """A further bias, which has the sign of the data's mean."""

    def error(self) -> float:
        """The true calibration error of the mean, where `cancelling` is 0."""
        shares = (np.arange(20_000) + 0.5) / 20_000
        truth_below = special.ndtr((special.ndtri(shares) - self.bias) / self.scale)
        ranks = np.arange(DRAWS)[:, None]
        ecdf = special.bdtr(ranks, DRAWS, truth_below).mean(axis=1)
        return float(np.abs(ecdf - (ranks[:, 0] + 1) / (DRAWS + 1)).max())


class Design(NamedTuple):
    simulations: int
    is_auto: bool = False
    N: int = 5
    parameters: int = 1
    has_log_likelihood: bool = True


RIGHT = Method()
NINE_WRONG = [Method(scale=scale) for scale in (0.5, 0.6, 0.7, 0.8, 1.3, 1.5)]
NINE_WRONG += [Method(bias) for bias in (0.3, 0.4, 0.5)]
BARELY_WRONG = Method(bias=0.127)


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(int(fingerprint(repr(names)), 16))


def fitted(method: Method, design: Design, count: int, *seed: object) -> tuple[Floats, Floats]:
    """Give truths and draws, as [draws ×] simulations × quantities. Methods share the datasets."""
    rng, size, shape = generator(*seed), design.N, (count, design.parameters)
    truth = rng.standard_normal(shape)
    data_mean = truth + rng.standard_normal(shape) / np.sqrt(max(size, 1))
    noise = generator(*seed, method).standard_normal((DRAWS, *shape))
    errors = method.bias + method.cancelling * np.sign(data_mean) + method.scale * noise
    values = np.array([truth, *(size * data_mean / (size + 1) + errors / np.sqrt(size + 1))])
    if design.has_log_likelihood:
        values = np.dstack([values, -((values - data_mean) ** 2).sum(axis=2)])
    return values[0], values[1:]


def ranked_cell(method: Method, design: Design, *seed: object, choices: int = 1) -> Ranked:
    """Make one cell's ranks, in waves until it is settled if it has `auto`."""
    names = [f"mu[{i + 1}]" for i in range(design.parameters)]
    names += ["log_likelihood"] if design.has_log_likelihood else []
    is_parameter, parts = np.arange(len(names)) < design.parameters, []
    for wave in waves(design.simulations, auto_edges(design.simulations) if design.is_auto else []):
        truth, draws = fitted(method, design, len(wave), *seed, wave.start)
        parts.append([truth, (draws < truth).sum(0), draws.mean(0), draws.std(0, ddof=1)])
        truth, rank, mean, sd = np.concatenate(parts, axis=1)
        flags = dict.fromkeys(["too_short", "collapsed", "log_likelihood_from_stan"], False)
        fits = pd.DataFrame({"sim": range(wave.stop), "status": "ok"} | flags)
        cell, none = Cell("model", str(method), design.N), np.zeros(truth.shape)
        arrays = (truth, rank, mean, sd, none, none)
        ranked = Ranked(cell, design.simulations, DRAWS, fits, names, is_parameter, *arrays)
        ranked = replace(ranked, terms=Terms(design.is_auto, choices))
        if wave.stop < design.simulations and is_settled(ranked, STUDY):
            return replace(ranked, is_settled=True)
    return ranked


def recommended(wrong: list[Method], design: Design, number: int) -> tuple[str, list[int]]:
    """Say which kind of method one study recommends, if the right one is the slowest."""
    rows, used = [], []
    for place, method in enumerate([*wrong, RIGHT]):
        # Copies of one wrong method need draws of their own, so each has other datasets too.
        seed = ("recommend", number, place if wrong.count(method) > 1 else 0)
        ranked = ranked_cell(method, design, *seed, choices=len(wrong) + 1)
        used.append(len(ranked.fits))
        if Accuracy(ranked, STUDY).is_within:  # no other could be chosen, and verdicts take time
            calibration = Calibration.of(ranked, STUDY)
            row = {"model": "m", "N": 1, "algorithm": "right" if method == RIGHT else "wrong"}
            row |= {"within_tolerance": calibration.within_tolerance, "doubts": ""}
            rows.append(row | decision(calibration))
    seconds = pd.Series({"wrong": 1.0, "right": 2.0})
    choice = rows and recommend(pd.DataFrame(rows), seconds, STUDY.tolerance)["algorithm"]
    return str(choice or "none"), used


def recommendations(studies: int = 500) -> None:
    print("wrong methods, simulations | recommended | median fits: right, wrong")
    cases = [("nine", NINE_WRONG, size) for size in (100, 1000, 3000, "auto")]
    cases += [("barely", [BARELY_WRONG] * 9, size) for size in (3000, "auto")]
    for name, wrong, size in cases:
        design = Design(size) if isinstance(size, int) else Design(CAP, is_auto=True)
        designs = (design._replace(N=1 + number % 10) for number in range(studies))
        found = [recommended(wrong, each, number) for number, each in enumerate(designs)]
        used = np.array([fits for _, fits in found])
        counts = dict(Counter(choice for choice, _ in found))
        print(name, size, "|", counts, "|", np.median(used[:, -1]), np.median(used[:, :-1]))


def intervals(studies: int = 500) -> None:
    print("method, true error, simulations | interval misses | shown within, shown beyond")
    for method in (RIGHT, BARELY_WRONG, Method(bias=0.35), Method(scale=0.5)):
        error = method.error()
        for design in (Design(100), Design(1000), Design(CAP, is_auto=True)):
            design = design._replace(has_log_likelihood=False)
            cells = (ranked_cell(method, design, "intervals", number) for number in range(studies))
            found = (Accuracy(ranked, STUDY) for ranked in cells)
            rows = [(*each.interval, each.is_within, each.is_beyond) for each in found]
            low, high, within, beyond = np.transpose(rows)
            misses = np.mean((error < low - 1e-6) | (error > high))
            rates = f"{misses:.1%} | {within.mean():.1%}, {beyond.mean():.1%}"
            print(method, f"{error:.4f}", design[:2], "|", rates)


def halves(studies: int = 2000) -> None:
    print("method, design, studies | failed | by the halves | would fail if there were no halves")
    exact = [Design(100), Design(500), Design(1000), Design(100, parameters=10)]
    exact += [Design(CAP, is_auto=True)]
    cases = [(RIGHT, design, studies) for design in exact]
    cases += [(Method(cancelling=0.3), Design(500, N=size), studies // 4) for size in (1, 5, 100)]
    shifts = ((0.3, 100), (0.15, 500), (0.1, 1000))
    cases += [(Method(bias), Design(size), studies // 2) for bias, size in shifts]
    for method, design, count in cases:
        found = []
        for number in range(count):
            cell = Calibration.of(ranked_cell(method, design, "halves", design, number), STUDY)
            alone = holm(cell.tested["p_value"].to_numpy()).min() < cell.accuracy.level
            found.append((cell.verdict == "fail", bool(cell.accuracy.uneven), alone))
        rates = " | ".join(f"{rate:.1%}" for rate in pd.DataFrame(found).mean())
        print(method, design, count, "|", rates)


def recalibrations(studies: int = 200) -> None:
    print("method, simulations | widen: mean, sd | median error before, after | outcomes")
    cases = [(Method(scale=0.7), size) for size in (200, 1000, 5000)]
    cases += [(method, 1000) for method in (Method(bias=0.5), RIGHT, Method(scale=0.01))]
    for method, size in cases:
        rows, is_odd = [], np.arange(size) % 2 == 1
        for number in range(studies):
            design = Design(size, has_log_likelihood=False)
            truth, draws = (x[..., 0] for x in fitted(method, design, size, "recalibrate", number))
            mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=1)
            standard = (truth - mean) / sd, ((draws - mean) / sd).T
            rows.append(judge_adjustment(*standard, is_odd, STUDY.tolerance, STUDY.alpha))
        table = pd.DataFrame(rows, columns=["widen", "error_before", "error_after", "outcome"])
        widen = f"{table['widen'].mean():.3f}, {table['widen'].std():.3f}"
        errors = f"{table['error_before'].median():.3f}, {table['error_after'].median():.3f}"
        print(method, size, "|", widen, "|", errors, "|", dict(Counter(table["outcome"])))


PARTS: dict[str, Callable[[], None]] = {
    "recommend": recommendations,
    "intervals": intervals,
    "halves": halves,
    "recalibrate": recalibrations,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
