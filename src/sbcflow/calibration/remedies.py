"""The changes of settings that may mend a failing algorithm, going by its cell's own diagnostics.

`REMEDIES` has a function for each method, which gives them with the most promising first.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from sbcflow.algorithms import Algorithm
from sbcflow.calibration.ranked import JOINT, MAX_TROUBLED
from sbcflow.calibration.verdict import Calibration
from sbcflow.config.settings import DEFAULT_DRAWS, FROM_PATHFINDER
from sbcflow.core.limits import LEAST_ESS_PER_RESAMPLED_DRAW, MOST_K_HAT

type Entry = dict[str, Any]  # an algorithm, as the config has it

STANS_DEFAULTS: dict[str, Entry] = {
    "advi": {"iter": 10_000, "tol_rel_obj": 0.01, "grad_samples": 1},
    "nuts": {"adapt_delta": 0.8, "max_treedepth": 10, "iter_warmup": 1000},
}
"""The values that a remedy starts from, where an entry leaves the setting to Stan."""
STANS_DEFAULTS["bridge"] = STANS_DEFAULTS["nuts"]
# Chains in one mode that merely mix slowly seldom have an R-hat as high as this.
_RHAT_OF_MODES = 1.5
_LEAST_WITH_LOW_K_HAT = 0.75  # the share of fits that makes importance sampling worth a try


class Remedy(NamedTuple):
    reason: str
    """A sentence that says what was seen, and what to do about it."""
    label: str
    """What the new algorithm's name adds to the old one's."""
    entry: Entry


class Symptoms:
    """What a failing cell's fits show, with the entry of its algorithm.

    Settings go by Stan's names here, and are turned into those of the model's library.
    """

    def __init__(self, calibration: Calibration, algorithm: Algorithm) -> None:
        self.entry, self.keep = algorithm.as_entry(), calibration.study.rank_draws
        self.settings = algorithm.settings
        self.fits = calibration.ranked.fits[calibration.ranked.ok]
        rejected = calibration.rejected
        self.shapes = set(rejected["shape"][~rejected["quantity"].isin(JOINT)])
        self.has_several_parameters = calibration.ranked.is_parameter.sum() > 1

    def setting(self, name: str) -> Any:
        value = getattr(self.settings, self.settings.own_name(name) or "", None)
        return STANS_DEFAULTS.get(self.entry["method"], {}).get(name) if value is None else value

    def many(self, flagged: "pd.Series[bool]") -> str:
        """Count the flagged fits, as in "62 of 99 fits", if they are enough to matter."""
        count, fits = flagged.sum(), len(self.fits)
        return f"{count:,} of {fits:,} fits" if count > MAX_TROUBLED * fits else ""

    def remedy(self, reason: str, label: str, **changes: Any) -> Remedy:
        own = {name: v for k, v in changes.items() if (name := self.settings.own_name(k))}
        return Remedy(reason, label, self.entry | own)

    @property
    def lacks_weight(self) -> "pd.Series[bool]":
        """Which fits were resampled from too few effective draws."""
        is_few = self.fits["importance_ess"] < LEAST_ESS_PER_RESAMPLED_DRAW * self.keep
        return is_few & bool(self.setting("psis"))


def _importance_sampling(seen: Symptoms) -> Iterator[Remedy]:
    is_low = seen.fits["k_hat"] <= MOST_K_HAT
    if is_low.mean() < _LEAST_WITH_LOW_K_HAT:
        return
    if not seen.setting("psis"):
        reason = f"k-hat is under {MOST_K_HAT} in {seen.many(is_low)}, so try importance sampling"
        yield seen.remedy(reason, "psis", psis=True)
    elif fits := seen.many(seen.lacks_weight):
        reason = f"The weights left too few effective draws in {fits}, so take more draws"
        yield seen.remedy(reason, "more", draws=4 * (seen.setting("draws") or 4 * DEFAULT_DRAWS))


def _advi(seen: Symptoms) -> Iterator[Remedy]:
    has_other_trouble = seen.fits["collapsed"].eq(True) | seen.lacks_weight
    if fits := seen.many(seen.fits["converged"].eq(False) & ~has_other_trouble):
        reason = f"{fits} hit their cap on iterations, so raise it"
        yield seen.remedy(reason, "longer", iter=10 * seen.setting("iter"))
    may_go_full = seen.setting("algorithm") != "fullrank" and seen.has_several_parameters
    if may_go_full and not seen.shapes:
        reason = "No margin is seen to be off but the joint is, so try full-rank"
        yield seen.remedy(reason, "fullrank", algorithm="fullrank")
    yield from _importance_sampling(seen)
    if may_go_full and "too narrow" in seen.shapes:
        reason = "Mean-field is too narrow wherever parameters are correlated, so try full-rank"
        yield seen.remedy(reason, "fullrank", algorithm="fullrank")
    tolerance, samples = (
        min(seen.setting("tol_rel_obj"), 0.001),
        max(seen.setting("grad_samples"), 10),
    )
    reason = "ADVI may have stopped short of its optimum, so give it a more careful search"
    # With no stopping rule to tighten, the search must be given more steps.
    steps = {} if seen.settings.has_stopping_rule else {"iter": 5 * seen.setting("iter")}
    yield seen.remedy(reason, "careful", tol_rel_obj=tolerance, grad_samples=samples, **steps)


def _laplace(seen: Symptoms) -> Iterator[Remedy]:
    if seen.setting("jacobian") is False:
        reason = "Without the Jacobian, the mode of a constrained parameter is off, so include it"
        yield seen.remedy(reason, "jacobian", jacobian=True)
    if "BFGS" in (seen.setting("optimize_method") or ""):
        reason = "The covariance is only the optimiser's estimate, so take it from the Hessian"
        yield seen.remedy(reason, "hessian", optimize_method="trust-exact")
    yield from _importance_sampling(seen)


def _pathfinder(seen: Symptoms) -> Iterator[Remedy]:
    if fits := seen.many(seen.fits["collapsed"].eq(True) | (seen.fits["k_hat"] > MOST_K_HAT)):
        reason = f"A few draws had most of the weight in {fits}, so try more paths"
        yield seen.remedy(reason, "more", num_paths=max(seen.setting("num_paths") or 0, 16))


def _nuts(seen: Symptoms) -> Iterator[Remedy]:
    if fits := seen.many(seen.fits["max_rhat"] > _RHAT_OF_MODES):
        reason = f"The chains disagree in {fits}, as they would between modes"
        if_labels = "If the modes only swap labels, order the parameters"
        start = f"{reason}. {if_labels}. If some are minor, start from Pathfinder"
        if getattr(seen.settings, "takes_pathfinder", False):
            yield seen.remedy(start, "pathfinder", inits=FROM_PATHFINDER)
        yield Remedy(
            f"{reason}, so try nested sampling, which weighs them", "", {"method": "nested"}
        )
    if seen.setting("adapt_engaged") is not False and (
        fits := seen.many(seen.fits["divergences"] > 0)
    ):
        reason = f"{fits} diverged, so try smaller steps, or else a non-centered form of the model"
        yield seen.remedy(reason, "careful", adapt_delta=max(seen.setting("adapt_delta"), 0.99))
    if fits := seen.many(seen.fits["at_max_treedepth"] > 0):
        reason = f"{fits} reached the maximum tree depth, so raise it"
        yield seen.remedy(reason, "deeper", max_treedepth=seen.setting("max_treedepth") + 2)
    if fits := seen.many(seen.fits["too_short"].eq(True)):
        # With no length set, the chains have been run at up to nine times the default already.
        length = 10 * (seen.setting("iter_sampling") or 3 * DEFAULT_DRAWS)
        reason = f"The chains stayed too short in {fits}, so run them for longer"
        yield seen.remedy(reason, "longer", iter_sampling=length)


REMEDIES: dict[str, Callable[[Symptoms], Iterator[Remedy]]] = {
    "advi": _advi,
    "laplace": _laplace,
    "pathfinder": _pathfinder,
    "nuts": _nuts,
    "bridge": _nuts,
}
