"""The forms of a Stan program on one dataset, each of which is bound when it is first needed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sbcflow.core.shapes import one_draw, shaped
from sbcflow.core.values.files import values_as_json
from sbcflow.core.variables import Floats, Names
from sbcflow.models.model import Values
from sbcflow.models.stan.stanli.binding import Binding
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.stanli.interpreted import Interpreted


class Bindings:
    def __init__(
        self, program_in: Callable[[Form], Interpreted], parameters: list[str], data: Values
    ) -> None:
        self._program_in, self.parameters = program_in, parameters
        self._data_json = values_as_json(data).encode()
        self._bound: dict[str, Binding] = {}
        self._kept_seed: int | None = None

    def keep_transformed_data(self, seed: int) -> None:
        """From now on, draw any random transformed data with this seed, whatever a method's is."""
        self._kept_seed = seed

    def of(self, form: Form, seed: int) -> Binding:
        program = self._program_in(form)
        seed = seed if self._kept_seed is None else self._kept_seed
        known = self._bound.get(program.code)
        if known is None or (known.seed != seed and known.depends_on_seed):
            known = self._bound[program.code] = Binding(program, self._data_json, seed)
        return known

    def point_of(self, form: Form, values: Mapping[str, Any], seed: int) -> Floats:
        """Unconstrain the parameters among some values. Every form has the same such point."""
        return self.of(form.with_jacobian, seed).unconstrain(values)

    def points_of(self, form: Form, names: Names, rows: Floats, seed: int) -> Floats:
        """Unconstrain the parameters in each row."""
        values = shaped(names, rows, self.parameters)
        return np.array([self.point_of(form, one_draw(values, i), seed) for i in range(len(rows))])
