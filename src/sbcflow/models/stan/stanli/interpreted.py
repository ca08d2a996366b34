"""One form of a Stan program as stanli's interpreter runs it, before it has data."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache

import stanli

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import EngineFailed
from sbcflow.models.stan.stanli.forms import Form
from sbcflow.models.stan.syntax import queries, rewrites
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.source import whole_program

_REWRITES: dict[Form, Callable[[str], str]] = {
    Form.WITH_CONSTANTS: lambda code: rewrites.with_floors(rewrites.with_constants(code)),
    Form.WITHOUT_JACOBIAN: rewrites.without_jacobian,
}


def rewritten(entry: ModelEntry, form: Form) -> str:
    """Write the program that stanli is given, or raise `EngineFailed` if that cannot be done."""
    code = whole_program(entry)
    try:
        code = _REWRITES[form](code) if form in _REWRITES else code
    except CannotRewrite as error:
        raise EngineFailed(f"the program cannot be rewritten for it: {error}") from None
    with suppress(CannotRewrite):  # stanli may well run the program without these
        code = rewrites.with_definitions(rewrites.without_printing(code))
        code = rewrites.with_truncations_written_out(code)
    return code


@lru_cache(maxsize=256)
def translated(code: str) -> str:
    """Translate a program for stanli. Jobs that start warm find this done."""
    mir: str = stanli.stan_to_mir(code)
    return mir


class Interpreted:
    def __init__(self, entry: ModelEntry, form: Form = Form.AS_WRITTEN) -> None:
        if entry.user_header:
            raise EngineFailed("it cannot run the C++ of `user_header`")
        self.code = rewritten(entry, form)
        self.keeps_constants = not queries.drops_constants(self.code)
        """stanli always sets `propto=True`, under which `~` and `_lupdf` drop constant terms."""
        self.is_random = queries.draws_random_numbers(self.code)
        self.parameters = queries.parameters(self.code)
        self.mir = cache(self._mir)
        self.mir(())

    def _mir(self, without: tuple[str, ...]) -> str:
        """Translate the program for stanli, up to the first of the blocks in `without`."""
        try:
            return translated(rewrites.up_to(self.code, without) if without else self.code)
        except (RuntimeError, CannotRewrite) as error:
            raise EngineFailed(" ".join(str(error).split())) from None
