"""Say in words what a choice between models has shown, and what it gives for the observed data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sbcflow.calibration.choice import ModelChoice, probabilities_of
from sbcflow.calibration.reading import how_often
from sbcflow.core.limits import MOST_K_HAT
from sbcflow.stats.probabilities import Reliability

_LARGEST_PLAIN_FACTOR = 1e6


def _factor(log_factor: float) -> str:
    """Write a Bayes factor, which may be too large for a float."""
    if math.isinf(log_factor):
        return "infinity"
    if abs(log_factor) < math.log(_LARGEST_PLAIN_FACTOR):
        return f"{float(f'{math.exp(log_factor):.3g}'):,g}"
    return f"about 1e{log_factor / math.log(10):.0f}"


def _worst(judged: ModelChoice) -> tuple[str, Reliability]:
    """Choose the model to speak of. Of two, that is the one which is favoured, if either is."""
    tests, names = judged.evidences.tests, judged.choice.between
    model = min(tests, key=lambda model: tests[model].p_value)
    if len(names) == 2 and tests[model].fault == "too low":
        return names[0], tests[model].opposite()
    return names[model], tests[model]


def _failure(judged: ModelChoice) -> Iterator[str]:
    name, test = _worst(judged)
    openings = {"too high": f"favours {name}", "too low": f"is unfair to {name}"}
    opening = openings.get(test.fault, f"{test.fault} about {name}")
    yield f"{opening}: {how_often(test, 'that model is true')}"
    if test.fault in openings and abs(error := test.log_odds_error()) < math.log(1000):
        yield (
            f"As a constant error, that would be odds for {name} about {math.exp(abs(error)):.2g} "
            f"times too {'high' if error > 0 else 'low'}"
        )


def _notes(judged: ModelChoice) -> Iterator[str]:
    evidences, fits = judged.evidences, len(judged.evidences.usable)
    if (usable := int(evidences.usable.sum())) < fits:
        yield f"{usable:,} of {fits:,} simulations have an evidence for every model"
        for name, of_model in zip(judged.choice.between, judged.fits, strict=True):
            for message in of_model["message"][of_model["status"] != "ok"].head(1):
                yield f"The first failure of {name}: {' '.join(message.split()).rstrip('.')}"
    if redraws := int(judged.fits[0]["redraws"].sum()):
        yield f"{redraws / (redraws + fits):.0%} of the datasets drawn were refused"
    if divergent := judged.count_with(judged.column("divergences") > 0):
        yield f"There were divergences in {divergent:,} of {usable:,} simulations"


def reading(judged: ModelChoice) -> str:
    evidences = judged.evidences
    if judged.verdict == "fail":
        sentences = list(_failure(judged))
    elif len(evidences.usable) and not evidences.usable.any():
        sentences = ["no verdict"]
    elif judged.verdict == "inconclusive":
        sentences = [f"no error found, but {'; and '.join(judged.doubts)}"]
    else:
        sentences = [
            f"no error found in {evidences.usable.sum():,} simulations",
            "It could have missed Bayes factors that are all off by a factor under "
            f"{evidences.missed_factor(judged.alpha):.2g}, or that use only a part of the data",
        ]
    text = ". ".join([*sentences, *judged.faults, *_notes(judged)]) + "."
    count = f"{len(evidences.usable):,} of {judged.planned:,} simulations"
    return f"partial ({count}): {text}" if judged.is_partial else text


def _warnings(judged: ModelChoice, fits: list[dict[str, Any]]) -> Iterator[str]:
    for name, fit in zip(judged.choice.between, fits, strict=True):
        if fit["message"]:
            yield f"The fit of {name} has not converged: {fit['message'].rstrip('.')}"
        if fit["divergences"]:
            yield f"The fit of {name} had {fit['divergences']:,} divergences"
        if (fit["k_hat"] or 0) > MOST_K_HAT and fit["log_evidence_sd"] is not None:
            yield f"The fit of {name} has a k-hat of {fit['k_hat']:.2g}, so its error may be larger"
    if judged.verdict == "fail":
        yield "Do not rely on this, since the calibration failed"
    elif judged.verdict == "inconclusive":
        yield "The calibration is inconclusive, so this is not shown to be right"


def observed_columns(judged: ModelChoice, fits: list[dict[str, Any]]) -> dict[str, Any]:
    """Give the Bayes factor of the best model over the next, from each one's fit to the data."""
    names = judged.choice.between
    for name, fit in zip(names, fits, strict=True):
        if fit["status"] != "ok":
            return {"observed_reading": f"The fit of {name} failed: {fit['message']}"}
    log_evidences = np.array([fit["log_evidence"] for fit in fits], float)
    if np.isneginf(log_evidences).all():
        return {"observed_reading": "Every model holds the observed data to be impossible."}
    best, *others = np.argsort(-log_evidences, kind="stable")
    factors, sentences = [], []
    for other in others:
        sds = [fits[model]["log_evidence_sd"] for model in (best, other)]
        sd = None if None in sds else math.hypot(*sds)
        factors.append((log_factor := log_evidences[best] - log_evidences[other], sd))
        error = "no Monte Carlo error is stated" if sd is None else f"Monte Carlo error {sd:.2g}"
        sentences.append(
            f"The Bayes factor for {names[best]} over {names[other]} is {_factor(log_factor)} "
            f"(its log is {log_factor:.2f}; {error})"
        )
    return {
        "observed_best": names[best],
        "observed_next": names[others[0]],
        "observed_probability": probabilities_of(log_evidences)[best],
        **dict(zip(("log_bayes_factor", "log_bayes_factor_sd"), factors[0], strict=True)),
        "observed_reading": ". ".join([*sentences, *_warnings(judged, fits)]) + ".",
    }
