"""A model in PyMC, or in Bambi, which builds one."""

from sbcflow.config import pymc_settings
from sbcflow.models.embedded.model import EmbeddedModel


class PymcModel(EmbeddedModel):
    library, engine = "PyMC", "pymc"
    settings = pymc_settings.SETTINGS
    density_packages = ("pymc", "pytensor", "numba", "pymc-extras", "bambi", "numpy")
    imports = ("pymc", "bambi")
    companions = {"laplace": "pymc_extras", "pathfinder": "pymc_extras"}
    tracer = "sbcflow.models.pymc.tracer:PymcTracer"
