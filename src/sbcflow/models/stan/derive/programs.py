"""The four programs that are derived from a model: each is written, and then judged by stanc."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sbcflow.core.errors import NotDerivable, UserError
from sbcflow.models.derivation import Part
from sbcflow.models.stan.derive import outcomes
from sbcflow.models.stan.derive.density import Density, NoFixedModel
from sbcflow.models.stan.derive.dependence import FIXED, MODEL, PARAMETERS, TRANSFORMED
from sbcflow.models.stan.derive.joined import joined_program
from sbcflow.models.stan.derive.likelihood import Likelihood
from sbcflow.models.stan.derive.prior import Prior
from sbcflow.models.stan.derive.writing import GENERATED
from sbcflow.models.stan.syntax import rewrites
from sbcflow.models.stan.syntax.edits import PREFIX
from sbcflow.models.stan.syntax.errors import CannotRewrite
from sbcflow.models.stan.syntax.source import origin, whole_program

if TYPE_CHECKING:
    from sbcflow.models.stan.model import StanModel

_BLOCKS = (FIXED, PARAMETERS, TRANSFORMED, MODEL, GENERATED)


class Programs:
    """Each is written when it is first needed, unless the model's `taken_over` has it."""

    def __init__(self, model: "StanModel") -> None:
        self.model = model
        self.taken_over = {Path(file).stem: file for file in model.entry.taken_over}
        self._by_part: dict[Part, StanModel] = {}
        self._by_code: dict[str, StanModel] = {}

    @cached_property
    def density(self) -> Density:
        return Density(whole_program(self.model.entry), self.model.entry.outcomes)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.density)

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.density)

    @contextmanager
    def refusing(self, part: Part) -> Iterator[None]:
        """Within this, a form that cannot be rewritten is named by the user's own file and line."""
        try:
            yield
        except CannotRewrite as error:
            file, line = origin(self.model.entry, error.line)
            lacking = "simulator" if isinstance(error, NoFixedModel) else part
            raise NotDerivable(lacking, f"{file}, line {line} has {error.form}") from None

    def checked(self, code: str) -> "StanModel":
        """Have stanc judge the types, of which the rewrites know little."""
        model = self._by_code.get(code) or self.model.variant(code=code)
        try:
            model.program.declarations  # noqa: B018
        except UserError as error:
            at = re.search(r", line (\d+)", str(error))
            before = "\n".join(code.splitlines()[: int(at[1]) if at else None])
            lines = [summand.node.line for summand in self.density.summands]
            line = [1, *lines, *re.findall(r"// Line (\d+)", before)][-1]
            said = " ".join(str(error).rpartition("-----")[2].split())
            said = said.partition(" Available signatures")[0][:200].rstrip(".")
            raise CannotRewrite(int(line), f"a form that cannot be rewritten ({said})") from None
        self._by_code[code] = model
        return model

    def up_to(self, block: str) -> "StanModel":
        """Cut the model before a block, and have it generate a number to show that it has run."""
        code = rewrites.up_to(whole_program(self.model.entry), _BLOCKS[_BLOCKS.index(block) :])
        return self.model.variant(code=f"{code}\n{GENERATED} {{ int {PREFIX}has_run = 1; }}\n")

    @cached_property
    def draws_by_statements(self) -> bool:
        """Whether the outcomes can be drawn as the statements say, with no need for a `y_rep`."""
        with suppress(CannotRewrite):
            return bool(self.checked(outcomes.replicate_program(self.likelihood)))
        return False

    def _replicate_code(self) -> str:
        self.density.likelihood  # noqa: B018 (no `y_rep` can mend a model that is not fixed)
        own = None if self.draws_by_statements else outcomes.own_replicate_program(self.density)
        return own or outcomes.replicate_program(self.likelihood)

    def __getitem__(self, part: Part) -> "StanModel":
        if part not in self._by_part:
            writers: dict[Part, Callable[[], str]] = {
                "prior": lambda: self.prior.program(),
                "replicate": self._replicate_code,
                "log_lik": lambda: outcomes.log_lik_program(self.likelihood),
                "joined": lambda: joined_program(self.density),
            }
            with self.refusing(part):
                file = self.taken_over.get(part)
                taken = self.model.variant(file=file) if file else None
                self._by_part[part] = taken or self.checked(writers[part]())
        return self._by_part[part]
