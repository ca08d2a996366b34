"""One form of a Stan program joined to one dataset, on which stanli runs Stan's algorithms."""

import ctypes
import re
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from sbcflow.core.errors import EngineFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names, columns_by_variable, variable_of
from sbcflow.models.model import Columns
from sbcflow.models.stan.cmdstan.csv_files import element_names
from sbcflow.models.stan.methods import stan_seed
from sbcflow.models.stan.stanli import watchdog
from sbcflow.models.stan.stanli.interpreted import Interpreted
from sbcflow.models.stan.stanli.library import FixedParamOptions, Log, ModelOptions, library
from sbcflow.models.stan.syntax.rewrites import UNCONSTRAINED_PREFIX

# A call hangs once it is silent for these seconds and `_SLACK` times as long as its gradients need.
_SECONDS_TO_BIND, _LEAST_SECONDS, _SLACK = 30.0, 5.0, 10
_NO_REASON = re.compile(
    r"Rejecting |Error evaluating the log prob|Iteration: |Elapsed Time|[\d.e-]+ seconds"
)
_logged: list[bytes] = []
_LOG = Log(lambda _level, line, _user: _logged.append(line))


def address(array: Floats | None) -> int | None:
    return None if array is None else array.ctypes.data


def _addresses(rows: Floats) -> range:
    start, step = rows.ctypes.data, rows.strides[0] or 1
    return range(start, start + len(rows) * step, step)


@lru_cache(maxsize=8)
def _as_declared(written: Names, parameters: Names) -> tuple[Names, list[int]]:
    """List the user's own variables among the written ones, in their order, and their columns."""
    own = {name: i for i, name in enumerate(written) if not name.startswith(UNCONSTRAINED_PREFIX)}
    place = {variable: i for i, variable in enumerate(columns_by_variable(parameters))}
    names = tuple(sorted(own, key=lambda name: place.get(variable_of(name), len(place))))
    return names, [own[name] for name in names]


