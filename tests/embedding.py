"""Small PyMC and NumPyro models, opened without a study."""

import textwrap
from contextlib import contextmanager

import numpy as np

from sbcflow.algorithms import resolve
from sbcflow.algorithms.method import Problem
from sbcflow.config.study import ModelEntry
from sbcflow.core.values.files import values_as_json
from sbcflow.models.opening import open_model

HEADS = {
    "pymc": "import numpy as np, pymc as pm\n\ndef model(data):\n  with pm.Model() as m:\n",
    "numpyro": "import numpy as np, numpyro, numpyro.distributions as dist, jax.numpy as jnp\n"
    "from numpyro import sample\n\ndef model(**data):\n",
}
DATA = {
    "x": np.array([-1.2, 0.3, 0.8, 1.9, -0.4, 0.1]),
    "y": np.array([0.5, 1.1, 2, 3.2, 0.9, 1.4]),
}


def source(library, body):
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return HEADS[library] + lines + ("\n  return m\n" if library == "pymc" else "\n")


def model_of(folder, library, body, data=DATA, *, whole=False, **entry):
    (folder / "model.py").write_text(body if whole else source(library, body))
    (folder / "data.json").write_text(data if isinstance(data, str) else values_as_json(data))
    entry = entry if "simulator" in entry else entry | {"observed": str(folder / "data.json")}
    return open_model(ModelEntry(**{library: str(folder / "model.py")}, **entry), folder)


def fit(model, data, name, seed=1, **settings):
    algorithm = resolve(name, settings, 99, model)
    draws = algorithm.settings.fixed_draws() or algorithm.settings.default_draws()
    return algorithm.method.fit(
        Problem(model.bind(data, None), draws, None), algorithm.settings, seed
    )


@contextmanager
def uncompiled():
    """PyTensor then runs in NumPy, which is quicker for a model that is hardly used."""
    from sbcflow.models.pymc.graph import interpreted

    with interpreted():
        yield
