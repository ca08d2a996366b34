"""The jobs on observed data: one for each algorithm or reference, and one that compares them."""

from pathlib import Path

from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.observed.comparison import comparisons, observed_tables
from sbcflow.observed.fits import fit_with_each_seed, observed_dataset
from sbcflow.observed.reference import fit_reference, reference_for
from sbcflow.observed.summary import Summary
from sbcflow.report.observed import write_observed_page
from sbcflow.report.observed_fit import write_observed_fit, write_reference
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout
from sbcflow.study.names import REFERENCE


def observe(layout: Layout, watch: Watch, model: str, name: str, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.observed_pages[model, name])
    dataset, folder = observed_dataset(layout.plan, model, watch), layout.observed_fit(model, name)
    if name == REFERENCE:
        write_reference(folder, dataset, *fit_reference(layout, dataset, watch))
        return
    algorithm, colour = layout.plan.algorithm_on(model, name), layout.plan.looks[name].colour
    fits = fit_with_each_seed(layout, dataset, algorithm, watch, folder)
    write_observed_fit(
        folder, dataset, algorithm, fits, reference_for(layout, model, watch), colour
    )


def compare(layout: Layout, _: Watch) -> None:
    plan = layout.plan
    fits = [Summary.read(layout.observed_fit(*pair)) for pair in plan.observed_pairs]
    references = {
        model: Summary.read(layout.observed_fit(source, REFERENCE))
        for model in plan.observed_models
        if (source := plan.reference_model(model))
    }
    compared = comparisons(plan.study, fits)
    for name, table in observed_tables(fits, references, compared).items():
        write_text(layout.folder / f"{name}.csv", table.to_csv(index=False, float_format="%.8g"))
    folder = layout.folder / "observed"
    write_observed_page(folder, plan.study.name, fits, references, compared, plan.looks)
