"""The jobs on observed data: one for each fit and its page, and one that compares them all."""

from pathlib import Path

from sbcflow.core.records import write_text
from sbcflow.fit.watch import Watch
from sbcflow.observed.comparison import comparisons, observed_tables
from sbcflow.observed.fits import fit_observed, observed_dataset
from sbcflow.observed.reference import reference_for
from sbcflow.observed.summary import Summary
from sbcflow.report.observed import write_observed_page
from sbcflow.report.observed_fit import write_observed_fit
from sbcflow.study.fingerprints import require_unchanged
from sbcflow.study.layout import Layout


def observe(layout: Layout, watch: Watch, model: str, name: str, stamp: str) -> None:
    require_unchanged(Path(stamp).name == layout.fingerprints.observed_pages[model, name])
    dataset, algorithm = observed_dataset(layout.plan, model, watch), layout.plan.algorithms[name]
    folder = layout.observed_fit(model, name)
    fit = fit_observed(layout, dataset, algorithm, "observed", watch, folder)
    write_observed_fit(folder, dataset, algorithm, fit, reference_for(layout, model, watch))


def compare(layout: Layout, _: Watch) -> None:
    study = layout.plan.study
    fits = [Summary.read(layout.observed_fit(*pair)) for pair in layout.plan.observed_pairs]
    compared = comparisons(study, fits)
    tables = observed_tables(fits, compared)
    for name, table in tables.items():
        write_text(layout.folder / f"{name}.csv", table.to_csv(index=False, float_format="%.8g"))
    write_observed_page(layout.folder / "observed", study.name, fits, tables["observed"], compared)
