"""Say a verdict in words: what is wrong, how badly and how surely."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sbcflow.calibration.quantities import UNEVEN
from sbcflow.calibration.ranked import JOINT, MAX_TROUBLED
from sbcflow.calibration.verdict import Calibration
from sbcflow.calibration.where import Halves
from sbcflow.core.errors import listed
from sbcflow.stats.coverage import coverage
from sbcflow.stats.power import detectable
from sbcflow.stats.probabilities import Reliability
from sbcflow.stats.ranks import truth_below_median
from sbcflow.stats.uniformity import Counts


def covers(counts: Counts) -> str:
    """Say how often a quantity's 90% intervals hold the truth, given the counts of its ranks."""
    nominal, estimate, low, high = (100 * x[0] for x in coverage(counts, np.array([0.9])))
    digits = 1 if 99 < estimate < 100 else 0
    return f"{nominal:.0f}% intervals cover {estimate:.{digits}f}% ({low:.0f}–{high:.0f})"


def how_often(test: Reliability, event: str) -> str:
    """Say how often an event happens where its stated probability is furthest off."""
    if test.rests_on_one_event:
        return f"in one simulation, what was true had a probability of {test.surprise:.1g}"
    clearest = test.clearest
    return (
        f"where it says {clearest.stated:.0%}, {event} {clearest.frequency:.0%} of the time "
        f"({clearest.happened:,} of {clearest.events:,})"
    )


def _fault(row: Any, counts: Counts) -> str:
    """Say what is wrong with one rejected quantity, as in "too narrow for mu: ..."."""
    sentence = f"{row.shape} for {row.quantity}: "
    if row.shape in ("too high", "too low"):
        side, below = ("below" if row.shape == "too high" else "above"), row.truth_below_median
        share = below if side == "below" else 1 - below
        sentence += f"the truth is {side} the median in {share:.0%} of fits, and "
    return sentence + covers(counts[row.Index])


def _where(halves: Halves) -> str:
    """Say in which half of the simulations a quantity is off, and by how much."""
    if len(set(halves.shapes.values())) < len(halves.shapes):  # both are off in the same way
        return f"{halves.quantity} is {halves}"
    counts = halves.counts[list(halves.shapes)]
    if halves.is_of_width:
        result = coverage(counts, np.array([0.9]))
        what, shares = f"{result.nominal[0, 0]:.0%} intervals cover", result.estimate[:, 0]
    else:
        what, shares = "the truth is below the median in", truth_below_median(counts)
    amounts = " and ".join(f"{share:.0%}" for share in shares)
    return f"{halves.quantity} is {halves}: {what} {amounts} of those fits"


def _blames_mixing(calibration: Calibration) -> bool:
    """Whether many fits have chains that are too short, or the cell fails only through those."""
    short = calibration.too_short
    if not short.any():
        return False
    if short.sum() > MAX_TROUBLED * calibration.fits_ok:
        return True
    return Calibration.of(calibration.ranked.only(~short), calibration.study).rejected.empty


def _cause(calibration: Calibration, column: int) -> str:
    """Name the cause of a failure at the start of its reading, if the fits themselves show it."""
    ranked = calibration.ranked
    truth = ranked.truth[ranked.ok, column]
    if ranked.is_parameter[column] and (truth == truth[0]).all() and not calibration.is_posterior:
        return "the truth is the same in every simulation, and must be drawn from the prior; "
    collapsed = ranked.fits["distinct_draws"][ranked.fits["collapsed"].eq(True)]
    if len(collapsed) > MAX_TROUBLED * calibration.fits_ok:
        return (
            f"the draws collapsed in {len(collapsed):,} fits, to a median of "
            f"{collapsed.median():,.0f} distinct; "
        )
    return "the sampler did not mix; " if _blames_mixing(calibration) else ""


def _is_seen_to_use_all_data(calibration: Calibration) -> bool:
    """A method in Python may leave data out even if the program does not."""
    is_from_program = calibration.ranked.fits["engine"].ne("python").all()
    return calibration.of_model.uses_all_data and bool(is_from_program)


def _failure(calibration: Calibration) -> Iterator[str]:
    lead: Any = next(calibration.worst.itertuples())
    of_model = calibration.of_model
    cause = "" if of_model.fault else _cause(calibration, lead.Index)
    uneven = calibration.accuracy.uneven
    if test := calibration.accuracy.improbable.get(lead.Index):
        yield f"{cause}{test.fault} for {lead.quantity}: {how_often(test, 'it is 1')}"
    elif lead.shape == UNEVEN:
        yield f"{cause}the errors cancel over all datasets, but {_where(uneven[lead.Index])}"
    else:
        yield cause + _fault(lead, calibration.counts)
        if of_variables := [each for each in uneven.values() if each.quantity not in JOINT]:
            yield f"The error depends on the dataset: {_where(of_variables[0])}"
    if others := [name for name in calibration.rejected["quantity"] if name != lead.quantity]:
        yield f"Also off: {listed(others, 3)}"
    if lead.quantity in JOINT and not cause and not of_model.fault:
        unused = "" if _is_seen_to_use_all_data(calibration) else "unused data, "
        yield (
            f"No variable is off on its own: suspect {unused}wrong correlations, "
            "or a small error that many variables share"
        )
    if of_model.acquittal:
        yield of_model.acquittal
    if calibration.ranked.fits["ignores_rng"].eq(True).any():
        yield "The method ignores `rng`: if it has a fixed seed, that alone can fail it"


