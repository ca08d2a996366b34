"""The seam between sbcflow and the library that a model is written in.

A `Model` gives its fingerprint and its declarations, and binds to a dataset. A `BoundModel` runs
the library's own algorithms, and gives the log density and the derived variables at given points.

As they stand, these classes describe a model that has no program: only the user's Python knows it,
and it declares and computes nothing. Each library extends them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sbcflow.config import stan_settings
from sbcflow.config.settings import Settings
from sbcflow.config.study import ModelEntry
from sbcflow.core.coordinates import Coordinates, labelled
from sbcflow.core.errors import NoEvidence, blaming
from sbcflow.core.values.files import read_values
from sbcflow.core.variables import Floats, Names
from sbcflow.models.density import Density
from sbcflow.models.derivation import Derivation, Part
from sbcflow.models.draws import Draws

type Values = dict[str, Any]
type Columns = tuple[Names, Floats]

OTHER_ENGINE = "Leave out the model's `engine`, and another is chosen where one is needed."


class Build(Protocol):
    """A file that a job of its own must make before a model can run, such as an executable."""

    path: Path

    def make(self) -> None: ...
    def is_whole(self) -> bool: ...

    def is_at_hand(self) -> bool:
        """Whether the file is there, or `make` has only to copy it."""


class Model:
    library = ""
    """The name by which messages call the library."""
    has_program = False
    """Whether a library knows the model, and so can fit it and give its density."""
    is_python = False
    """Whether the program is the user's Python, which may read files and compiles in each job."""
    settings: Mapping[str, type[Settings]] = stan_settings.SETTINGS
    """By method, the settings of the library's own algorithms."""
    density_packages: Sequence[str] = ()
    """The installed packages that `BoundModel.density` relies on."""
    simulator: "Model | None" = None
    """The program that draws the model's simulations, if the config names one."""
    derivation: Derivation | None = None
    """What is derived from the program, if the config names no simulator."""
    engine = ""
    """The name of what runs the library's algorithms, which each of their fits records."""
    trusted: "Model | None" = None
    """If the engine is a fast one that must be checked, the model on the one to check against."""
    engine_variant = ""
    """The fast engine's version and its form of the program. Each variant is checked apart."""

    def __init__(self, entry: ModelEntry) -> None:
        self.entry = entry

    @property
    def fingerprint(self) -> str | None:
        """This changes with anything that the program's fits depend on."""
        return None

    def on_fast_engine(self, settings: Settings) -> "Model":
        """Give the model on the fastest engine that suits an algorithm, going by the config."""
        return self

    @property
    def requires_fast_engine(self) -> bool:
        """Whether the user asked for the fast engine by name, so that no other may stand in."""
        return False

    @property
    def engine_fingerprint(self) -> str | None:
        """This changes with all that a fast engine's draws depend on, beyond `fingerprint`."""
        return None

    @property
    def files(self) -> Sequence[Path]:
        """The program's source files."""
        return ()

    @property
    def builds(self) -> Sequence[Build]:
        return ()

    @property
    def data_names(self) -> list[str]:
        """The data that the program declares."""
        return []

    @property
    def outcomes(self) -> list[str]:
        """The data variables to which the program gives a distribution, such as `y`."""
        return self.entry.outcomes or []

    @property
    def parameters(self) -> list[str]:
        return []

    @property
    def derived(self) -> list[str]:
        """The variables that are computed from the parameters, such as generated quantities."""
        return []

    @property
    def may_never_end(self) -> bool:
        """Whether the program has a loop that data far from the usual could keep going."""
        return False

    def install(self) -> None:
        """Find or install what the library needs beyond Python's packages."""

    def require_method(self, method: str) -> None:
        """Refuse one of the library's own methods, if it lacks that or the package which has it."""

    def versions(self) -> dict[str, str]:
        """The versions of what `install` provides, for the study's provenance."""
        return {}

    def look_at(self, data: Values) -> None:
        """Show the model a dataset, in case only running on one can tell what its variables are."""

    def coordinates(self, data: Values) -> Coordinates:
        return {}

    def labels(self, names: Names, data: Values) -> Names:
        """Give the names by which a user knows these elements, such as `theta[Choate]`."""
        return labelled(names, self.coordinates(data))

    def with_labels(self, draws: Draws, data: Values) -> Draws:
        return replace(draws, names=self.labels(draws.names, data))

    def declaration(self, name: str) -> str:
        """How the program declares a variable, such as `real<lower=0> tau`."""
        return ""

    def suspects(self, variable: str | None, drift: int) -> list[str]:
        """Sentences on where in the program a disagreement with the simulator may lie.

        `drift` is 1 if the program draws the variable upwards, -1 if downwards, and otherwise 0.
        """
        return []

    def require_evidence(self, data: Values) -> None:
        """Raise `NoEvidence` if the model has none on such data, as with an improper prior."""

    def lacking_constants(self) -> dict[str, str]:
        """Map each proper prior that does not integrate to 1, in words, to its file and line."""
        return {}

    def is_scalar(self, name: str) -> bool:
        return False

    def may_be_positive(self, name: str) -> bool:
        """Whether a variable belongs on the log scale, if all its draws are positive."""
        return True

    def typed(self, values: Values, names: Sequence[str]) -> Values:
        """Convert the values that have these declared `names` to their declared types."""
        return values

    def complete_data(self, data: Values) -> Values:
        """Give the data as the program needs them. Missing or wrong data raise `UserError`."""
        return data

    def check_truth(self, truth: Values, data: Values, stored: Sequence[str]) -> None:
        """Refuse a truth that breaks the declarations, or whose `stored` variables have none."""

    def differs_when_loaded_again(self, data: Values) -> bool:
        """Whether the program draws random numbers of its own, so that each job has another."""
        return False

    def draw(self, rng: np.random.Generator, given: Values) -> tuple[Values, Values]:
        """Draw a truth and its data from the program that is the model's `simulator`."""
        raise NotImplementedError

    def read(self, file: str | None) -> Values:
        """Read the numbers in one of the model's data files, if it has that file."""
        allows_text = bool(self.entry.program) and not self.entry.stan
        return read_values(Path(file), allows_text=allows_text) if file else {}

    @cached_property
    def given_data(self) -> Values:
        """The data that every simulation starts from.

        A derived simulator takes its covariates and sizes from the observed data.
        """
        fixed = self.read(self.entry.data)
        if not self.derivation:
            return fixed
        self.data_names  # noqa: B018 (a mistake in the program is not to be blamed on the data)
        with blaming(file := self.entry.observed or self.entry.data):
            return self.complete_data(fixed | self.read(file))

    def derives(self, part: Part) -> Derivation | None:
        """Give the derivation, if there is one and it has this part."""
        return self.derivation if self.derivation and not self.derivation.refusal(part) else None

    def assumptions(self) -> list[str]:
        """Sentences on what the derivation takes for granted, which the user should know."""
        return []

    def joined(self) -> "Model":
        """Derive the model of posterior SBC, which takes new outcomes beside the observed ones."""
        raise NotImplementedError

    @property
    def is_joined(self) -> bool:
        """Whether this is the `joined` form of another model, whose derivation it shares."""
        return False

    def warm_up(self) -> None:
        """Fill the caches that a fork of this process would otherwise fill again for itself."""

    def prepare(self, cores: int, *, needs_density: bool) -> None:
        """Do the work that all of a job's fits share, before any clock starts."""

    def bind(self, data: Values, scratch: Path) -> "BoundModel":
        """Join the model to one dataset. The result may make and fill the folder `scratch`."""
        return BoundModel(self, data, scratch)

    def write_script(self, folder: Path, files: Mapping[str, str]) -> str:
        """Write the files that repeat a fit without sbcflow, and give the text of their script."""
        return ""


