"""What a library derives from a model's program, so that the user need write no simulator."""

from typing import Any, Literal, Protocol

import numpy as np

from sbcflow.core.errors import NotDerivable
from sbcflow.core.variables import Floats, Names

type Part = Literal["prior", "replicate", "log_lik", "joined"]
PARTS: tuple[Part, ...] = ("prior", "replicate", "log_lik", "joined")


class Derivation(Protocol):
    """Each part is derived, or refused, on its own.

    `data` is a whole dataset, from which covariates and sizes are taken. A draw that the program
    itself would refuse, as when a scale overflows, raises `DrawRefused`.
    """

    @property
    def outcomes(self) -> list[str]: ...

    @property
    def new_outcomes(self) -> dict[str, str]:
        """For each outcome, the name under which the joined model takes its new values."""

    def refusal(self, part: Part) -> NotDerivable | None:
        """Say why a part cannot be derived, if it cannot. Ask this before the part is used."""

    def file_name(self, part: Part) -> str: ...

    def code(self, part: Part) -> str:
        """Give a part as a program that the user could read and take over."""

    def is_the_users(self, part: Part) -> bool:
        """Whether the user wrote what the part runs, so that a fault in it is theirs."""

    def draw_parameters(self, rng: np.random.Generator, data: dict[str, Any]) -> dict[str, Any]:
        """Draw every parameter from the prior."""

    def replicate(
        self, rng: np.random.Generator, truth: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        """Draw new outcomes, given the parameters."""

    def require_within_bounds(self, data: dict[str, Any]) -> None:
        """Raise `DrawRefused` if the model would not take these outcomes as its data."""

    def log_lik(self, names: Names, rows: Floats, data: dict[str, Any]) -> Floats:
        """Give the pointwise log-likelihood at each row, with NaN where the row is refused."""
