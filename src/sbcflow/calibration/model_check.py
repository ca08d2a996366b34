"""Judge a model check: do the program and the simulator agree, and does it use all the data?"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sbcflow.calibration.ranked import MAX_TROUBLED
from sbcflow.calibration.reading import first_failure
from sbcflow.calibration.verdict import Calibration, ModelFinding
from sbcflow.config.grid import Cell
from sbcflow.core.errors import listed
from sbcflow.core.variables import variable_of
from sbcflow.fit.chain import INCOMPLETE, NO_DENSITY, ON_A_BOUND
from sbcflow.fit.unused import Usage
from sbcflow.models.model import Model
from sbcflow.stats.drift import dilution
from sbcflow.stats.power import detectable
from sbcflow.study.plan import Group, Plan

_DISAGREE = "the program and the simulator disagree"
_ONLY_ALGORITHMS = "A derived simulator tests algorithms, and cannot find a bug in the model"
_DRIFTS = {"too high": 1, "too low": -1}
_MOVEMENTS = {
    "too high": "is drawn upwards",
    "too low": "is drawn downwards",
    "too narrow": "is drawn away from its true values, in both directions",
    "too wide": "spreads further than its true values do",
}
# Rounding may cost a correct model a few truths. Leaving out more would itself bend the ranks.
_MOST_LEFT_OUT = 0.02


@dataclass
class ModelCheck:
    """The chains through one model's truths at one N, and the search for its unused data."""

    model: Model
    chains: Calibration
    obstacles: list[str | None]
    """For each simulation, why its chain could not start, if that is known."""
    usage: Usage | None
    """This is None if the search has not been made, or could not be."""
    is_derived: bool = False
    """Whether all of the simulator was derived from the program, so that they share any bug."""

    @classmethod
    def of_rows(cls, plan: Plan, check: Cell, rows: pa.Table, usage: Usage | None) -> "ModelCheck":
        chains = Calibration.of_rows(check, plan.model_checks[check], rows, plan.study_of(check))
        obstacles = rows["obstacle"].to_pylist()[: len(chains.ranked.fits)]
        return cls(
            plan.models[check.model], chains, obstacles, usage, plan.is_wholly_derived(check.model)
        )

    @property
    def group(self) -> Group:
        return self.chains.ranked.cell.model, self.chains.ranked.cell.N

    @cached_property
    def _shares(self) -> defaultdict[str | None, float]:
        counts = Counter(self.obstacles).items()
        return defaultdict(float, {kind: count / len(self.obstacles) for kind, count in counts})

    def _first(self, obstacle: str) -> str:
        message = self.chains.ranked.fits["message"].iloc[self.obstacles.index(obstacle)]
        return " ".join(message.split()).rstrip(".")

    @cached_property
    def _lead(self) -> Any:
        """The row of the quantity that shows the disagreement best, if the ranks show one."""
        if self.chains.rejected.empty or self._shares[ON_A_BOUND] > _MOST_LEFT_OUT:
            return None
        return next(self.chains.worst.itertuples())

    @cached_property
    def _disagreement(self) -> str:
        if self._shares[NO_DENSITY] > MAX_TROUBLED:
            share = self._shares[NO_DENSITY]
            return f"{_DISAGREE}: the program holds {share:.0%} of the truths to be impossible"
        if lead := self._lead:
            return f"{_DISAGREE}: {lead.quantity} {_MOVEMENTS.get(lead.shape, 'is off')}"
        return ""

    @cached_property
    def _unused_data(self) -> str:
        """Name the unused data, if they are of a kind that keeps the model from passing."""
        allowed = self.model.entry.unused
        names = self.usage.unused_in_error(allowed) if self.usage else []
        if not names:
            return ""
        if self.usage and not self.usage.used:
            return f"the program never uses {listed(names, 4)}, nor any other data that vary"
        return f"the program never uses {listed(names, 4)}"

    @cached_property
    def _missed_bias(self) -> float:
        """The bias in a typical parameter, in sds, that is found four times in five."""
        chains, study = self.chains, self.chains.study
        if chains.tested.empty:
            return np.inf
        level, length = chains.accuracy.level / len(chains.tested), study.rank_draws + 1
        bias = detectable(level, int(chains.tested["ranked"].median()), length).bias
        return bias * dilution(chains.ranked.fits["squared_jump"].mean(), length)

    def _doubts(self) -> Iterator[str]:
        """The reasons, apart from unused data, why finding no disagreement would not be a pass."""
        chains = self.chains
        if self.obstacles and chains.fits_ok < (1 - MAX_TROUBLED) * len(self.obstacles):
            ran = f"{chains.fits_ok:,} of {len(self.obstacles):,} chains ran"
            yield f"only {ran}. The first failure: {first_failure(chains)}"
        elif left_out := [k for k in (NO_DENSITY, ON_A_BOUND) if self._shares[k] > _MOST_LEFT_OUT]:
            share = sum(self._shares[obstacle] for obstacle in left_out)
            yield f"{share:.0%} of the chains could not start. {self._first(left_out[0])}"
        elif chains.doubts:
            yield from chains.doubts
        elif self.usage is None:
            yield "the search for unused data has given no result"
        elif not np.isfinite(self._missed_bias):
            yield (
                "its chains moved too little to show an error. Look for parameters that are "
                "strongly correlated, or priors so wide that they give extreme data"
            )

    @cached_property
    def verdict(self) -> str:
        if self._disagreement:
            return "fail"
        return "inconclusive" if self._unused_data or any(self._doubts()) else "pass"

    def _where_to_look(self) -> Iterator[str]:
        chains, lead = self.chains, self._lead
        if self._shares[NO_DENSITY] > MAX_TROUBLED:
            yield f"The first: {self._first(NO_DENSITY)}"
            yield "Look for a `reject`, or a distribution whose range is not the simulator's"
        elif others := [name for name in chains.rejected["quantity"] if name != lead.quantity]:
            yield f"Also off: {listed(others, 3)}"
        if self._unused_data:  # that explains a failure better than any line could
            yield self._unused_data.replace("the program", "The program", 1)
        elif lead and not (self.is_derived or self.model.is_joined):
            yield from self.model.suspects(variable_of(lead.quantity), _DRIFTS.get(lead.shape, 0))
        if self.is_derived:
            whose = "sbcflow, or of the reference" if chains.is_posterior else "sbcflow"
            yield f"The simulator is derived, so this is a fault of {whose}, and not of the model"
            yield "Its programs are in the results' folder derived/. Your own can take their place"
        elif chains.is_posterior:
            yield "Here the simulator is the reference with replicate() and join(): check those too"

    def _sentences(self) -> Iterator[str]:
        if self._disagreement:
            yield self._disagreement
            yield from self._where_to_look()
            return
        if self._shares[INCOMPLETE] > MAX_TROUBLED:
            outcome = f"the check cannot run, since {self._first(INCOMPLETE)}"
        elif doubts := "; and ".join(self._doubts()):
            outcome = f"no disagreement was found, but {doubts}"
        else:
            outcome = self._agreement
        if self._unused_data:
            yield self._unused_data
            yield "If that is meant, list the variable as `unused` in the model's entry"
            yield f"Otherwise, {outcome}"
            return
        yield outcome
        if self.usage and (idle := self.usage.wholly_unused(self.model.entry.unused)):
            yield f"The density does not depend on {listed(idle, 4)}"

    @property
    def _agreement(self) -> str:
        derived = " that is derived from it" if self.is_derived else ""
        return (
            f"the program and the simulator{derived} agree. The check could have missed a bias "
            f"under {self._missed_bias:.2g} sd in a typical parameter"
        ) + (f". {_ONLY_ALGORITHMS}" if self.is_derived else "")

    @property
    def finding(self) -> ModelFinding:
        acquittal = ""
        if self.verdict == "pass":
            checked = "derived simulator" if self.is_derived else "model"
            acquittal = (
                f"The {checked} passed its check, so this error is the algorithm's, unless it is "
                f"a bias under {self._missed_bias:.2g} sd"
            )
        uses_all = bool(self.usage and self.usage.used and not self.usage.unused)
        return ModelFinding(self._disagreement or self._unused_data, acquittal, uses_all)

    @property
    def row(self) -> dict[str, Any]:
        """The check's row of `model_check.csv`."""
        chains, fits = self.chains, self.chains.ranked.fits
        return {
            **dict(zip(("model", "N"), self.group, strict=True)),
            "verdict": self.verdict,
            "p_value": chains.p_value,
            "worst_quantity": next(iter(chains.worst["quantity"]), None),
            "reading": ". ".join(self._sentences()) + ".",
            "simulations": len(fits),
            "engine": next(iter(fits["engine"].mode()), None),
            "total_seconds": fits["seconds"].sum(),
        }
