"""Say in a few lines of the terminal how far each algorithm is from the posterior of the data."""

from typing import Any

import pandas as pd

from sbcflow.observed.margins import spread_of_medians
from sbcflow.observed.summary import Summary
from sbcflow.report.text import observed_text, seconds

_LEGEND = "A distance is between marginals, in the reference's sds. Each row is of the first seed."


def reference_reading(model: str, reference: Summary | None) -> str:
    """Say whether a model's reference can be trusted."""
    if not reference:
        return f"{model} has no reference, so nothing measures a fit's distance from the posterior."
    row = reference.row
    opening = f"The reference for {model} is {row['reference']}"
    if row["trouble"]:
        return f"{opening}. It cannot be trusted, so no distance is measured: {row['trouble']}."
    worth = f"{row['effective_draws']:,.0f} effective draws, " if row["effective_draws"] else ""
    return f"{opening} ({worth}{seconds(row['seconds'])} s). It passes its checks."


def _errors(seed: Any) -> str:
    """Say what is wrong in one seed's furthest quantity."""
    if pd.isna(seed["worst_quantity"]):
        return str(seed["message"])
    mean, sd = seed["mean_error"], seed["sd_error"]
    return (
        f"Furthest is {seed['worst_quantity']}, with a mean {abs(mean):.3g} sds too "
        f"{'high' if mean > 0 else 'low'} and {1 + sd:.3g} times the reference's sd."
    )


def _distance_reading(measured: pd.DataFrame) -> str:
    """Describe the distances of the seeds that could be set beside the reference."""
    verdicts, distances = measured["distance_check"], measured["wasserstein"]
    finding, count = "Not shown to be near the reference", (verdicts != "pass").sum()
    if verdicts.eq("fail").any():
        finding, count = "Too far from the reference", verdicts.eq("fail").sum()
    elif not count:
        finding, count = "Near the reference", len(measured)
    if len(measured) > 1:
        finding += (
            f" with {count} of {len(measured)} seeds, whose distances run from "
            f"{distances.min():.3g} to {distances.max():.3g}"
        )
    if verdicts.eq("fail").any() and (unjudged := verdicts.eq("inconclusive").sum()):
        finding += f"; {unjudged} of them could not be judged"
    furthest = measured.iloc[distances.argmax()]
    if verdicts.eq("pass").all():
        return f"{finding}. Furthest is {furthest['worst_quantity']}."
    return f"{finding}. {_errors(furthest)}"


def seeds_reading(fit: Summary) -> str:
    """Say how far an algorithm is from the reference, in which quantity, and over its seeds."""
    seeds, margins, sentences = pd.DataFrame(fit.seeds), fit.margins_table, []
    if len(measured := seeds.dropna(subset="wasserstein")):
        sentences.append(_distance_reading(measured))
    elif (count := margins["seed"].nunique()) > 1:
        spread = spread_of_medians(margins)
        sentences.append(
            f"Between {count} seeds, the median of {spread.idxmax()} moves most: by "
            f"{spread.max():.2g} times the width of its 90% interval."
        )
    if len(seeds) > 1 and (failed := seeds["status"].ne("ok").sum()):
        sentences.append(f"The fit failed with {failed} of {len(seeds)} seeds.")
    return " ".join(sentences)


def observed_answer(fits: list[Summary], references: dict[str, Summary]) -> str:
    """Write the whole answer, from each algorithm's summary and each model's reference, if any."""
    models = dict.fromkeys(fit.row["model"] for fit in fits)
    notes = [*(reference_reading(model, references.get(model)) for model in models), _LEGEND]
    return observed_text([fit.row for fit in fits], map(seeds_reading, fits), notes)