def _blind_spots(calibration: Calibration) -> Iterator[str]:
    """Name the errors that this cell's quantities could not have shown, however large they were."""
    may_leave_data_out = not _is_seen_to_use_all_data(calibration)
    if may_leave_data_out and calibration.has_stans_log_likelihood:
        yield (
            "Only the program's own log_lik was ranked, which shares its bugs, so unused data "
            "would go unnoticed: define log_likelihood() in the simulator"
        )
    elif may_leave_data_out and not calibration.has_log_likelihood:
        yield "No log-likelihood was ranked, so unused data would go unnoticed"
    if len(calibration.tested) > 1 and not any(map(calibration.was_ranked, JOINT)):
        yield "Each quantity was tested alone, so wrong correlations would go unnoticed too"
    if calibration.is_posterior:
        yield (
            "The truths are the reference's draws given the observed data, so this says nothing of "
            "other datasets, nor of whether the program's prior is the simulator's"
        )


def _pass(calibration: Calibration) -> Iterator[str]:
    study, tested, fits = calibration.study, calibration.tested, len(calibration.ranked.fits)
    yield f"no error found, with {calibration.fits_ok:,} of {fits:,} datasets fitted"
    level = study.alpha * calibration.accuracy.share_of_all_ranks / len(tested)
    bias, narrow, wide = detectable(level, int(tested["ranked"].median()), study.rank_draws + 1)
    if np.isfinite([bias, narrow, wide]).all():
        yield (
            f"It could have missed a bias under {bias:.2g} sd, or an sd up to "
            f"{1 - 1 / narrow:.0%} too small or {wide - 1:.0%} too large"
        )
    else:
        yield "It could have missed an error of any size: raise alpha or simulations"
    yield from _blind_spots(calibration)


def first_failure(calibration: Calibration) -> str:
    """The message of the cell's first failed fit, on one line."""
    failed = calibration.ranked.fits[~calibration.ranked.ok]
    return " ".join(failed["message"].iloc[0].split()).rstrip(".") if len(failed) else ""


def _notes(calibration: Calibration) -> Iterator[str]:
    """Say what else the reader should know under any verdict, such as how many fits failed."""
    ranked, usable = calibration.ranked, calibration.fits_ok
    fits = len(ranked.fits)
    if ranked.stopped_by:
        yield f"Stopped early, after {fits:,} of {ranked.planned:,} fits"
    if ranked.is_settled:
        yield f"Stopped after {fits:,} simulations, of at most {ranked.planned:,}"
    if usable < fits:
        yield f"{usable:,} of {fits:,} fits are usable"
        yield f"The first failure: {first_failure(calibration)}"
    if redraws := int(ranked.fits["redraws"].sum()):
        yield f"accept() refused {redraws / (redraws + fits):.0%} of the datasets drawn"
    if short := calibration.too_short.sum():
        yield f"The chains stayed too short in {short:,} of {usable:,} fits"
    for row in calibration.quantities.query("unranked > 0").head(3).itertuples():
        yield f"{row.quantity} is NaN, and so not ranked, in {row.unranked:,} of {usable:,} fits"
    reasons = ranked.fits["nan_reason"].dropna()
    if len(reasons) and calibration.quantities["unranked"].any():
        yield f"The library's first reason: {' '.join(reasons.iloc[0].split()).rstrip('.')}"


def reading(calibration: Calibration) -> str:
    """The sentences that go with a cell's verdict, in the terminal, the tables and the report."""
    ranked = calibration.ranked
    if len(ranked.fits) and not calibration.fits_ok:
        sentences = [f"no verdict: all {len(ranked.fits):,} fits failed"]
        sentences.append(f"The first failure: {first_failure(calibration)}")
    elif calibration.verdict == "inconclusive":
        sentences = [f"no error found, but {'; and '.join(calibration.doubts)}"]
        sentences += _notes(calibration)
    else:
        findings = _failure(calibration) if calibration.verdict == "fail" else _pass(calibration)
        sentences = [*findings, *_notes(calibration)]
    if fault := calibration.of_model.fault:
        sentences[:1] = [fault, f"So this is no test of the algorithm: {sentences[0]}"]
    text, count = ". ".join(sentences) + ".", f"{len(ranked.fits):,} of {ranked.planned:,} fits"
    return f"partial ({count}): {text}" if ranked.is_partial else text
