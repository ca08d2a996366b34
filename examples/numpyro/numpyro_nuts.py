"""The simulator's model in NumPyro, sampled by its NUTS."""

from functools import partial
from typing import Any

import arviz_base
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

CHAINS = 2


def model(y: Any) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 1))
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 0.5))
    numpyro.sample("y", dist.Normal(mu, sigma), obs=y)


@partial(jax.jit, static_argnames="length")  # compiled once, and not for each dataset
def chain(key: Any, y: Any, length: int) -> Any:
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=length, progress_bar=False)
    mcmc.run(key, y)
    return mcmc.get_samples()


def fit(rng: np.random.Generator, data: dict[str, Any], draws: int) -> Any:
    keys = jax.random.split(jax.random.PRNGKey(rng.integers(2**31)), CHAINS)
    chains = [chain(key, data["y"], draws // CHAINS) for key in keys]
    posterior = {name: np.stack([own[name] for own in chains]) for name in chains[0]}
    return arviz_base.from_dict({"posterior": posterior})
