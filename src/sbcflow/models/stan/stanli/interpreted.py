"""A Stan program as stanli's interpreter runs it, before it has data."""

import re
from functools import cache
from pathlib import Path

import stanli

from sbcflow.config.study import ModelEntry
from sbcflow.core.errors import UserError
from sbcflow.models.stan import sources, statements


class Interpreted:
    def __init__(self, entry: ModelEntry) -> None:
        assert entry.stan is not None
        self.path, self._entry = entry.stan, entry
        if entry.user_header:
            raise self.refusal("cannot run the C++ of `user_header`.")
        self._text = sources.read_code(Path(entry.stan))
        code = statements.code_of(entry)
        self.keeps_constants = not re.search(r"~|_lup[dm]f\b", code)
        """stanli always sets `propto=True`, under which `~` and `_lupdf` drop constant terms."""
        self.is_random = bool(re.search(r"_rng\b", code))
        self.mir = cache(self._mir)
        self.mir(())

    def _mir(self, without: tuple[str, ...]) -> str:
        """Translate the program for stanli, up to the first of the blocks in `without`."""
        code = statements.without_comments(self._text)
        found = (re.search(rf"\b{block.replace(' ', r'\s+')}\s*{{", code) for block in without)
        end = min((block.start() for block in found if block), default=None)
        try:
            with sources.copied_includes(self._entry) as folder:
                return stanli.stan_to_mir(self._text[:end], [folder])
        except RuntimeError as error:
            raise self.refusal(f"cannot run it: {error}") from None

    def refusal(self, cause: str) -> UserError:
        return UserError(
            f"{self.path}: stanli, which gives Python its log density, "
            f"{' '.join(cause.split())[:500]}\nThis is no fault of the model or the algorithm. "
            "Give this model only algorithms that need no density in Python, such as Stan's own."
        )
