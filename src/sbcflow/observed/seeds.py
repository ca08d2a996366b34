"""One algorithm's fits to the observed data from several seeds, each set beside the reference."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbcflow.algorithms import Algorithm
from sbcflow.core.errors import listed
from sbcflow.fit.checks import can_check_itself
from sbcflow.fit.findings import Check
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.observed.distances import Distance, measure_distance
from sbcflow.observed.margins import margins_of
from sbcflow.observed.reference import Reference
from sbcflow.simulate.observed import ObservedDataset

SEED_COLUMNS = (
    *("seed", "status", "message", "seconds", "k_hat", "distance_check", "wasserstein"),
    *("wasserstein_noise", "worst_quantity", "mean_error", "sd_error"),
)
_DEPENDS_ON_THE_SEED = "The result depends on the seed. Ask for a tighter tolerance, or use nuts."


class SeededFit(NamedTuple):
    seed: int
    """Counted from 1. The first is the fit that has its own page."""
    fit: Fit
    distance: Distance | None
    """A fit that failed has none."""

    @property
    def verdict(self) -> str | None:
        """How the check Distance ended, if it was made."""
        return self.distance.check.verdict if self.distance and self.distance.check else None

    def row(self) -> dict[str, Any]:
        """Give this seed's row in `seeds.csv`."""
        known: dict[str, Any] = vars(self.fit) | self.fit.diagnostics
        if self.distance:
            known |= self.distance.columns
            if np.isfinite(known.get("wasserstein", np.nan)):
                furthest = self.distance.table.iloc[0].to_dict()
                known |= {name: furthest[name] for name in ("mean_error", "sd_error")}
                known["worst_quantity"] = furthest["quantity"]
            elif "wasserstein" in known:  # the check then names the quantities that are lost
                assert self.distance.check
                known["message"] = self.distance.check.finding
        return {name: known.get(name) for name in SEED_COLUMNS} | {
            "seed": self.seed,
            "distance_check": self.verdict,
        }

    def margins(self) -> pd.DataFrame:
        """Give the quantiles of each measured quantity, with its distance from the reference."""
        assert self.distance
        distances = self.distance.table.set_index("quantity")["wasserstein"]
        margins = margins_of(self.fit.draws.names, self.fit.draws.rows, distances.index)
        return margins.assign(seed=self.seed, wasserstein=margins["quantity"].map(distances))


def measure_seeds(
    dataset: ObservedDataset, algorithm: Algorithm, fits: list[Fit], reference: Reference | None
) -> list[SeededFit]:
    """Measure how far each seed's fit lies from the posterior."""
    entry = dataset.model.entry
    is_own_reference = entry.reference == algorithm.name and not entry.reference_model

    def distance_of(fit: Fit) -> Distance:
        health = Health(fit.draws.only(dataset.variables), algorithm.method)
        found = measure_distance(health, reference, dataset.ranked, dataset.seeds.rng("noise"))
        is_vouched_for = can_check_itself(health) or health.method.is_exact
        if found.check and found.check.passed and is_own_reference and not is_vouched_for:
            finding = "the reference is this same algorithm, which agrees with itself in any case"
            check = Check.inconclusive("Distance", finding, "Name another as `reference`.")
            return found._replace(check=check)
        return found

    return [
        SeededFit(seed, fit, distance_of(fit) if fit.status == "ok" else None)
        for seed, fit in enumerate(fits, 1)
    ]


def check_of_other_seeds(seeded: list[SeededFit]) -> Check | None:
    """Fail a fit that was lucky: nothing is wrong with its distance, but another seed's is."""
    first, *others = seeded
    findings = {
        "too far from the reference": [each for each in others if each.verdict == "fail"],
        "the fit failed": [each for each in others if not each.distance],
    }
    found = [
        f"{what} with seed {listed(str(each.seed) for each in which)}"
        for what, which in findings.items()
        if which
    ]
    if first.verdict == "fail" or not found:
        return None
    return Check("Other seeds", "fail", "; ".join(found), _DEPENDS_ON_THE_SEED)
