from typing import Any

import pymc as pm


def model(data: dict[str, Any]) -> pm.Model:
    with pm.Model() as regression:
        b1 = pm.Normal("b1", 0, 1)
        b2 = pm.Normal("b2", 0, 1)
        pm.Normal("y", b1 * data["x1"] + b2 * data["x2"], 1, observed=data["y"])
    return regression
