"""The simulator of stan/radon.stan and of its pooled version. N is the number of homes.

Run as a script, it writes data/radon.json and data/radon_held_out.json.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

type Values = dict[str, Any]

COUNTIES = 20


def _homes(rng: np.random.Generator, N: int) -> Values:
    """Counties differ in size, so that the small ones have something to gain from pooling."""
    sizes = 1 / np.arange(2, COUNTIES + 2)
    county = 1 + rng.choice(COUNTIES, N, p=sizes / sizes.sum())
    return {"N": N, "J": COUNTIES, "county": county, "upstairs": rng.binomial(1, 0.2, N)}


def _with_counties(rng: np.random.Generator, truth: Values, tau: float) -> Values:
    standardised = rng.normal(size=COUNTIES)
    alpha = truth["mu"] + tau * standardised
    return truth | {"tau": tau, "standardised": standardised, "alpha": alpha}


def simulate(rng: np.random.Generator, N: int, pooled: bool = False) -> tuple[Values, Values]:
    truth = {"mu": rng.normal(1, 1), "beta": rng.normal(), "sigma": rng.lognormal(-0.5, 0.3)}
    if not pooled:
        truth = _with_counties(rng, truth, abs(rng.normal(0, 0.5)))
    data = _homes(rng, N)
    return truth, data | replicate(rng, truth, data)


def expected(params: Values, data: Values) -> Values:
    mu, beta = (np.asarray(params[name])[..., None] for name in ("mu", "beta"))
    intercept = params["alpha"][..., data["county"] - 1] if "alpha" in params else mu
    return {"y": intercept + beta * data["upstairs"]}


def replicate(rng: np.random.Generator, truth: Values, data: Values) -> Values:
    return {"y": rng.normal(expected(truth, data)["y"], truth["sigma"])}


def log_likelihood(params: Values, data: Values) -> Any:
    squares = ((data["y"] - expected(params, data)["y"]) ** 2).sum(axis=1)
    return -data["N"] * np.log(params["sigma"]) - squares / (2 * params["sigma"] ** 2)


def join(observed: Values, new: Values) -> Values:
    columns = {k: np.concatenate([observed[k], new[k]]) for k in ("county", "upstairs", "y")}
    return observed | columns | {"N": observed["N"] + new["N"]}


def statistics(data: Values) -> Values:
    """What pooling cannot reproduce. Each county counts by its number of homes."""
    homes, sums = np.bincount(data["county"]), np.bincount(data["county"], data["y"])
    return {"sd between counties": np.std((sums / np.maximum(homes, 1))[data["county"]])}


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    true = _with_counties(generator, {"mu": 1.5, "beta": -0.7, "sigma": 0.7}, tau=0.5)
    for name in ("radon", "radon_held_out"):
        homes = _homes(generator, 200)
        homes["y"] = replicate(generator, true, homes)["y"].round(3)
        text = json.dumps({key: np.asarray(value).tolist() for key, value in homes.items()})
        Path("data", f"{name}.json").write_text(text + "\n")
