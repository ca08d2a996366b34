from typing import Any

import numpyro
import numpyro.distributions as dist


def model(x1: Any, x2: Any, y: Any = None) -> None:
    b1 = numpyro.sample("b1", dist.Normal(0, 1))
    b2 = numpyro.sample("b2", dist.Normal(0, 1))
    numpyro.sample("y", dist.Normal(b1 * x1 + b2 * x2, 1), obs=y)
