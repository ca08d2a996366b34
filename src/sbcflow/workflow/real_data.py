"""A model with its observed dataset: its stored fits, its reference, and its prior's draws."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sbcflow.algorithms import Algorithm
from sbcflow.config.grid import Size
from sbcflow.diagnose.reference import Reference
from sbcflow.errors import UserError
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.record import Fit
from sbcflow.fit.watch import Watch
from sbcflow.fit.whole import WholeFit, fit_whole
from sbcflow.records import decode, digest, encode, replacing
from sbcflow.shapes import shaped
from sbcflow.simulate.data_files import NO_GAPS, dataset_files
from sbcflow.simulate.declared import conform_data
from sbcflow.simulate.replicating import Conditional
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import Simulator
from sbcflow.stan.build import declarations
from sbcflow.variables import columns_by_variable, flatten
from sbcflow.workflow.drawers import drawer
from sbcflow.workflow.layout import Layout

_EXACT_DRAWS = 20_000
# Truths this far apart, in effective draws, are as good as independent.
_EFFECTIVE_DRAWS_PER_TRUTH = 2


class RealData:
    def __init__(self, layout: Layout, name: str, watch: Watch) -> None:
        self.layout, self.plan, self.name, self._watch = layout, layout.plan, name, watch
        self.model = self.plan.study.models[name]
        self.simulator = Simulator(self.model)
        self.executable = layout.program(name) if self.model.stan else None
        self._declared = declarations(self.model) if self.model.stan else None
        self._drawer = drawer(layout, name, self.simulator, watch)
        self.seeds = self.plan.seeds(name, None, -1)  # no simulation has this number
        self.data = self.values("observed")
        with self.blamed():
            inits = self.simulator.inits(self.seeds, self.data)
        self.simulation = Simulation(self.seeds, {}, self.data, inits, 0)

    @contextmanager
    def blamed(self, key: str = "observed") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.name}, on {getattr(self.model, key)}: {error}") from None

    def values(self, key: str) -> dict[str, Any]:
        with self.blamed(key):
            data = self.plan.observed.values(self.name, key)
            for name, value in data.items():
                if np.isnan(flatten({name: value})[1]).any():
                    raise UserError(f"'{name}' holds NaN. {NO_GAPS}")
            return conform_data(data, self._declared) if self._declared else data

    def _from_prior(self, size: Size, count: int) -> list[Simulation]:
        if self.model.kind == "folder":
            count = min(count, len(dataset_files(Path(self.model.simulator))))
        streams = [self.plan.seeds(self.name, size, sim) for sim in range(count)]
        return list(self._drawer.simulate_all(streams))

    @cached_property
    def _example(self) -> Simulation:
        """A simulation, at a size that gives the observed data's shapes if any does."""
        sizes = self.plan.observed.sizes(self.name)
        is_sized = any(size is not None for size in sizes) or self.model.kind == "stan"
        if self.model.kind == "python":
            is_sized |= "N" in inspect.signature(self.simulator.function("simulate")).parameters
        if is_sized and isinstance(self.data.get("N"), int):
            sizes.insert(0, self.data["N"])
        if is_sized and not sizes:  # the size goes by another name
            arrays = (v for v in self.data.values() if isinstance(v, np.ndarray) and len(v))
            sizes += sorted(set(map(len, arrays)), reverse=True)
        for size in sizes or [None]:
            (example,) = self._from_prior(size, 1)
            shared = [name for name in self.data if name in example.data]
            if len({flatten({k: d[k] for k in shared})[0] for d in (self.data, example.data)}) == 1:
                break
        return example

    def prior(self, count: int) -> list[Simulation]:
        return self._from_prior(self._example.seeds.N, count)

    @cached_property
    def ranked(self) -> list[str]:
        return self.model.variables or list(self._example.truth)

    @cached_property
    def empty(self) -> dict[str, Any]:
        return {k: v for k, v in self._example.truth.items() if not flatten({k: v})[0]}

    @cached_property
    def variables(self) -> list[str]:
        """Those whose mixing counts, and that a reference keeps."""
        parameters = self._declared["parameters"] if self._declared else []
        return list(dict.fromkeys([*self.ranked, *self._example.truth, *parameters]))

    def fit(self, algorithm: Algorithm, folder: Path | None) -> WholeFit:
        """From the store, or else made and stored. With no folder, it is a reference's."""
        plan, timeout = self.plan, self.layout.timeout("observe" if folder else "reference")
        is_exact_reference = not folder and algorithm.method_name == "exact"
        draws = _EXACT_DRAWS if is_exact_reference else plan.study.rank_draws
        model = self.model.model_copy(update={"variables": self.variables})
        fitter = Fitter(model, algorithm, self.simulator, draws, self.executable)
        key = digest(
            plan.method_digest(self.name, algorithm),
            self.model.stan and plan.program_digest(self.name),
            [self.seeds, self.data, self.simulation.inits, draws, self.variables],
            folder is None,
        )
        store = self.layout.observed_store(key)
        if stored := store.find(key, timeout):
            return WholeFit.from_store(stored)
        # A reference that shared a fit's random numbers would seem closer to it than it is.
        simulation = replace(self.simulation, seeds=self.seeds._replace(sim=-1 if folder else -2))
        with self.blamed():
            fitter.prepare(has_timeout=bool(timeout))
            made = self._watch.fit(
                f"{self.name}, {algorithm.name}, observed data",
                key,
                lambda: fit_whole(fitter, simulation, folder, has_truth=False),
                may_compile=fitter.runs_user_code,
            )
            whole = WholeFit(made) if isinstance(made, Fit) else made
            if whole.fit.message.startswith("Stan refused the data"):
                raise UserError(whole.fit.message.partition(" Check the prior")[0])
            if whole.fit.status == "ok" and not whole.only(self.variables).names:
                raise UserError(f"{algorithm.name} gave none of the model's variables.")
        if not folder:
            whole = whole.only(self.variables)
        store.add(key, fitter.signed(whole.for_store()))
        return whole

    def _own_reference(self) -> Reference:
        has_exact = self.simulator.has("exact_posterior")
        reference = Reference("exact or NUTS", "the model has no exact_posterior or Stan program")
        for algorithm in self.plan.observed.references(self.name, has_exact=has_exact):
            whole = self.fit(algorithm, None)
            is_long = self.model.reference is True and not has_exact
            label = f"{'long NUTS' if is_long else algorithm.name} on {self.name}"
            reference = Reference.of(label, whole, algorithm.method_name)
            if not whole.fit.diagnostics.get("divergences"):
                break
        return reference

    def reference(self) -> Reference | None:
        """From its file, which is written first if it is missing."""
        if not (source := self.plan.observed.reference_model(self.name)):
            return None
        path = self.layout.reference(source)
        if not path.exists():
            owner = self if source == self.name else RealData(self.layout, source, self._watch)
            content = encode(vars(owner._own_reference()))
            with replacing(path) as draft:
                draft.write_bytes(content)
        return Reference(**decode(path.read_bytes()))

    def conditional(self, simulations: int) -> Conditional:
        """Truths from a doubtful posterior would fail correct algorithms, so they are refused."""
        reference, where = self.reference(), f"models.{self.name}: posterior SBC"
        assert reference is not None
        if reference.objection:
            raise UserError(
                f"{where} draws its truths from {reference.label}, but {reference.objection}. Name "
                "a better algorithm as `reference`, or another form as `reference_model`."
            )
        is_independent = reference.effective_draws == len(reference.rows)
        most = int(
            reference.effective_draws / (1 if is_independent else _EFFECTIVE_DRAWS_PER_TRUTH)
        )
        if simulations > most:
            raise UserError(
                f"{where} needs {simulations:,} independent truths, but {reference.label} holds "
                f"{most:,}. Lower `simulations`, or name a longer algorithm as `reference`."
            )
        wanted = [name for name in self._example.truth if name not in self.empty]
        for name in set(wanted) - columns_by_variable(reference.names).keys():
            if name in self.ranked:
                raise UserError(f"{where} needs '{name}', which {reference.label} does not give.")
        truths = shaped(reference.names, reference.rows, wanted)
        return Conditional(self.data, truths, len(reference.rows), self.empty)
