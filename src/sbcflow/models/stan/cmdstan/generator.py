"""Run a Stan program that has no parameters, and draws everything in its generated quantities."""

import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from sbcflow.core.errors import FitFailed, UserError
from sbcflow.core.variables import tidy_dict
from sbcflow.models.stan.cmdstan.console import complaint_in
from sbcflow.models.stan.cmdstan.program import Program
from sbcflow.models.stan.cmdstan.session import ONE_DRAW, Session
from sbcflow.models.stan.declared import conform_values, outputs

_parse_header = lru_cache(maxsize=4)(stanio.parse_header)


def generate(program: Program, data: dict[str, Any], seed: int) -> dict[str, Any]:
    """Draw each of the program's variables once, and give it in its declared type."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            session = Session(program, data, Path(folder))
            output = session.run(ONE_DRAW, Path(folder, "one.csv"), seed)
            (row,) = output.table().rows
        except FitFailed as failure:
            raise UserError(str(failure)) from None
        # Stan writes NaN for a draw whose generated quantities raised, and goes on.
        if complaint := complaint_in(output.console()):
            raise UserError(complaint)

    declared = outputs(program.declarations)
    written = stanio.stan_variables(_parse_header(output.header), row)
    drawn = {name: value for name, value in written.items() if name in declared}
    # Stan writes nothing for an empty container.
    values = dict.fromkeys(declared, np.empty(0)) | tidy_dict(drawn, "the draw")
    return conform_values(values, declared)
