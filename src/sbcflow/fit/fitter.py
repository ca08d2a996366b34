"""The one way to a fit, for simulated, observed, reference and inspected data alike.

A `Fitter` finds a fit in the store by its fingerprint, or else makes it under the supervisor's eye
and stores it.
"""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sbcflow.algorithms.method import Problem
from sbcflow.config.grid import with_size
from sbcflow.core import reads
from sbcflow.core.errors import EngineFailed, UserError
from sbcflow.core.usercode import UserFile
from sbcflow.fit.attempt import Attempt
from sbcflow.fit.chain import Chain
from sbcflow.fit.engine_check import objection_to_engine
from sbcflow.fit.fixed_seed import refuse_a_fixed_seed
from sbcflow.fit.record import NO_DRAWS, Fit
from sbcflow.fit.scratch import bound_for_a_while
from sbcflow.fit.store import FitStore
from sbcflow.fit.watch import Watch
from sbcflow.models.draws import Draws
from sbcflow.simulate.functions import Functions
from sbcflow.simulate.simulation import Simulation
from sbcflow.study.layout import Layout
from sbcflow.study.plan import Fitting


class Fitter:
    """It fits one model by one algorithm, to any dataset."""

    def __init__(
        self,
        layout: Layout,
        fitting: Fitting,
        functions: Functions,
        watch: Watch,
        sims: range = range(1),
    ) -> None:
        """`sims` is the batch that the fits belong to, which names their file in the store."""
        self._layout, self.fitting, self._functions = layout, fitting, functions
        self._watch, self._sims = watch, sims
        self._made_early: dict[str, Fit] = {}
        self._stores: dict[str, FitStore] = {}
        self._file: UserFile | None = None
        self._is_prepared, self._needs_density = False, fitting.needs_density
        self._is_density_checked = not self._needs_density
        is_named = fitting.algorithm.method.needs_model_name(fitting.algorithm.settings)
        self._name = layout.plan.original(fitting.name) if is_named else ""
        # The check for a fixed seed costs two fits, so of small batches only the first makes it.
        self._is_seed_checked = (sims.start > 0 and len(sims) < 10) or fitting.is_of_a_choice

    def fingerprint(self, simulation: Simulation) -> str:
        with self._watch.calling(self._functions.place_of(simulation.seeds)):
            return self._layout.fingerprints.fit(self.fitting, simulation, self._functions)

    def _inputs_hold(self, fit: Fit) -> bool:
        """Whether all that the user's code read to make a stored fit is still the same."""
        if not (log := fit.diagnostics.get("inputs")):
            return True
        if recorder := reads.current():
            return recorder.may_reuse(log, fit.status)
        return self._layout.inputs.holds(log, for_failure=fit.status == "failed")

    def _store(self, fingerprint: str) -> FitStore:
        name = "" if self.fitting.purpose == "simulated" else fingerprint  # a cell has one store
        if name not in self._stores:
            folder = self._layout.store(self.fitting, fingerprint)
            self._stores[name] = FitStore(folder, self._sims, self._inputs_hold)
        return self._stores[name]

    def find(self, fingerprint: str) -> Fit | None:
        """The stored fit, if making it now would give the same."""
        timeout = self._layout.plan.timeout(self.fitting.purpose)
        return self._store(fingerprint).find(fingerprint, timeout)

    def _prepare(self) -> None:
        """Do the loading that all the fits share, so that none of them is timed for it."""
        algorithm, model = self.fitting.algorithm, self.fitting.model
        for each in filter(None, [model, model.trusted]):
            each.prepare(algorithm.settings.cores(), needs_density=self._needs_density)
        for package in algorithm.method.packages:
            importlib.import_module(package)
        if algorithm.method.load:
            self._file = algorithm.method.load(algorithm.settings)
        self._is_prepared = True

    def _attempt(self, fitting: Fitting, simulation: Simulation, folder: Path | None) -> Fit:
        keeps_draws = folder is not None or fitting.purpose != "simulated"
        with bound_for_a_while(fitting.model, simulation.data) as bound:
            if fitting.is_model_check:
                bound.compile(fitting.algorithm.name, fitting.algorithm.settings, 0)
                return Chain(bound, self._functions, simulation, fitting.rank_draws).result()
            if not self._is_density_checked:
                self._is_density_checked = bound.check_density(simulation.seeds.seed("check"))
            if keeps_draws:
                bound.keep_script(folder)
            problem = Problem(
                bound, 0, self._functions, self._file, self._needs_density, self._name
            )
            return Attempt(fitting, problem, simulation, keeps_draws).result()

    def _watched(
        self, fitting: Fitting, simulation: Simulation, key: str, folder: Path | None
    ) -> Fit:
        """A new fit on one engine. If it hangs or crashes, the supervisor notes it under `key`."""
        cell = with_size(f"{fitting.name}, {fitting.algorithm.name}", fitting.N)
        sim = simulation.seeds.sim
        data = f"simulation {sim}" if fitting.purpose == "simulated" else "observed data"
        attempt = partial(self._attempt, fitting, simulation, folder)
        may_compile = fitting.algorithm.runs_user_code or fitting.model.is_python
        fit = self._watch.fit(f"{cell}, {data}", key, attempt, may_compile=may_compile)
        fit.diagnostics["engine"] = fitting.engine
        return fit

    def _objection(self, simulation: Simulation, fingerprint: str) -> str:
        """Say what is known against the fast engine for one fit, before it is tried."""
        if broken := self._watch.broken.get(fingerprint):
            is_slow_method = broken.status == "timeout" and not self.fitting.has_fast_draws
            return "" if is_slow_method else f"did not finish a fit. {broken.message}"
        if self.fitting.purpose == "simulated":  # a job of its own has checked the engine
            return ""
        return objection_to_engine(self.fitting.model, [simulation], self._watch)

    def make(self, simulation: Simulation, fingerprint: str, folder: Path | None = None) -> Fit:
        """A new fit. With a `folder`, it keeps all its draws, and its script is written there.

        What a fast engine cannot do, the trusted one does from the start, with the same seeds.
        """
        if not self._is_prepared:
            self._prepare()
        if not self.fitting.model.trusted:
            return self._watched(self.fitting, simulation, fingerprint, folder)
        if not (objection := self._objection(simulation, fingerprint)):
            try:
                return self._watched(self.fitting, simulation, fingerprint, folder)
            except EngineFailed as failure:
                objection = f"could not make a fit: {str(failure).rstrip('.!')[:500]}."
        trusted = self.fitting.on_trusted_engine(objection)
        fit = self._watched(trusted, simulation, f"{fingerprint} again", folder)
        # A method of the user's that crashes again was not let down by the engine.
        if fit.status == "ok" or self.fitting.has_fast_draws:
            fit.diagnostics["engine_note"] = trusted.engine_note
        return fit

    def _to_keep(self, fit: Fit) -> Fit:
        """What the store keeps of a fit, with the name of the job's log if the user's code ran."""
        fitting, recorder = self.fitting, reads.current()
        is_users = fitting.algorithm.runs_user_code or fitting.model.is_python
        if recorder and (is_users or fit.evaluated):
            # Only the user's own method can fail for something that is amiss in their set-up.
            recorder.note_outcome(fit.status if fitting.algorithm.runs_user_code else "ok")
            fit.diagnostics["inputs"] = recorder.name
        if fitting.purpose == "simulated" or fitting.is_of_a_choice:
            return replace(fit, draws=NO_DRAWS)
        counted = fit.draws.only(fitting.variables or [])
        if fit.status == "ok" and not counted.names:
            raise UserError(f"{fitting.algorithm.name} gave none of the model's variables.")
        return replace(fit, draws=counted) if fitting.purpose == "reference" else fit

    def _draws_of(self, simulation: Simulation) -> Draws:
        """Make a fit before its turn, and keep it for then."""
        fingerprint = self.fingerprint(simulation)
        return self._made_early.setdefault(fingerprint, self.make(simulation, fingerprint)).draws

    def find_or_make(
        self,
        simulation: Simulation,
        folder: Path | None = None,
        neighbour: Callable[[Simulation], Simulation | None] = lambda _: None,
    ) -> tuple[Fit, bool]:
        """Find a fit in the store, or else make and store it, and say whether it is new.

        `neighbour` gives a second dataset, which can show that the method has a fixed seed.
        """
        fingerprint = self.fingerprint(simulation)
        if fit := self.find(fingerprint):
            return fit, False
        fit = self._made_early.pop(fingerprint, None) or self.make(simulation, fingerprint, folder)
        # A method may take only its start from `rng`, so a cell's first fit is always in doubt.
        is_first = simulation.seeds.sim == 0 and self.fitting.algorithm.runs_user_code
        may_be_fixed = fit.status == "ok" and (is_first or fit.draws.ignores_rng)
        if may_be_fixed and not self._is_seed_checked and (other := neighbour(simulation)):
            self._is_seed_checked = True
            name = self.fitting.algorithm.name
            refuse_a_fixed_seed(name, fit.draws, simulation, other, self._draws_of)
        self._store(fingerprint).add(fingerprint, fit := self._to_keep(fit))
        return fit, True
