"""The reference stands for the true posterior, given a model's observed data.

Other fits are measured against it, and posterior SBC draws its truths from it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

from sbcflow.algorithms import Algorithm, resolve
from sbcflow.algorithms.method import Method
from sbcflow.core.errors import UserError
from sbcflow.core.records import decode, encode, write_text
from sbcflow.core.shapes import shaped
from sbcflow.core.variables import Names, columns_by_variable
from sbcflow.fit.checks import checks_of
from sbcflow.fit.findings import Check, troubles
from sbcflow.fit.health import Health
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Watch
from sbcflow.observed.fits import fit_observed, observed_dataset
from sbcflow.simulate.observed import ObservedDataset
from sbcflow.simulate.posterior import Posterior
from sbcflow.study.layout import Layout

# Truths this far apart, in effective draws, are as good as independent.
_EFFECTIVE_DRAWS_PER_TRUTH = 2


@dataclass(frozen=True)
class Reference:
    label: str
    """How pages and messages name it, such as `long NUTS on radon`."""
    trouble: str
    """Why it cannot serve, if it cannot."""
    names: Names = ()
    rows: Any = None
    """Its draws, if it has any. Those of a reference with trouble serve only in figures."""
    effective_draws: float = 0

    @property
    def most_truths(self) -> int:
        """How many simulations of posterior SBC the draws can serve."""
        is_independent = self.effective_draws == len(self.rows)
        return int(self.effective_draws / (1 if is_independent else _EFFECTIVE_DRAWS_PER_TRUTH))

    @classmethod
    def of(cls, label: str, fit: Fit, method: Method[Any]) -> Self:
        """Make a reference of a fit by this method. It can serve only if its checks pass."""
        if fit.status != "ok":
            return cls(label, f"its fit failed ({fit.message.rstrip('.')})")
        health = Health(fit.draws, method)
        usable = cls(label, "", fit.draws.names, fit.draws.rows, health.effective_draws)
        if not (found := troubles(checks_of_a_reference(health))):
            return usable
        findings = ". ".join(f"{check.name}: {check.finding.rstrip('.')}" for check in found)
        has_failed = any(check.verdict == "fail" for check in found)
        how = "it failed its checks" if has_failed else "its checks could not tell"
        return replace(usable, trouble=f"{how} ({findings})")


def checks_of_a_reference(health: Health) -> list[Check]:
    """By naming their own code as the reference, the user vouches for its accuracy."""
    is_vouched_for = health.method.source is not None
    return [c for c in checks_of(health) if not (is_vouched_for and c.name == "Accuracy")]


def fit_reference(
    layout: Layout, dataset: ObservedDataset, watch: Watch
) -> tuple[Reference, Algorithm, Fit]:
    """Give a model's own reference, with the algorithm that made it and its fit."""
    has_exact = dataset.functions.has("exact_posterior")
    if not (algorithms := layout.plan.reference_algorithms(dataset.name, has_exact=has_exact)):
        lack, exact = "the model has no exact_posterior or program", resolve("exact", {}, 0)
        return Reference("exact or NUTS", lack), exact, Fit("failed", lack, 0.0)
    for algorithm in algorithms:
        fit = fit_observed(layout, dataset, algorithm, "reference", watch)
        if not fit.diagnostics.get("divergences"):
            break
    is_long = dataset.model.entry.reference is True and not has_exact
    label = f"{'long NUTS' if is_long else algorithm.name} on {dataset.name}"
    return Reference.of(label, fit, algorithm.method), algorithm, fit


def reference_for(layout: Layout, name: str, watch: Watch) -> Reference | None:
    """Read the reference that a model uses, if it has one. A missing file is made first."""
    if not (source := layout.plan.reference_model(name)):
        return None
    if not (path := layout.reference(source)).exists():
        reference, *_ = fit_reference(layout, observed_dataset(layout.plan, source, watch), watch)
        write_text(path, encode(vars(reference)).decode())
    return Reference(**decode(path.read_bytes()))


def posterior_for(layout: Layout, name: str, simulations: int, watch: Watch) -> Posterior:
    """The source of posterior SBC's simulations.

    Truths from a reference that has troubles would fail correct algorithms, so they are refused.
    """
    dataset, where = observed_dataset(layout.plan, name, watch), f"models.{name}: posterior SBC"
    reference = reference_for(layout, name, watch)
    assert reference is not None
    if reference.trouble:
        raise UserError(
            f"{where} draws its truths from {reference.label}, but {reference.trouble}. Name "
            "a better algorithm as `reference`, or another form as `reference_model`."
        )
    if simulations > (most := reference.most_truths):
        raise UserError(
            f"{where} needs {simulations:,} independent truths, but {reference.label} holds "
            f"{most:,}. Lower `simulations`, or name a longer algorithm as `reference`."
        )
    is_whole = {*dataset.truth_names} <= columns_by_variable(reference.names).keys()
    empty = {} if is_whole else dataset.empty
    wanted = [variable for variable in dataset.truth_names if variable not in empty]
    if lacking := {*wanted} & {*dataset.ranked} - columns_by_variable(reference.names).keys():
        raise UserError(f"{where} needs '{min(lacking)}', which {reference.label} does not give.")
    truths = shaped(reference.names, reference.rows, wanted)
    return Posterior(dataset.data, truths, len(reference.rows), empty)
