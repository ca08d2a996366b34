from typing import Any

import bambi as bmb
import pandas as pd


def model(data: dict[str, Any]) -> bmb.Model:
    # Bambi names a coefficient after its column.
    table = pd.DataFrame({"b1": data["x1"], "b2": data["x2"], "y": data["y"]})
    priors = {"common": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1}
    return bmb.Model("y ~ 0 + b1 + b2", table, priors=priors)
