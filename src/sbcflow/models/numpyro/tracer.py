"""Find the compiled form of the user's NumPyro model that takes a dataset, or make one."""

import copy
import inspect
import os
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.records import fingerprint
from sbcflow.core.usercode import UserFile
from sbcflow.models.embedded.compiled import Given, Traced, keep
from sbcflow.models.embedded.outline import coordinates_of
from sbcflow.models.model import Values
from sbcflow.models.numpyro.compiled import CompiledNumpyro, in_double_precision, sites_of


def _keep_to_the_jobs_cores() -> None:
    """Snakemake tells a job its cores in `OMP_NUM_THREADS`, and JAX would take all there are."""
    if cores := os.environ.get("OMP_NUM_THREADS"):
        os.environ.setdefault("PJRT_NPROC", cores)
        jax.config.update("jax_cpu_enable_async_dispatch", False)


class NumpyroTracer:
    @in_double_precision
    def __init__(self, load: Callable[[], UserFile]) -> None:
        _keep_to_the_jobs_cores()
        self._file = load()
        if not callable(function := self._file.module.model):
            raise UserError(f"{self._file.path}: `model` must be a function, not {function!r:.60}.")
        self._arguments = inspect.signature(function).parameters
        self._traced_keys: dict[Hashable, list[str]] = {}
        self._compiled: dict[Hashable, CompiledNumpyro] = {}

    def takes(self, name: str) -> bool:
        kinds = (argument.kind for argument in self._arguments.values())
        return name in self._arguments or inspect.Parameter.VAR_KEYWORD in kinds

    def _function(self, constants: Values) -> Callable[[Values], None]:
        def model(inputs: Values) -> None:
            with self._file.raising(UserError, f"{self._file.path}: model()"):
                self._file.module.model(**copy.deepcopy(constants), **inputs)

        return model

    def _can_trace(self, data: Values, keys: list[str]) -> bool:
        constants = {k: v for k, v in data.items() if k not in keys}
        try:
            sites_of(self._function(constants), {k: data[k] for k in keys}, self._file.path)
        except UserError:
            return False
        return True

    def _keys_to_trace(self, data: Values) -> list[str]:
        """JAX must see the value of a size, or of what goes to NumPy, and compiles for each."""
        numbers = [k for k, v in data.items() if isinstance(v, np.ndarray | float | int)]
        keys = [key for key in numbers if not isinstance(data[key], int)]
        if not self._can_trace(data, keys):
            keys = []
        for key in numbers:
            if key not in keys and self._can_trace(data, [*keys, key]):
                keys.append(key)
        return keys

    @in_double_precision
    def trace(self, data: Values, *, is_joined: bool) -> Traced:
        labels = {name: value for name, value in data.items() if isinstance(value, list)}
        data = {name: value for name, value in data.items() if self.takes(name)}
        kinds = tuple((k, np.shape(v), np.asarray(v).dtype) for k, v in sorted(data.items()))
        if kinds not in self._traced_keys:
            self._traced_keys[kinds] = self._keys_to_trace(data)
        inputs = {key: data[key] for key in self._traced_keys[kinds]}
        constants = {k: v for k, v in data.items() if k not in inputs}
        key = (kinds, fingerprint(constants), is_joined)
        if (compiled := self._compiled.get(key)) is None:
            model = self._function(constants)
            compiled = CompiledNumpyro(model, inputs, self._file.path, is_joined)
            keep(self._compiled, key, compiled)
        observed = compiled.observed(inputs)
        given = Given(inputs, observed, observed if is_joined else {})
        dims, coords = (
            compiled.sites.plates | self._in_file("dims"),
            labels | self._in_file("coords"),
        )
        return Traced(compiled, given, coordinates_of(compiled.outline, observed, dims, coords))

    def _in_file(self, name: str) -> dict[str, Any]:
        """The file may name axes in `dims`, and label them in `coords`, as ArviZ takes those."""
        found = getattr(self._file.module, name, None)
        return found if isinstance(found, dict) else {}
