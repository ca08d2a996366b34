"""The definition of a study's config, apart from the settings of its algorithms."""

from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, TypeAdapter, field_validator, model_validator

from sbcflow.config.compiler_options import tidy_cpp_options, tidy_stanc_options
from sbcflow.config.fields import File, FileOrFolder, Name, OneOrMore, Section
from sbcflow.config.resources import Resources

MAX_FITS = 10_000_000
MAX_CELLS = 10_000
_DERIVED_PROGRAMS = ("prior.stan", "replicate.stan", "log_lik.stan", "joined.stan")
# The default caps of `simulations: auto`. Posterior SBC has only its reference's draws as truths.
_AUTO_CAP, _POSTERIOR_AUTO_CAP = 5_000, 1_000


class ModelEntry(Section):
    stan: File | None = None
    """The Stan program. The methods `python` and `exact` can do without one."""
    pymc: File | None = None
    """In place of `stan`: a Python file whose `model(data)` returns a PyMC or Bambi model."""
    numpyro: File | None = None
    """In place of `stan`: a Python file whose `model` is a NumPyro function of the data."""
    simulator: FileOrFolder | None = None
    """A Python file with `simulate`, a Stan program, or a folder of datasets; or else derived."""
    functions: File | None = None
    """For a simulator that is not Python: a Python file with `log_likelihood` and the like."""
    taken_over: Annotated[list[File], OneOrMore] = []
    """Your own copies of derived programs, such as `prior.stan`, to use in their place."""
    data: File | None = None
    """Fixed data that every dataset has, such as covariates: CmdStan's JSON, or R dump."""
    outcomes: Annotated[list[str], OneOrMore] | None = None
    """The data that every simulation must draw anew. By default, those that the program models."""
    unused: Annotated[list[str], OneOrMore] = []
    """Data of which the program may read only a part, or nothing, and still pass."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for `simulate`, or data for a Stan simulator."""
    depends: Annotated[list[FileOrFolder], OneOrMore] = []
    """Files and folders that the model's code reads through a C library or another program."""
    variables: Annotated[list[str], Field(min_length=1), OneOrMore] | None = None
    """The variables to store and rank. By default, everything in truth."""
    datasets: Name | None = None
    """Models with the same label and simulator get the same datasets. By default, the name."""
    observed: File | None = None
    """An observed dataset, in the form of `data`. Every algorithm of the model is fitted to it."""
    held_out: File | None = None
    """A second observed dataset, on which the fits to `observed` are scored."""
    predictor: str | None = None
    """A variable of the observed data, over which the predictions are drawn as bands."""
    seeds: int = Field(default=5, ge=1, le=100)
    """How often each approximation is fitted to the observed data, each time from another seed."""
    reference: bool | str = True
    """The algorithm that gives the true posterior, or false. True is `exact`, or else long NUTS."""
    reference_model: Name | None = None
    """Take the reference of this other form of the model, which has the same observed data."""
    log_density: bool = True
    """Also rank the program's log density, where truth covers all its parameters."""
    engine: Literal["auto", "cmdstan", "stanli"] = "auto"
    """What runs Stan's algorithms. `auto` takes stanli, in this process, wherever it can."""
    stanc_options: dict[str, bool | int | str | list[str]] = {}
    """Options for Stan's compiler, as in CmdStanPy: `{O1: true, include-paths: [lib]}`."""
    cpp_options: dict[str, bool | int | str] = {}
    """Variables for CmdStan's makefile, in upper or lower case: `{STAN_THREADS: true}`."""
    user_header: File | None = None
    """A C++ header that defines functions which the Stan program only declares."""

    @property
    def program(self) -> str | None:
        """The file that defines the model, in whichever library."""
        return self.stan or self.pymc or self.numpyro

    @property
    def simulator_kind(self) -> Literal["derived", "python", "program", "folder"]:
        """Whether the simulator is derived, a Python file, another program, or a folder."""
        if self.simulator is None:
            return "derived"
        if Path(self.simulator).is_dir():
            return "folder"
        return "program" if self.simulator.endswith(".stan") else "python"

    @property
    def python_file(self) -> Path | None:
        """The file that has `simulate`, `log_likelihood` and the model's other functions."""
        name = self.simulator if self.simulator_kind == "python" else self.functions
        return Path(name) if name else None

    @model_validator(mode="after")
    def _keys_suit_the_library(self) -> Self:
        named = [key for key in ("stan", "pymc", "numpyro") if getattr(self, key)]
        if len(named) > 1:
            raise ValueError(f"give `{named[0]}` or `{named[1]}`, not both: each needs an entry.")
        for key in ("taken_over", "stanc_options", "cpp_options", "user_header"):
            if named and not self.stan and getattr(self, key):
                raise ValueError(f"`{key}` is for Stan, and does not go with `{named[0]}`.")
        return self

    @model_validator(mode="after")
    def _can_be_derived(self) -> Self:
        if self.simulator and self.taken_over:
            raise ValueError("`taken_over` is for a derived simulator: leave out `simulator`.")
        if not self.simulator and not (self.program and (self.observed or self.data)):
            raise ValueError(
                "give a `simulator`; or `stan` and `observed`, from which one is derived. "
                "`pymc` or `numpyro` can take the place of `stan`."
            )
        names = [Path(file).name for file in self.taken_over]
        if not {*names} <= {*_DERIVED_PROGRAMS} or len({*names}) < len(names):
            choices = ", ".join(_DERIVED_PROGRAMS)
            raise ValueError(f"`taken_over` takes at most one file of each name: {choices}.")
        return self

    @model_validator(mode="after")
    def _keys_suit_the_simulator(self) -> Self:
        if self.simulator_kind == "python" and self.functions:
            raise ValueError("a Python simulator holds its own functions: leave out `functions`.")
        if self.simulator_kind == "program" and not self.stan:
            raise ValueError("a Stan simulator needs `stan`, which tells its truth from its data.")
        if self.engine != "auto" and not self.stan:
            raise ValueError("`engine` needs `stan`, the program that it is to run.")
        if self.simulator_kind == "folder" and self.options:
            raise ValueError("a folder of datasets takes no `options`.")
        for key in ("held_out", "predictor", "seeds", "reference", "reference_model"):
            if not self.observed and getattr(self, key) != ModelEntry.model_fields[key].default:
                raise ValueError(f"`{key}` needs `observed`, the file of an observed dataset.")
        if self.reference_model and self.reference is not True:
            raise ValueError("give `reference` or `reference_model`, not both.")
        return self

    _tidy_stanc_options = field_validator("stanc_options")(tidy_stanc_options)
    _tidy_cpp_options = field_validator("cpp_options")(tidy_cpp_options)


