"""What a check of one fit found: a pass, a fail, or that it could not tell, with what to try."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type Verdict = Literal["pass", "fail", "inconclusive"]

_MEND_THE_PROGRAM = (
    "When any statement in generated quantities throws, Stan writes NaN for the whole block. "
    "Guard that statement or remove it. In Python, look for an overflow."
)
_REMEDIES = {
    "Divergences": (
        "See where they gather in the pair plot. If they are scattered, raise adapt_delta (in "
        "PyMC target_accept, in NumPyro target_accept_prob). If they gather, as at a small scale "
        "parameter, or outlast that, reparameterise: for a hierarchical model, try the "
        "non-centered form."
    ),
    "R-hat": (
        "See the traces. Chains that stay apart point to several modes or to parameters that the "
        "data cannot tell apart; chains that wander slowly need more iterations."
    ),
    "ESS per iteration": "The chains barely move, and even their ESS is in doubt. Reparameterise.",
    "ESS": "Estimates and their MCSE are rough. Ask for more draws, or reparameterise.",
    "Tree depth": (
        "This costs time, and biases nothing. Raise max_treedepth, put parameters on like scales, "
        "or try metric: dense_e."
    ),
    "E-BFMI": (
        "The chains are slow to cross energy levels, as under heavy tails or in a funnel. "
        "Reparameterise, or use priors with lighter tails."
    ),
    "k-hat": (
        "The approximation misses part of the posterior. Try a richer family, such as fullrank or "
        "pathfinder, reparameterise towards a normal shape, or use nuts."
    ),
    "Numbers": "Look for an overflow, or for an error in the generated quantities.",
    "Distance": "The draws are not the posterior's. The distances below show what is off.",
    "Convergence": "Give the algorithm more iterations or other initial values, or use nuts.",
    "log_lik": _MEND_THE_PROGRAM,
    "Replicates": _MEND_THE_PROGRAM,
    "Held-out scores": _MEND_THE_PROGRAM,
}


class Check(NamedTuple):
    name: str
    verdict: Verdict
    finding: str
    remedy: str = ""

    @classmethod
    def judged(cls, name: str, finding: str, *, passes: bool | np.bool_) -> Self:
        """A check that could tell, with its usual remedy if it failed."""
        return cls(name, "pass", finding) if passes else cls.failed(name, finding)

    @classmethod
    def failed(cls, name: str, finding: str) -> Self:
        return cls(name, "fail", finding, _REMEDIES[name])

    @classmethod
    def inconclusive(cls, name: str, finding: str, remedy: str) -> Self:
        """A check that could not tell. The remedy says what would let it."""
        return cls(name, "inconclusive", finding, remedy)

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"


def overall(checks: Iterable[Check]) -> Verdict:
    """A fit passes only if it was checked and every check passed."""
    verdicts = {check.verdict for check in checks}
    if "fail" in verdicts:
        return "fail"
    return "pass" if verdicts == {"pass"} else "inconclusive"


def names_with(verdict: Verdict, checks: Iterable[Check]) -> str:
    """The names of the checks that ended so, as a table lists them."""
    return ", ".join(check.name for check in checks if check.verdict == verdict)


def troubles(checks: Iterable[Check]) -> list[Check]:
    """The checks that did not pass, and that bear on the draws. Tree depth costs only time."""
    return [check for check in checks if not check.passed and check.name != "Tree depth"]


def draws_with_nan(arrays: list[Any]) -> NDArray[np.bool_]:
    """Which draws have a NaN in any of these arrays, each of which has a leading draws axis."""
    each = [np.isnan(array).reshape(len(array), -1).any(axis=1) for array in arrays]
    return np.asarray(np.any(each, axis=0))


def gap_check(name: str, what: str, arrays: list[Any], reason: Callable[[], str]) -> Check | None:
    """A failed check if `what` is NaN in some draws, since the rest are a truncated posterior."""
    if not (gaps := draws_with_nan(arrays)).any():
        return None
    finding = f"{what} is NaN in {gaps.sum():,} of {len(gaps):,} draws, so it gives no score."
    return Check.failed(name, f"{finding} {reason()}".strip())
