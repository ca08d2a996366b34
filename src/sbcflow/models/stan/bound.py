"""A Stan program joined to one dataset, on each of the two engines."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sbcflow.config.settings import FROM_PATHFINDER, Settings
from sbcflow.config.stan_settings import NutsSettings
from sbcflow.core.errors import EngineFailed, FitFailed, UserError
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.variables import Floats, Names, columns_of
from sbcflow.models.draws import Draws
from sbcflow.models.model import BoundModel, Columns, Values
from sbcflow.models.stan import chain, chain_tuning
from sbcflow.models.stan.cmdstan import advi, laplace, nuts, pathfinder
from sbcflow.models.stan.cmdstan.console import is_outside_bounds, plain
from sbcflow.models.stan.cmdstan.script import Script
from sbcflow.models.stan.cmdstan.session import Session
from sbcflow.models.stan.pathfinder_starts import nuts_from_pathfinder
from sbcflow.models.stan.stanli import approximations
from sbcflow.models.stan.stanli import nuts as stanli_nuts
from sbcflow.models.stan.stanli.agreement import Comparison, Mismatch
from sbcflow.models.stan.stanli.bindings import Bindings
from sbcflow.models.stan.stanli.density import Density
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.slowness import slowness
from sbcflow.models.stan.stanli.starts import PartialInits

if TYPE_CHECKING:
    from sbcflow.models.stan.model import StanModel

_STANDING_STILL = NutsSettings(iter_warmup=0, adapt_engaged=False, step_size=1e-9, max_treedepth=1)
_IN_CMDSTAN = {"nuts": nuts, "advi": advi, "laplace": laplace, "pathfinder": pathfinder}
_IN_STANLI: dict[str, Callable[[Bindings, Any, int, int], Draws]] = {
    "nuts": stanli_nuts.fit,
    "advi": approximations.advi,
    "laplace": approximations.laplace,
    "pathfinder": approximations.pathfinder,
}


def what_stanli_does(failure: EngineFailed) -> str:
    """Finish a sentence about a program that has stanli as its subject."""
    how = "does not match CmdStan" if isinstance(failure, Mismatch) else "cannot run it"
    return f"{how}: {str(failure).rstrip('.!')[:500]}."


class BoundInCmdStan(BoundModel):
    """CmdStan runs Stan's algorithms and gives the ranked values. stanli gives only `density`."""

    model: "StanModel"

    @cached_property
    def cmdstan(self) -> Session:
        model = self.model
        return Session(model.program, self.data, self.scratch, model.cores, self._note_complaint)

    @cached_property
    def stanli(self) -> Bindings:
        return Bindings(self.model.interpreted, self.model.parameters, self.data)

    def _note_complaint(self, complaint: str, is_of_a_bound: bool) -> None:
        self.complaint, self.is_outside_bounds = complaint, is_of_a_bound

    def keep_script(self, folder: Path | None) -> None:
        self.cmdstan.script = Script(self.cmdstan.folder, folder, self.model.cores)
        self.script_files = self.cmdstan.script.files

    def run(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        fit = partial(self._fit, method, draws=draws, seed=seed)
        if isinstance(settings, NutsSettings) and settings.inits == FROM_PATHFINDER:
            run_path = partial(self._one_draw_of_a_path, seed)
            return nuts_from_pathfinder(run_path, fit, settings, self.model.parameters)
        return fit(settings)

    def _fit(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        return _IN_CMDSTAN[method].fit(self.cmdstan, settings, draws, seed)

    def _one_draw_of_a_path(self, seed: int, path_id: int) -> tuple[Columns, str]:
        return pathfinder.one_draw_of_a_path(self.cmdstan, seed, path_id)

    def density(self, seed: int) -> Density:
        return Density(self.model.interpreted(Form.AS_WRITTEN), self.data, seed)

    def check_density(self, seed: int) -> bool:
        try:
            density = None
            with suppress(FitFailed):  # the comparison then finds out who refuses the data
                density = self.density(seed)
            form = Form.AS_WRITTEN
            return Comparison(self.stanli, form, self.cmdstan, seed, density=density).agrees()
        except EngineFailed as failure:
            raise UserError(
                f"{self.model.entry.stan}: stanli, which gives Python its log density, "
                f"{what_stanli_does(failure)}\nThis is no fault of the model or the algorithm. "
                "Give this model only algorithms that need no density in Python, such as "
                "Stan's own."
            ) from None

    def starting_points(self, count: int, seed: int) -> Columns:
        draws = self.run("nuts", _STANDING_STILL.model_copy(update={"chains": count}), count, seed)
        return draws.names, draws.rows

    def gradients(self, names: Names, rows: Floats, seed: int) -> Floats:
        return self.cmdstan.densities_and_gradients(names, rows, seed, jacobian=True)[:, 1:]

    def _tuned(self, inits: Values, seed: int) -> NutsSettings:
        return chain_tuning.by_warm_up(self, inits, seed + 3)

    def _origin(self, parameters: Values, unit_vectors: list[str], seed: int) -> chain.Origin:
        return chain.origin_in_cmdstan(self.cmdstan, parameters, unit_vectors, seed)

    def chain_through(
        self, parameters: Values, steps: tuple[int, int], inits: Values, seed: int
    ) -> Draws:
        # Tuning goes first, so that data which no point can explain are not held against the truth.
        settings = self._tuned(inits, seed)
        unit_vectors = [u for u in self.model.unit_vectors if np.size(parameters.get(u, ()))]
        return chain.through(self._origin(parameters, unit_vectors, seed), settings, steps)

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        return self.cmdstan.log_density(names, rows, seed)

    def will_need_density(self, names: Names, row: Floats) -> None:
        self.cmdstan.will_need_density(names, row)

    def variables_at(self, parameters: Values, seed: int) -> Columns:
        return self.cmdstan.variables_at(parameters, seed)

    def derive(self, variable: str, names: Names, rows: Floats, seed: int) -> Columns:
        if variable in self.model.program.declarations["generated quantities"]:
            return self.cmdstan.generated(names, rows, seed)
        # CmdStan gives transformed parameters only at one point for each process.
        parameters, found = shaped(names, rows, self.model.parameters), {}
        for draw in range(len(rows)):
            with suppress(FitFailed):
                names, found[draw] = self.variables_at(one_draw(parameters, draw), seed)
        if not found:
            raise FitFailed("It refuses every draw. The data must leave the parameters' sizes be.")
        refused = np.full(len(names), np.nan)
        values = np.array([found.get(draw, refused) for draw in range(len(rows))])
        # The generated quantities are left out, since every process had the same random numbers.
        kept = columns_of(names, self.model.program.declarations["transformed parameters"])
        return tuple(names[column] for column in kept), values[:, kept]

    def explain_nan(self, names: Names, rows: Floats, seed: int) -> None:
        """A sampler's console mixes the errors of generated quantities with its own rejections."""
        if self.model.program.declarations["generated quantities"]:
            with suppress(FitFailed):
                self.cmdstan.generated(names, rows, seed)


class BoundInStanli(BoundInCmdStan):
    """stanli does the work of a fit, and CmdStan is left to explain what goes wrong."""

    def __init__(self, model: "StanModel", form: Form, data: Values, scratch: Path) -> None:
        super().__init__(model, data, scratch)
        self._form, self._keeps_script = form, False

    def keep_script(self, folder: Path | None) -> None:
        """The script has the commands that give this fit in CmdStan, though they are not run."""
        super().keep_script(folder)
        self._keeps_script = True

    def check_engine(self, truth: Values, seed: int) -> bool:
        if not self.model.requires_fast_engine and (
            cause := slowness(self.stanli, self._form, seed)
        ):
            raise EngineFailed(f"would be no faster, since {cause}.")
        forms = dict.fromkeys([self._form.with_jacobian, self._form])
        try:
            comparisons = [Comparison(self.stanli, f, self.cmdstan, seed, truth) for f in forms]
            return all(comparison.agrees() for comparison in comparisons)
        except EngineFailed as failure:
            raise EngineFailed(what_stanli_does(failure)) from None

    def _one_draw_of_a_path(self, seed: int, path_id: int) -> tuple[Columns, str]:
        return approximations.one_draw_of_a_path(self.stanli, seed, path_id)

    def _fit(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        if self._keeps_script:
            with self.cmdstan.rehearsing():
                _IN_CMDSTAN[method].start(self.cmdstan, settings, draws, seed)
        try:
            found = _IN_STANLI[method](self.stanli, settings, draws, seed)
        except PartialInits as lack:
            self.model.refuse_if_required(str(lack))
            raise
        # A method's density has a term for a unit vector's radius, which the truth does not have.
        return replace(found, find_log_density=None) if self.model.unit_vectors else found

    def gradients(self, names: Names, rows: Floats, seed: int) -> Floats:
        try:
            points = self.stanli.points_of(self._form, names, rows, seed)
            binding, slopes = self.stanli.of(self._form.with_jacobian, seed), np.empty(points.shape)
        except EngineFailed as failure:
            raise FitFailed(str(failure)) from None
        if np.isnan(binding.densities(points, slopes)).any():
            raise FitFailed("The program refuses a point.")
        return slopes

    def _tuned(self, inits: Values, seed: int) -> NutsSettings:
        self.stanli.keep_transformed_data(seed)  # every part of a chain must have the same density
        return chain_tuning.by_gradients(self, self.stanli, inits, seed + 3)

    def _origin(self, parameters: Values, unit_vectors: list[str], seed: int) -> chain.Origin:
        return chain.origin_in_stanli(self.stanli, parameters, unit_vectors, seed)

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        binding = self.stanli.of(self._form.with_jacobian, seed)
        parameters = shaped(names, rows, self.model.parameters)
        densities = np.full(len(rows), np.nan)
        for row in range(len(rows)):
            try:
                point = self.stanli.point_of(self._form, one_draw(parameters, row), seed)
                densities[row] = binding.density(point)
            except EngineFailed as refusal:
                self._note_complaint(plain(str(refusal)), is_outside_bounds(str(refusal)))
                break
        return densities

    def will_need_density(self, names: Names, row: Floats) -> None:
        """A point costs no process here, so nothing is gained by waiting."""

    def variables_at(self, parameters: Values, seed: int) -> Columns:
        with suppress(EngineFailed):
            binding = self.stanli.of(self._form.with_jacobian, seed)
            point = self.stanli.point_of(self._form, parameters, seed)
            names, row = binding.variables_at(point, seed)
            if not np.isnan(row).any():
                return names, row
        return super().variables_at(parameters, seed)