class Binding:
    """Whatever stanli refuses here raises `EngineFailed`, so that CmdStan has the last word."""

    def __init__(
        self, program: Interpreted, data_json: bytes, seed: int, *, may_be_empty: bool = False
    ) -> None:
        """As in CmdStan, `seed` gives the random numbers of the transformed data."""
        self.program, self.seed, self._library = program, seed, library()
        self._error = ctypes.create_string_buffer(2048)
        mir, options = program.mir(()).encode(), ctypes.byref(ModelOptions(seed=stan_seed(seed)))
        with watchdog.ending_after(_SECONDS_TO_BIND):
            self._handle = self._library.stanli_model_new_with_opts(
                mir, data_json, options, self._error, len(self._error)
            )
            if not self._handle:
                raise EngineFailed(self._complaint)
            self.size: int = self._library.stanli_n_unconstrained(self._handle)
            if not (self.size or may_be_empty):
                raise EngineFailed("it finds no parameters")
            # The first gradient also loads and allocates, which may take a thousand times as long.
            self._gradient_seconds = min(self._time_a_gradient() for _ in range(2))

    def _time_a_gradient(self) -> float:
        origin, start = np.zeros((1, self.size)), time.perf_counter()
        self._evaluate(origin, np.empty_like(origin))
        return time.perf_counter() - start

    def __del__(self) -> None:
        if handle := getattr(self, "_handle", None):
            self._library.stanli_model_free(handle)

    @property
    def _complaint(self) -> str:
        return " ".join(self._error.value.decode(errors="replace").split())

    @property
    def depends_on_seed(self) -> bool:
        return bool(self._library.stanli_transformed_data_rng(self._handle))

    @property
    def has_slow_parts(self) -> bool:
        """Whether stanli interprets a part of the program that it could not make a graph of."""
        return bool(self._library.stanli_warnings(self._handle))

    def _names(self, count: Any, name: Any) -> Names:
        places = range(count(self._handle))
        return element_names(b",".join(map(name, repeat(self._handle), places)).decode())

    @cached_property
    def _parameter_names(self) -> Names:
        stanli = self._library
        return self._names(stanli.stanli_n_constrained, stanli.stanli_constrained_name)

    @cached_property
    def parameter_names(self) -> Names:
        """The names of the parameters' elements, as they were before any rewrite renamed them."""
        return tuple(name.removeprefix(UNCONSTRAINED_PREFIX) for name in self._parameter_names)

    @cached_property
    def names(self) -> Names:
        """The names of the columns that each method writes."""
        stanli = self._library
        written = self._names(stanli.stanli_wa_n_columns, stanli.stanli_wa_column_name)
        return written or self._parameter_names

    def variables(self, rows: Floats) -> Columns:
        """Take the columns that a rewrite has added out of some rows that a method has written."""
        if self.parameter_names == self._parameter_names:
            return self.names, rows
        names, columns = _as_declared(self.names, self.parameter_names)
        return names, rows[..., columns]

    def watched(
        self, gradients: float, least_seconds: float = _LEAST_SECONDS
    ) -> AbstractContextManager[None]:
        """Guard work that may take so many gradients without a sign of life."""
        return watchdog.ending_after(least_seconds + _SLACK * gradients * self._gradient_seconds)

    def call(self, function: str, *arguments: Any, allowing: int = 0) -> int:
        """Call one of stanli's functions that take this binding first and report an error last.

        Its status is returned if that is 0 or the one that is allowed.
        """
        run = getattr(self._library, f"stanli_{function}")
        self._error.value = b""
        status = run(self._handle, *arguments, self._error, len(self._error))
        if status not in (0, allowing):
            raise EngineFailed(self._complaint)
        return status

    def serve(self, service: str, *arguments: Any, poll: Any = watchdog.SIGN_OF_LIFE) -> str:
        """Run one of Stan's services, and give what it would have written to a console."""
        _logged.clear()
        self.call(service, *arguments, _LOG, None, poll, None, None)
        return b"\n".join(_logged).decode(errors="replace")

    def _evaluate(self, points: Floats, slopes: Floats | None) -> Floats:
        points, values = np.ascontiguousarray(points), np.empty(len(points))
        # With no place for the gradient, stanli computes only the value.
        places = repeat(None) if slopes is None else _addresses(slopes)
        arguments = (repeat(self._handle), _addresses(points), _addresses(values), places)
        is_refused = np.fromiter(map(self._library.stanli_grad, *arguments), bool, len(points))
        values[is_refused] = np.nan
        return values

    def densities(self, points: Floats, slopes: Floats | None = None) -> Floats:
        """The log density at each unconstrained point, or NaN where the program refuses it.

        The gradients are written to `slopes`, if that is given.
        """
        with self.watched(len(points)):
            return self._evaluate(points, slopes)

    def density(self, point: Floats) -> float:
        """The log density at one point. If the program refuses it, the error has its reason."""
        if np.isnan(density := self.densities(point[None])[0]):
            # Only a service that tries to start from the point tells why.
            with suppress(EngineFailed):
                self.variables_at(point, self.seed)
            raise EngineFailed(self.reason or "The density is not a number.")
        return density

    @property
    def reason(self) -> str:
        """Why Stan refused the last service's point or its generated quantities, if it did."""
        said = (line.decode(errors="replace").strip() for line in _logged)
        return next((line for line in said if line and not _NO_REASON.match(line)), "")

    def coordinates(self, rows: Floats) -> Floats:
        """Give the points of written rows, for a form none of whose parameters has a constraint."""
        columns = np.arange(self.size, dtype=float)[None]
        order = self.unconstrain(one_draw(shaped(self._parameter_names, columns), 0))
        return rows[:, order.astype(int)]

    def unconstrain(self, parameters: Mapping[str, Any]) -> Floats:
        """Turn a value for each parameter into a point on the unconstrained scale."""
        point, with_elements = np.empty(self.size), columns_by_variable(self._parameter_names)
        given: dict[str, Any] = {}
        for name in self.program.parameters:
            original = name.removeprefix(UNCONSTRAINED_PREFIX)
            if name not in with_elements:
                given[name] = []
            elif name in parameters or original in parameters:
                given[name] = parameters.get(name, parameters.get(original))
        self.call("unconstrain_inits", values_as_json(given).encode(), address(point))
        return point

    def constrain(self, point: Floats) -> Floats:
        """Give the parameters' values at a point, in the order of `parameter_names`."""
        point, row = np.ascontiguousarray(point), np.empty(len(self.parameter_names))
        with self.watched(1):
            if self._library.stanli_constrain(self._handle, address(point), address(row)):
                raise EngineFailed("it refuses a point")
        return row

    def variables_at(self, point: Floats, seed: int) -> Columns:
        """Compute every variable at a point, with the random numbers that CmdStan would take."""
        point, row = np.ascontiguousarray(point), np.empty(len(self.names))
        options = FixedParamOptions(seed=stan_seed(seed), chains=1, samples=1, init=address(point))
        with self.watched(1):
            self.serve("fixed_param", ctypes.byref(options), address(row), None)
        return self.variables(row)
