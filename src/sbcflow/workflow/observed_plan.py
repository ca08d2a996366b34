"""A study's work on observed data: which fits and references it has, and their fingerprints."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbcflow import usersource
from sbcflow.algorithms import Algorithm, resolve
from sbcflow.errors import UserError, unknown
from sbcflow.records import digest
from sbcflow.simulate.data_files import read_values
from sbcflow.workflow.digests import library_digest, with_files

if TYPE_CHECKING:
    from sbcflow.workflow.plan import Plan

type Pair = tuple[str, str]  # a model and an algorithm

# The second is run only if the first has divergences.
_LONG_NUTS = [{"iter_sampling": 2500, "adapt_delta": delta} for delta in (0.95, 0.99)]


class ObservedPlan:
    def __init__(self, plan: "Plan") -> None:
        self._plan, self._models = plan, plan.study.models
        pairs = ((plan.origins.get(c.model, c.model), c.algorithm) for c in plan.cells)
        self.pairs: list[Pair] = [p for p in dict.fromkeys(pairs) if self._models[p[0]].observed]

    @cached_property
    def models(self) -> list[str]:
        """Those that are fitted, and those that only give a reference."""
        fitted = dict.fromkeys(model for model, _ in self.pairs)
        return list(dict.fromkeys(m for name in fitted for m in self.with_reference_model(name)))

    def with_reference_model(self, name: str) -> list[str]:
        return [name, self.reference_model(name) or name]

    def reference_model(self, name: str) -> str | None:
        model = self._models[name]
        if model.reference_model and model.reference_model not in self._models:
            choice = unknown("model", model.reference_model, self._models)
            raise UserError(f"models.{name}.reference_model: {choice}")
        source = model.reference_model or name
        return source if self._models[source].reference else None

    def references(self, name: str, *, has_exact: bool) -> list[Algorithm]:
        """The algorithms to try in turn for a model's own reference."""
        model, rank_draws = self._models[name], self._plan.study.rank_draws
        if isinstance(model.reference, str):
            return [self._plan.algorithms[model.reference]]
        if has_exact:
            return [resolve("exact", {}, rank_draws)]
        return [resolve("nuts", entry, rank_draws) for entry in _LONG_NUTS if model.stan]

    def values(self, name: str, key: str) -> dict[str, Any]:
        """The model's `observed` or `held_out` data, with its fixed data."""
        model = self._models[name]
        fixed = read_values(Path(model.data)) if model.data else {}
        return fixed | read_values(Path(getattr(model, key)))

    def _check_model(self, name: str) -> None:
        model, where = self._models[name], f"models.{name}"
        observed = self.values(name, "observed")
        for data in (observed, *([self.values(name, "held_out")] if model.held_out else [])):
            if model.predictor and model.predictor not in data:
                raise UserError(f"{where}.predictor: {unknown('variable', model.predictor, data)}")
            for key in observed.keys() - data.keys():
                raise UserError(
                    f"{where}.held_out: it lacks '{key}', which the observed data have."
                )
        if other := model.reference_model:
            source = self._models[other]
            if not source.observed or source.reference_model or not source.reference:
                raise UserError(f"{where}.reference_model: {other} has no reference of its own.")
            if digest(self.values(other, "observed")) != digest(observed):
                raise UserError(f"{where}.reference_model: {other} has other observed data.")
        for algorithm in self.references(name, has_exact=False):
            if algorithm.needs_stan and not model.stan:
                raise UserError(f"{where}.reference: {algorithm.name} needs a Stan program.")

    def check(self) -> None:
        for name in self.models:
            self._check_model(name)
        for name in self._plan.origins.values():
            model = self._models[name]
            if not self.reference_model(name):
                raise UserError(
                    f"models.{name}: posterior SBC draws its truths from a `reference`."
                )
            if not model.python_file:
                raise UserError(f"models.{name}: posterior SBC needs `functions`.")
            usersource.require(model.python_file, "replicate(rng, truth, data)")
            usersource.require(model.python_file, "join(observed, new)")

    def _model_digest(self, name: str) -> str:
        plan, model = self._plan, self._models[name]
        return digest(
            plan.simulator_digest(name),
            with_files(model.observed),
            model.stan and plan.program_digest(name),
            [plan.seeds(name, None, 0), plan.study.rank_draws, plan.study.timeout],
            self.sizes(name),
            plan.inputs.generation(name),
        )

    def sizes(self, name: str) -> list[int | None]:
        """Those at which the grid simulates the model from its prior."""
        return [size for model, size in self._plan.groups if model == name]

    def reference_digest(self, name: str) -> str:
        """Of a model's own reference. Its simulator's digest covers `exact_posterior`."""
        methods = [
            self._plan.method_digest(name, a) for a in self.references(name, has_exact=False)
        ]
        library = library_digest("figures", "report")
        return digest(self._model_digest(name), self._models[name].reference, methods, library)

    def truths_digest(self, name: str) -> str:
        """Of what posterior SBC's simulations are drawn from."""
        source = self.reference_model(name)
        return digest(self._model_digest(name), source and [source, self.reference_digest(source)])

    @cached_property
    def fit_digests(self) -> dict[Pair, str]:
        """Of all that each fit's folder shows."""
        plan = self._plan
        own = {
            name: [self.truths_digest(name), with_files(model.held_out), model.predictor]
            for name, model in self._models.items()
            if name in self.models
        }
        return {
            (name, algorithm): digest(
                [name, algorithm, own[name], library_digest()],
                plan.inputs.generation(name, algorithm),
                plan.method_digest(name, plan.algorithms[algorithm]),
            )
            for name, algorithm in self.pairs
        }

    @cached_property
    def tables_digest(self) -> str:
        return digest(self._plan.study.name, list(self.fit_digests.values()))
