"""A Stan program as stanli's interpreter runs it, before it has data."""

import re
from functools import cache
from pathlib import Path

import stanli

from sbcflow.config.study import Model
from sbcflow.errors import UserError
from sbcflow.stan import sources
from sbcflow.stan.includes import readable_includes

_NOT_CODE = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)


def _code(text: str) -> str:
    """With blanks in place of comments and strings."""
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)


class Interpreted:
    def __init__(self, model: Model) -> None:
        assert model.stan is not None
        self.path, self._model = model.stan, model
        if model.user_header:
            raise self.refusal("cannot run the C++ of `user_header`.")
        self._text = sources.read_code(Path(model.stan))
        code = _code("\n".join(map(sources.read_code, sources.source_files(model))))
        self.keeps_constants = not re.search(r"~|_lup[dm]f\b", code)
        """stanli has only `propto=True`, under which those forms drop constant terms."""
        self.is_random = bool(re.search(r"_rng\b", code))
        self.mir = cache(self._mir)
        self.mir(())

    def _mir(self, without: tuple[str, ...]) -> str:
        """stanli's form of the program, up to the first of the blocks in `without`."""
        code = _code(self._text)
        found = (re.search(rf"\b{block.replace(' ', r'\s+')}\s*{{", code) for block in without)
        end = min((block.start() for block in found if block), default=None)
        try:
            with readable_includes(self._model) as (folders, _):
                return stanli.stan_to_mir(self._text[:end], folders)
        except RuntimeError as error:
            raise self.refusal(f"cannot run it: {error}") from None

    def refusal(self, cause: str) -> UserError:
        return UserError(
            f"{self.path}: stanli, which gives Python its log density, "
            f"{' '.join(cause.split())[:500]}\nThis is no fault of the model or the algorithm. "
            "Give this model only algorithms that need no density in Python, such as Stan's own."
        )