class Block(Section):
    models: Annotated[list[Name], OneOrMore] = []
    """Names from `models`. A block has either this or `between`."""
    between: Annotated[list[Name], OneOrMore] = []
    """Two or more names from `models`, whose Bayes factors are to be calibrated."""
    algorithms: Annotated[list[Name], Field(min_length=1), OneOrMore]
    """Built-in names, or names from `algorithms`."""
    N: Annotated[list[Annotated[int, Field(ge=0, le=100_000_000)]], OneOrMore] = []
    """The sizes of one dataset. Leave it out for a model that has no size."""
    simulations: Annotated[int, Field(ge=1, le=MAX_FITS)] | Literal["auto"]
    """Datasets for each cell; a `pass` needs 100. `auto` adds more until `tolerance` is settled."""
    max_simulations: int | None = Field(default=None, ge=1, le=MAX_FITS)
    """The cap of `simulations: auto`. By default 5,000, and for posterior SBC 1,000."""
    posterior: bool = False
    """Posterior SBC, given each model's `observed` data, in cells named `<model>.posterior`."""

    @property
    def most_simulations(self) -> int:
        if self.simulations != "auto":
            return self.simulations
        return self.max_simulations or (_POSTERIOR_AUTO_CAP if self.posterior else _AUTO_CAP)

    @field_validator("simulations", mode="before")
    @classmethod
    def _auto_is_the_only_word(cls, given: Any) -> Any:
        if isinstance(given, str) and given != "auto" and not given.isdecimal():
            raise ValueError(f"must be 'auto' or a whole number from 1 up, but is {given!r:.60}.")
        return given

    @model_validator(mode="after")
    def _has_models(self) -> Self:
        if bool(self.models) == bool(self.between):
            raise ValueError("give either `models`, or `between` to calibrate Bayes factors.")
        if self.between and not 1 < len(self.between) == len({*self.between}):
            raise ValueError("`between` needs two or more models, each named once.")
        if self.between and self.posterior:
            raise ValueError("`between` draws from the models' priors: leave out `posterior`.")
        if self.between and self.simulations == "auto":
            raise ValueError("`between` needs a number of `simulations`, and not auto.")
        return self

    @model_validator(mode="after")
    def _only_auto_has_a_cap(self) -> Self:
        if self.max_simulations and self.simulations != "auto":
            raise ValueError("`max_simulations` needs `simulations: auto`.")
        return self


