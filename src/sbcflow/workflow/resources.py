"""The resources of each rule: the study's if it names them, else the site's, else our own."""

from collections.abc import Callable
from typing import Any

from sbcflow.config.resources import Request, Resources

_MINUTES = 60
# Snakemake itself puts 1,000 MB among the site's defaults, which is too little to aggregate.
_LEAST_MEGABYTES = 2000
# Compiling needs this much whatever the model, so nothing that is set for the fits lowers it.
_COMPILING = {"mem_mb": 4000, "runtime": 10}
_OF_A_MODEL = ("simulate", "check_density", "fit", "reference", "observe")


def requests(resources: Resources, site: Any, rule: str) -> dict[str, Callable[..., Any]]:
    """Functions for a rule's `resources`. `site` is Snakemake's `default-resources`."""

    def request(key: str) -> Callable[..., Any]:
        def value(wildcards: Any, input: Any, attempt: int, threads: int, async_run: Any) -> Any:
            model = wildcards.get("model") if rule in _OF_A_MODEL else None
            wanted = resources.lookup(key, model, wildcards.get("algorithm"))
            if wanted is None and key in site:
                given = {"input": input, "attempt": 1, "threads": threads, "rulename": rule}
                wanted = site[key].evaluate(wildcards, async_run=async_run, **given).value
                if key == "mem_mb":
                    wanted = max(wanted if isinstance(wanted, int) else 0, _LEAST_MEGABYTES)
            if key not in _COMPILING:
                return wanted
            wanted = wanted or {"runtime": _MINUTES, "mem_mb": _LEAST_MEGABYTES}[key]
            # Snakemake does not say why an attempt failed, so a retry doubles both.
            return max(int(wanted), _COMPILING[key] * (rule == "compile")) * 2 ** (attempt - 1)

        return value

    return {key: request(key) for key in Request.model_fields}
