"""Seeds derive from names, so no result depends on batches, cores or order."""

from typing import NamedTuple

import numpy as np

from sbcflow.core.records import fingerprint


class Seeds(NamedTuple):
    """The random streams of one simulation."""

    study: int
    datasets: str
    N: int | None
    sim: int

    def seed(self, *purpose: str | int) -> int:
        return int(fingerprint(*self, *purpose), 16)

    def rng(self, *purpose: str | int) -> np.random.Generator:
        return np.random.default_rng(self.seed(*purpose))
