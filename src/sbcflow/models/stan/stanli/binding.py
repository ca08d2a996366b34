"""One form of a Stan program joined to one dataset, on which stanli runs Stan's algorithms."""

import ctypes
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from sbcflow.core.errors import EngineFailed
from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names
from sbcflow.models.model import Values
from sbcflow.models.stan.cmdstan.csv_files import element_names
from sbcflow.models.stan.methods import stan_seed
from sbcflow.models.stan.stanli import watchdog
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.interpreted import Interpreted
from sbcflow.models.stan.stanli.library import FixedParamOptions, Log, ModelOptions, library

# A call hangs once it is silent for these seconds and `_SLACK` times as long as its gradients need.
_SECONDS_TO_BIND, _LEAST_SECONDS, _SLACK = 30.0, 5.0, 10
_logged: list[bytes] = []
_LOG = Log(lambda _level, line, _user: _logged.append(line))


def address(array: Floats | None) -> int | None:
    return None if array is None else array.ctypes.data


def _addresses(rows: Floats) -> range:
    start, step = rows.ctypes.data, rows.strides[0] or 1
    return range(start, start + len(rows) * step, step)


class Binding:
    """Whatever stanli refuses here raises `EngineFailed`, so that CmdStan has the last word."""

    def __init__(self, program: Interpreted, data_json: bytes, seed: int) -> None:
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
            if not self.size:
                raise EngineFailed("it finds no parameters")
            # The first gradient also loads and allocates, which may take a thousand times as long.
            self._gradient_seconds = min(self._time_a_gradient() for _ in range(2))

    def _time_a_gradient(self) -> float:
        origin, start = np.zeros((1, self.size)), time.thread_time()
        self._evaluate(origin, None)
        return time.thread_time() - start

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
    def slow_parts(self) -> str:
        """stanli's note on any part of the program that it could not turn into a graph."""
        return (self._library.stanli_warnings(self._handle) or b"").decode(errors="replace")

    def _names(self, count: Any, name: Any) -> Names:
        places = range(count(self._handle))
        return element_names(b",".join(map(name, repeat(self._handle), places)).decode())

    @cached_property
    def parameter_names(self) -> Names:
        stanli = self._library
        return self._names(stanli.stanli_n_constrained, stanli.stanli_constrained_name)

    @cached_property
    def names(self) -> Names:
        """The names of the columns that each method writes."""
        written = self._names(
            self._library.stanli_wa_n_columns, self._library.stanli_wa_column_name
        )
        return written or self.parameter_names

    def columns(self, names: Names) -> list[int]:
        """Find the columns that have these names."""
        place = {name: column for column, name in enumerate(self.names)}
        return [place[name] for name in names]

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
        unwanted = np.empty(self.size)
        places = repeat(address(unwanted)) if slopes is None else _addresses(slopes)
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

    def unconstrain(self, parameters: Mapping[str, Any]) -> Floats:
        """Turn a value for each parameter into a point on the unconstrained scale."""
        point = np.empty(self.size)
        self.call("unconstrain_inits", values_as_json(parameters).encode(), address(point))
        return point

    def constrain(self, point: Floats) -> Floats:
        """Give the parameters' values at a point, in the order of `parameter_names`."""
        point, row = np.ascontiguousarray(point), np.empty(len(self.parameter_names))
        with self.watched(1):
            if self._library.stanli_constrain(self._handle, address(point), address(row)):
                raise EngineFailed("it refuses a point")
        return row

    def variables_at(self, point: Floats, seed: int) -> Floats:
        """Compute every column at a point, with the random numbers that CmdStan would take."""
        point, row = np.ascontiguousarray(point), np.empty(len(self.names))
        options = FixedParamOptions(seed=stan_seed(seed), chains=1, samples=1, init=address(point))
        with self.watched(1):
            self.serve("fixed_param", ctypes.byref(options), address(row), None)
        return row


class Bindings:
    """The forms of a program on one dataset, each of which is bound when it is first needed."""

    def __init__(
        self, program_in: Callable[[Form], Interpreted], parameters: list[str], data: Values
    ) -> None:
        self._program_in, self.parameters = program_in, parameters
        self._data_json = values_as_json(data).encode()
        self._bound: dict[str, Binding] = {}

    def of(self, form: Form, seed: int) -> Binding:
        program = self._program_in(form)
        known = self._bound.get(program.code)
        if known is None or (known.seed != seed and known.depends_on_seed):
            known = self._bound[program.code] = Binding(program, self._data_json, seed)
        return known

    def point_of(self, form: Form, values: Mapping[str, Any], seed: int) -> Floats:
        """Unconstrain the parameters among some values. Every form has the same such point."""
        given = {name: values[name] for name in self.parameters if name in values}
        return self.of(form.with_jacobian, seed).unconstrain(given)

    def points_of(self, form: Form, names: Names, rows: Floats, seed: int) -> Floats:
        """Unconstrain the parameters in each row."""
        values = shaped(names, rows, self.parameters)
        return np.array([self.point_of(form, one_draw(values, i), seed) for i in range(len(rows))])
