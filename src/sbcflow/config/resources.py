"""What jobs ask of a cluster. None of it changes a result."""

from typing import Annotated

from pydantic import Field, PositiveInt

from sbcflow.config.fields import Name, Section

# These pass through a shell on their way to sbatch.
_SlurmName = Annotated[str, Field(pattern=r"^\w[\w.,@+-]*$")]


class Request(Section):
    slurm_account: _SlurmName | None = None
    """The account to charge."""
    slurm_partition: _SlurmName | None = None
    """The partition to run in."""
    runtime: PositiveInt | None = None
    """Minutes for a job's first attempt."""
    mem_mb: PositiveInt | None = None
    """Megabytes for a job's first attempt."""


class Resources(Request):
    models: dict[Name, Request] = {}
    """The four keys above, for the jobs that simulate or fit a model."""
    algorithms: dict[Name, Request] = {}
    """The four keys above, for an algorithm's fits. They go before the model's."""

    def lookup(self, key: str, model: str | None, algorithm: str | None) -> int | str | None:
        """Take the algorithm's value for a key, or else the model's, or else the whole study's."""
        requests = (self.algorithms.get(algorithm or ""), self.models.get(model or ""), self)
        return next(filter(None, (getattr(request, key, None) for request in requests)), None)
