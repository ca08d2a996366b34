"""A fit with all its draws, and the CmdStan commands that make them again."""

import os
import shlex
import tempfile
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sbcflow.algorithms.method import Posterior
from sbcflow.fit.fitter import Fitter
from sbcflow.fit.record import Fit
from sbcflow.records import write_text
from sbcflow.simulate.simulation import Simulation
from sbcflow.stats.importance import smooth
from sbcflow.variables import Floats, Names, columns_of, flatten

SCRIPT = "command.sh"
_OPENING = """#!/bin/sh
# What CmdStan was asked, in order. After a retry or a longer run, the last commands give the draws.
cd "$(dirname "$0")"
"""


class Transcript:
    """Writes each command as it starts, with its input files, so that a hang leaves them too."""

    def __init__(self, scratch: Path, folder: Path | None, cores: int) -> None:
        self._scratch, self._folder = f"{scratch}/", folder
        self._threads = f"STAN_NUM_THREADS={cores} " * (cores > 1)
        self._outputs: set[str] = set()
        self._lock = threading.Lock()
        self.files: dict[str, str] = {}

    def _portable(self, argument: str, is_output: bool) -> str:
        key, equals, value = argument.partition("=")
        if is_output:
            self._outputs.update(value.split(","))
        elif value not in self._outputs and os.path.isfile(value):
            name = (
                Path(value).name
                if value.startswith(self._scratch)
                else f"{key}{Path(value).suffix}"
            )
            self.files[name] = Path(value).read_text(errors="replace")
            value = name
        return key + equals + value.replace(self._scratch, "")

    def add(self, arguments: list[str]) -> None:
        if not {"log_prob", "method=log_prob", "algorithm=fixed_param"}.isdisjoint(arguments):
            return  # these evaluate the truth and the draws, and are no part of the algorithm
        with self._lock:  # chains that run at once start from threads
            self._add(arguments)

    def _add(self, arguments: list[str]) -> None:
        words = [
            self._portable(argument, before == "output")
            for before, argument in zip(["", *arguments], arguments, strict=False)
        ]
        line = f"{self._threads}./model {shlex.join(words)}\n"
        self.files[SCRIPT] = self.files.get(SCRIPT, _OPENING) + line
        for name, text in self.files.items() if self._folder else []:
            write_text(Path(str(self._folder), name), text)


@dataclass(frozen=True)
class WholeFit:
    fit: Fit
    names: Names = ()
    draws: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Draws × names if they are independent, or chains × draws × names."""
    sampler: dict[str, Floats] = field(default_factory=dict)
    log_ratios: Floats | None = None
    """The log of the posterior's density over the approximation's, if these are its own draws."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of `command.sh` and of the files that it reads, by name."""

    @property
    def rows(self) -> Floats:
        return self.draws.reshape(-1, len(self.names))

    @property
    def has_chains(self) -> bool:
        return self.draws.ndim == 3

    def only(self, variables: list[str]) -> Self:
        columns = columns_of(self.names, dict.fromkeys(variables))
        names = tuple(self.names[column] for column in columns)
        return replace(self, names=names, draws=self.draws[..., columns])

    def for_store(self) -> Fit:
        more = {name: getattr(self, name) for name in ("sampler", "log_ratios", "files")}
        diagnostics = self.fit.diagnostics | {"whole": more}
        return replace(self.fit, diagnostics=diagnostics, names=[*self.names], values=self.draws)

    @classmethod
    def from_store(cls, stored: Fit) -> Self:
        diagnostics: dict[str, Any] = dict(stored.diagnostics)
        more = diagnostics.pop("whole", {})
        fit = Fit(stored.status, stored.message, stored.seconds, diagnostics)
        return cls(fit, tuple(stored.names), stored.values, **more)


def _draws(posterior: Posterior, fitter: Fitter, simulation: Simulation) -> tuple[Floats, Any]:
    """The draws that the algorithm stands by, and their density ratios if they have any."""
    if posterior.is_resampled or not posterior.log_ratios:
        return posterior.draws, None
    if not getattr(fitter.algorithm.settings, "psis", False):
        return posterior.draws, posterior.log_ratios()
    weights = smooth(posterior.log_ratios()).weights
    return simulation.seeds.rng("resample").choice(posterior.draws, len(weights), p=weights), None


def fit_whole(
    fitter: Fitter, simulation: Simulation, folder: Path | None, *, has_truth: bool
) -> WholeFit:
    """With a prepared fitter. The commands are written to `folder` as they start."""
    with tempfile.TemporaryDirectory() as scratch:
        transcript = Transcript(Path(scratch), folder, fitter.algorithm.settings.cores())
        if fitter.program:
            fitter.program.on_start = transcript.add
        try:
            fit, posterior = fitter.fit_in(Path(scratch), simulation, has_truth=has_truth)
        finally:
            if fitter.program:
                fitter.program.on_start = None
        if posterior is None:
            return WholeFit(fit, files=transcript.files)
        draws, log_ratios = _draws(posterior, fitter, simulation)
    names = posterior.names
    if posterior.log_lik is not None and not columns_of(names, ["log_lik"]):
        names += flatten({"log_lik": posterior.log_lik[0, 0]})[0]
        draws = np.concatenate([draws, posterior.log_lik], axis=-1)
    return WholeFit(fit, names, draws, posterior.sampler, log_ratios, transcript.files)