class Study(Section):
    name: Name
    """Results go to `results/<name>/`."""
    seed: int = 1
    """Every random number derives from this."""
    models: dict[Name, ModelEntry] = Field(min_length=1)
    """Models by name."""
    algorithms: dict[Name, dict[str, JsonValue]] = {}
    """Algorithms by name: each has a `method` and any of its settings, and perhaps a `sweep`."""
    grid: Annotated[list[Block], Field(min_length=1), OneOrMore]
    """Blocks, each a full cross of its models, algorithms and N."""
    rank_draws: int = Field(default=99, ge=9, le=9_999)
    """How many draws of each fit the truth is ranked among."""
    alpha: float = Field(default=0.05, ge=1e-12, le=0.5)
    """The chance that a correct cell fails."""
    tolerance: float = Field(default=0.05, gt=0, lt=1)
    """The error that you can live with in the coverage of any interval, one-sided or central."""
    timeout: PositiveFloat | None = None
    """Seconds for one fit, with its retries and diagnostics."""
    batch_size: int | Literal["auto"] = "auto"
    """Fits in one job. `auto` shares each cell among the cores; 1 gives a job per dataset."""
    stop_early: bool = False
    """Stop fitting a cell once it has clearly failed."""
    model_check: bool | int = True
    """Test each program against its simulator: true, false, or a number of simulations."""
    strict: bool = False
    """`--strict` sets this. A cell then stops early only on evidence enough for the whole study."""
    resources: Resources = Resources()
    """What jobs ask of a cluster."""

    @cached_property
    def stopping_level(self) -> float:
        """The p-value at which a cell stops early.

        A cell that stops gathers no more evidence. So under `strict` it goes on until it would
        fail even after the correction for all the study's cells.
        """
        if not self.strict:
            return self.alpha
        cells: set[tuple[str, str, int | None, bool]] = set()
        for block in self.grid:
            sizes: list[int | None] = [*block.N] or [None]
            models = ["+".join(block.between)] if block.between else block.models
            cells.update(product(models, block.algorithms, sizes, [block.posterior]))
        return self.alpha / len(cells)

    @field_validator("model_check", mode="before")
    @classmethod
    def _switch_or_count(cls, given: Any) -> Any:
        if isinstance(given, bool) or str(given).lower() in ("yes", "no", "on", "off"):
            return TypeAdapter(bool).validate_python(given)
        if not (str(given).isdecimal() and 0 < int(given) <= MAX_FITS):
            raise ValueError(f"must be true, false or from 1 to {MAX_FITS:,}, but is {given!r}.")
        return int(given)

    @field_validator("batch_size", mode="before")
    @classmethod
    def _auto_or_positive(cls, size: Any) -> Any:
        if size != "auto" and not (str(size).isdecimal() and int(size) > 0):
            raise ValueError(f"must be 'auto' or a whole number from 1 up, but is {size!r}.")
        return size
