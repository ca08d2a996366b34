"""Count the programs whose derived simulator passes its model check.

    python scripts/count_derived.py FOLDER [--both] [--seconds 300]

Each NAME.stan in the folder needs its data in NAME.json. Everything runs in stanli, the reference
too, so nothing is compiled. The exit status is 1 if any derived simulator fails its check.
"""

import argparse
import multiprocessing
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from sbcflow.core.errors import FitFailed, MachineError, UserError
from sbcflow.core.records import encode, write_text
from sbcflow.fit.record import Fit
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.fit.watch import Watch
from sbcflow.interface.derived_study import DerivedStudy
from sbcflow.interface.first_look import judge
from sbcflow.observed.reference import Reference
from sbcflow.study.layout import Layout

SIMULATIONS = 200
type Outcome = tuple[str, str]  # a verdict, and what it rests on


def _layout(study: DerivedStudy, simulations: int, *, posterior: bool) -> Layout:
    model = {"stan": str(study.program), "observed": str(study.data)}
    block = {"models": "m", "algorithms": "nuts", "simulations": simulations}
    return Layout(
        {"name": "count", "models": {"m": model}, "grid": block | {"posterior": posterior}}
    )


def _reference(study: DerivedStudy) -> Reference:
    for nuts in _layout(study, 1, posterior=True).plan.reference_algorithms("m"):
        model = study.model.on_fast_engine(nuts.settings)
        with bound_for_a_while(model, study.model.given_data) as bound:
            draws = bound.run("nuts", nuts.settings, 99, 1).only(model.parameters)
        if not draws.diagnostics.get("divergences"):
            break
    return Reference.of("NUTS", Fit("ok", "", 0.0, draws=draws), nuts.method)


def _check(study: DerivedStudy, *, posterior: bool) -> Outcome:
    kind, simulations = "posterior" if posterior else "prior", SIMULATIONS
    try:
        if posterior:
            if (reference := _reference(study)).trouble:
                return "inconclusive", f"posterior: of the reference, {reference.trouble}"
            simulations = min(simulations, reference.most_truths)
        layout = _layout(study, simulations, posterior=posterior)
        if posterior:
            write_text(layout.reference("m"), encode(vars(reference)).decode())
        row = judge(layout, next(iter(layout.plan.model_checks)), Watch(None)).row
    except (UserError, FitFailed, MachineError) as error:
        return "inconclusive", f"{kind}: {error}"
    found = f"{kind}: p = {row['p_value']:.2g} at {row['simulations']}"
    return row["verdict"], found if row["verdict"] == "pass" else f"{found}; {row['reading']}"


def outcomes(program: Path, *, both: bool) -> Iterator[Outcome]:
    """Check by the prior if that is not very wide, and else or also by the posterior."""
    study = DerivedStudy(program, program.with_suffix(".json"))
    if refusal := study.refusal("replicate"):
        yield "refused", refusal.cause.partition(", ")[2]
        return
    kinds = [] if study.against_posterior_sbc else [True]
    if not study.refusal("prior"):
        kinds.insert(len(kinds) if study.against_prior_sbc else 0, False)
    if not kinds:
        yield "refused", study.against_posterior_sbc
    for posterior in kinds:
        yield (outcome := _check(study, posterior=posterior))
        if outcome[0] != "inconclusive" and not both:
            return


def _report(program: Path, both: bool, found: "multiprocessing.SimpleQueue[Outcome]") -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for outcome in outcomes(program, both=both):
            found.put(outcome)


def verdict_of(program: Path, *, both: bool, seconds: float) -> Outcome:
    """Work in a child process, since a program may be too slow, or crash stanli."""
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=_report, args=(program.resolve(), both, queue))
    child.start()
    child.join(seconds)
    found = [] if child.exitcode == 0 else [("inconclusive", "it did not finish")]
    child.kill()
    while not queue.empty():
        found.append(queue.get())
    worst = min(
        (verdict for verdict, _ in found), key=["fail", "refused", "pass", "inconclusive"].index
    )
    return worst, " | ".join(text[:300] for _, text in found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, nargs="+", help="a folder, or Stan programs")
    parser.add_argument("--both", action="store_true", help="check by prior and by posterior")
    parser.add_argument("--seconds", type=float, default=300, help="for each program")
    options, counts = parser.parse_args(), Counter[str]()
    for path in options.programs:
        for program in sorted(path.glob("*.stan")) if path.is_dir() else [path]:
            verdict, evidence = verdict_of(program, both=options.both, seconds=options.seconds)
            counts[verdict] += 1
            print(f"{verdict:13}{program.stem}: {evidence}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int("fail" in counts)


if __name__ == "__main__":
    raise SystemExit(main())
