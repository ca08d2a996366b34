"""Choose each rule's resources: the study's if it names them, else the site's, else sbcflow's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sbcflow.config.resources import Request, Resources

_MINUTES = 60
# Snakemake itself puts 1,000 MB among the site's defaults, which is too little to aggregate.
_LEAST_MEGABYTES = 2000
# Compiling needs this much whatever the model, so nothing that is set for the fits lowers it.
_COMPILING = {"mem_mb": 4000, "runtime": 10}
_OF_A_MODEL = ("simulate", "check_density", "check_engine", "unused", "fit", "reference", "observe")
# Slurm's plugin prefers these to `mem_mb` and `threads`, so a site's values must be replaced.
_OVERRIDING = ("mem_mb_per_cpu", "cpus_per_task")


@dataclass
class _Job:
    """What one attempt at one job asks for."""

    resources: Resources
    site: Any
    rule: str
    wildcards: Any
    input: Any
    attempt: int
    threads: int
    async_run: Any

    def _from_study(self, key: str) -> Any:
        model = self.wildcards.get("model") if self.rule in _OF_A_MODEL else None
        return self.resources.lookup(key, model, self.wildcards.get("algorithm"))

    def _from_site(self, key: str) -> Any:
        if key not in self.site:
            return None
        given = {"input": self.input, "attempt": 1, "threads": self.threads, "rulename": self.rule}
        return self.site[key].evaluate(self.wildcards, async_run=self.async_run, **given).value

    def _site_number(self, key: str) -> int:
        """A value that the site lacks, or that depends on files yet to be made, counts as 0."""
        value = self._from_site(key)
        return value if isinstance(value, int) else 0

    def _cpus(self) -> int:
        return max(self._site_number("cpus_per_task"), self.threads)

    def _site_megabytes(self) -> int:
        total = self._site_number("mem_mb_per_cpu") * self._cpus() or self._site_number("mem_mb")
        return max(total, _LEAST_MEGABYTES)

    def _for_this_attempt(self, key: str, first: int) -> int:
        if self.rule == "compile":
            first = max(first, _COMPILING[key])
        # Snakemake does not say why an attempt failed, so a retry doubles both time and memory.
        return first * 2 ** (self.attempt - 1)

    def request(self, key: str) -> Any:
        if key == "runtime":
            minutes = self._from_study(key) or self._site_number(key) or _MINUTES
            return self._for_this_attempt(key, minutes)
        if key == "mem_mb":
            return self._for_this_attempt(key, self._from_study(key) or self._site_megabytes())
        if key == "mem_mb_per_cpu":  # the site's form is kept, since some refuse sbatch's --mem
            return math.ceil(self.request("mem_mb") / self._cpus())
        if key == "cpus_per_task":  # a negative number tells the plugin not to ask for any
            return -1 if self._site_number(key) < 0 else self._cpus()
        return self._from_study(key) or self._from_site(key)


def requests(resources: Resources, site: Any, rule: str) -> dict[str, Callable[..., Any]]:
    """Give the functions for a rule's `resources`. `site` is Snakemake's `default-resources`."""

    def request(key: str) -> Callable[..., Any]:
        def value(wildcards: Any, input: Any, attempt: int, threads: int, async_run: Any) -> Any:
            job = _Job(resources, site, rule, wildcards, input, attempt, threads, async_run)
            return job.request(key)

        return value

    keys = [*Request.model_fields, *(key for key in _OVERRIDING if key in site)]
    return {key: request(key) for key in keys}
