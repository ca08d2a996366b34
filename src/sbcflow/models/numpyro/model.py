"""A model in NumPyro."""

from sbcflow.config import numpyro_settings
from sbcflow.models.embedded.model import EmbeddedModel


class NumpyroModel(EmbeddedModel):
    library, engine = "NumPyro", "numpyro"
    settings = numpyro_settings.SETTINGS
    density_packages = ("numpyro", "jax", "jaxlib", "blackjax", "numpy")
    imports = ("numpyro",)
    companions = {"pathfinder": "blackjax"}
    tracer = "sbcflow.models.numpyro.tracer:NumpyroTracer"