class BoundModel:
    def __init__(self, model: Model, data: Values, scratch: Path) -> None:
        self.model, self.data, self._scratch = model, data, scratch
        self.complaint = ""
        """The library's latest reason for refusing a point, or for giving NaN."""
        self.is_outside_bounds = False
        """Whether that reason was a parameter outside the bounds that the program declares."""
        self.script_files: dict[str, str] = {}
        """By name, the text of the files that repeat what `run` did since `keep_script`."""

    @property
    def scratch(self) -> Path:
        """A folder for temporary files. Making and removing one takes as long as a small fit."""
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        return self._scratch

    def keep_script(self, folder: Path | None) -> None:
        """Keep `script_files` from now on, and also write them to `folder` as they grow."""

    def compile(self, method: str, settings: Settings, draws: int) -> None:
        """Do any compiling that a fit by this method needs, before its clock starts."""

    def run(self, method: str, settings: Settings, draws: int, seed: int) -> Draws:
        """Run one of the library's own methods. It raises `FitFailed` if that fails.

        On a fast engine, this and the methods below may raise `EngineFailed` instead.
        """
        raise NotImplementedError

    def density(self, seed: int) -> Density:
        raise NotImplementedError

    def dropped_constant(self, points: Floats, seed: int) -> float:
        """Give what `density` leaves out of the log density, going by these points.

        It raises `NoEvidence` if the model rules that out, and `FitFailed` if only these data do.
        """
        if not self.density(seed).keeps_constants:
            raise NoEvidence("the model's log density leaves out constants.")
        return 0.0

    def check_density(self, seed: int) -> bool:
        """Refuse a `density` that cannot be trusted. False means that this dataset cannot tell."""
        return True

    def check_engine(self, truth: Values, seed: int) -> bool:
        """Compare a fast engine with the trusted one. False means that this dataset cannot tell.

        If they differ, `EngineFailed` says how, in words that follow the engine's name.
        """
        return True

    def starting_points(self, count: int, seed: int) -> Columns:
        """Draw points with a finite density, as the library does to start its algorithms."""
        raise NotImplementedError

    def gradients(self, names: Names, rows: Floats, seed: int) -> Floats:
        """The log density's gradient at each row. It raises `FitFailed` if one is refused."""
        raise NotImplementedError

    def chain_through(
        self, parameters: Values, steps: tuple[int, int], inits: Values, seed: int
    ) -> Draws:
        """Run a reversible chain for so many steps before a point, and so many after it.

        The rows are the chain's, in order, with the point among them as the library rounds it. The
        chain is tuned beforehand, from `inits` and the data, and never from the point.
        """
        raise NotImplementedError

    def log_density(self, names: Names, rows: Floats, seed: int) -> Floats:
        """The log density with its Jacobian at each row of constrained values.

        It is NaN at the first row that the model refuses, and may be at those after it.
        """
        raise NotImplementedError

    def will_need_density(self, names: Names, row: Floats) -> None:
        """Announce a point, in case it is cheaper to evaluate it along with others."""

    def variables_at(self, parameters: Values, seed: int) -> Columns:
        """Compute every variable at one point. Parameters that are not given get random values."""
        raise NotImplementedError

    def derive(self, variable: str, names: Names, rows: Floats, seed: int) -> Columns:
        """Compute a derived variable, and maybe others, at each row of parameter values."""
        raise NotImplementedError

    def derived_log_lik(self, names: Names, rows: Floats) -> Floats | None:
        """The derived pointwise log-likelihood, if any. A joined model's is of its new outcomes."""
        if not (derivation := self.model.derives("log_lik")):
            return None
        new = derivation.new_outcomes if self.model.is_joined else {}
        return derivation.log_lik(
            names, rows, self.data | {k: self.data[v] for k, v in new.items()}
        )

    def explain_nan(self, names: Names, rows: Floats, seed: int) -> None:
        """Set `complaint` to the reason why draws at these rows hold NaN, if there is one."""
