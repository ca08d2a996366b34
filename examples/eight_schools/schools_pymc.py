"""The eight schools of Rubin (1981), in the non-centered form."""

from typing import Any

import pymc as pm


def model(data: dict[str, Any]) -> pm.Model:
    with pm.Model(coords={"school": data["school"]}) as schools:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfNormal("tau", 5)
        eta = pm.Normal("eta", 0, 1, dims="school")
        theta = pm.Deterministic("theta", mu + tau * eta, dims="school")
        pm.Normal("y", theta, data["sigma"], observed=data["y"], dims="school")
    return schools
